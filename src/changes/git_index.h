/* Git's index as a sorted list: parsed, searched and written. It may be forged. No I/O. */
#pragma once

#include "changes/git_object.h"

/* In `flags`, as struct gitindex has them. */
#define INDEX_STAGE 0x30000000U /* not 0 for one side of a conflict */
#define INDEX_ASSUME_UNCHANGED 0x80000000U
#define INDEX_SKIP_WORKTREE 0x00004000U

#define INDEX_STAT_BYTES 40

struct index_entry {
	const char *path;
	struct git_entry entry;
	uint32_t flags;
	unsigned char stat[INDEX_STAT_BYTES]; /* what git last saw of the file; or zeros */
};

struct index {
	struct index_entry *entries; /* by path, and then by stage */
	size_t count;
};

/* NULL if it is malformed, split or sparse. The pool owns it. */
const struct index *index_parse(struct pool *pool, const struct text *bytes);

/* The entry at stage 0; or NULL. `index` may be NULL. */
const struct index_entry *index_find(const struct index *index, const char *path);

/* What that entry holds, if there is one. */
struct git_entry index_get(const struct index *index, const char *path);

bool index_has_conflicts(const struct index *index);

/* Keeps the pointer to the path. The order is lost until index_write(). */
void index_add(struct pool *pool, struct index *index, const struct index_entry *entry);

/* Sorts it first. Returns false if it has a path twice, or as both a file and a folder. */
bool index_write(struct index *index, struct text *bytes);
