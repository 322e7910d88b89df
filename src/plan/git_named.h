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

/* Reads a file that the config names, or else that git looks for. Returns false if it may not be
 * shown. */
bool git_named_read(struct git_named *named, const char *path, bool is_named, size_t limit,
		    struct text *text);

/* Says that git goes without `path`, to which only the `suspect` file leads. */
void git_named_notice(struct plan *plan, const char *path, const char *suspect);

/* A value that starts with "~/" is made absolute, since $HOME may be another inside. */
void git_named_share(struct git_named *named, struct gitconfig_entry *entry);
