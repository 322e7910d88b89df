/* What each file in a git folder means to the host, and what git config may make it run. No I/O. */
#pragma once

#include "workspace/git/config.h"

enum git_file {
	GIT_FILE_OTHER,
	GIT_FILE_REF,    /* HEAD, packed-refs, or one under refs */
	GIT_FILE_LOG,    /* it may quote a URL */
	GIT_FILE_OBJECT, /* named by its content */
	GIT_FILE_INDEX,
	GIT_FILE_BACKUP, /* of config */

	GIT_FILE_HOOK,
	GIT_FILE_CONFIG,
	GIT_FILE_COMMONDIR,
	GIT_FILE_TODO, /* of a rebase */
	GIT_FILE_LINK, /* in place of a folder or a file that matters */
};

/* `path` is relative to the git folder. */
enum git_file git_file_role(const char *path, bool is_link);

static inline bool git_file_is_host_run(enum git_file role)
{
	return role >= GIT_FILE_HOOK;
}

/* A command can make any folder look like a git folder, which must not exempt its files from the
 * rules. */
static inline bool git_file_is_project_file(enum git_file role, const char *path)
{
	return role == GIT_FILE_OTHER || !strstr(path, "/.git/");
}

/* Whether this key can make git run a program, or read other config. */
bool git_key_runs(const struct gitconfig_entry *entry);

/* Adds the paths of the programs that an entry names, as it spells them. */
void git_key_programs(struct pool *pool, const struct gitconfig_entry *entry,
		      struct strings *paths);

/*
 * Finds what of a config file's entries `now` may stay, given those from `before`. With
 * `is_strict`, that is what is known to be safe; without, all but what runs a program. Returns the
 * first entry that may not, or NULL. `is_safe_worktree` judges a core.worktree.
 */
const struct gitconfig_entry *git_config_sift(struct pool *pool, const struct gitconfig *before,
					      const struct gitconfig *now, bool is_strict,
					      bool is_safe_worktree, struct gitconfig *kept);
