/* The git config that the sandbox sees in place of the host's. Private to src/plan. */
#pragma once

#include "plan/core/plan.h"
#include "workspace/git/load.h"

#define GIT_VIEW_SYSTEM_CONFIG PLAN_GUIDE_FOLDER "/gitconfig"
#define GIT_VIEW_SIGNING_KEY PLAN_GUIDE_FOLDER "/ssh/signing.pub"

struct git_view {
	const struct gitconfig *config; /* with its includes */
	const struct tree *tree;        /* or NULL */
};

/* Reads a repository's config with its includes. A fault in it becomes a notice. */
struct gitload git_view_load(struct plan *plan, const char *common_dir, const char *git_dir);

/* Puts a private copy in place of `git_dir`/`name`. Without `view`, it shows just that file. */
void git_view_copy_config(struct plan *plan, const char *git_dir, const char *name,
			  const struct git_view *view);

/* Whether ssh can reach that host from inside. */
bool git_view_has_ssh(struct plan *plan, const struct host *host);

void git_view_guard_include(struct plan *plan, const char *path);

/* Adds a file for plan_git_ignores() to fill. `load` has the config of the repository at `top`. */
struct tree git_view_add_ignores(struct plan *plan, const char *top, const struct gitload *load);
