/* Shares the files that the user's own git config names, read-only. Private to src/plan. */
#pragma once

#include "plan/core/plan.h"
#include "workspace/git/load.h"

struct git_named {
	struct plan *plan;
	const struct gitload *load;

	/* The rest starts as zeros. */
	bool has_looked;
	const char *suspect_config; /* one of its files that a sandbox could have written */
	struct strings suspects, configs;
	size_t looks;
};

/* A value that starts with "~/" is made absolute, since $HOME may be another inside. */
void git_named_share(struct git_named *named, struct gitconfig_entry *entry);
