/*
 * Git's files of lines, which a sandbox may have written: refs, ignore rules and a rebase's steps.
 * No I/O. Each input is a string that its reader has bounded.
 */
#pragma once

#include "base/records.h"

/* A symbolic ref or a hash, without its newline; or NULL. `text` may be NULL. */
const char *gitlines_ref(struct pool *pool, const char *text);

/* From packed-refs, or NULL: a new map from names to hashes. */
json_t *gitlines_packed(struct pool *pool, const char *text);

/* Adds the lines of packed-refs but for those of the refs in `names`. Returns whether any went. */
bool gitlines_packed_without(const char *text, const json_t *names, struct text *out);

/* Whether it has only hashes, or the lines of a reflog. Git finds no config key in those. */
bool gitlines_is_ref_or_log(const char *text);

/* Whether a git-rebase-todo has a step that runs a command. */
bool gitlines_todo_runs_commands(const char *text);

/* Whether one of git's patterns matches a whole path. Only "**" crosses a slash. */
bool gitlines_matches(const char *pattern, const char *path);

enum gitlines_verdict {
	GITLINES_SILENT,
	GITLINES_IGNORED,
	GITLINES_KEPT, /* also for want of memory */
};

/*
 * What the last rule of a .gitignore that matches says of a path, which is relative to that file's
 * folder. The folders on the way are not asked about. The time is that of the two sizes multiplied.
 */
enum gitlines_verdict gitlines_ignore(const char *text, const char *path, bool is_folder);

/* Copies a file's text without the labels on its conflict markers. Returns whether it has any. */
bool gitlines_strip_labels(const char *text, size_t size, struct text *out);
