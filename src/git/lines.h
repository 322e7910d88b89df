/*
 * Git's files of lines, which a sandbox may have written: refs, ignore rules and a rebase's steps.
 * No I/O. Each input is a string that its reader has bounded, and each function takes linear time.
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

/*
 * Adds the rules of a .gitignore as they would be written at the top, until `out` has `most` bytes.
 * Its `folder` is "", or ends in a slash.
 */
void gitlines_ignore_rules(const char *text, const char *folder, size_t most, struct text *out);
