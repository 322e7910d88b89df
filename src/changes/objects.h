/*
 * Reads a repository's objects from the host and the layer together, with no config. The sandbox
 * may have forged any of them, so every size, depth and count has a bound.
 */
#pragma once

#include <git2.h>

#include "changes/review.h"

#define OBJECTS_ENTRIES_MAX 4000000 /* that one comparison looks at */

struct objects {
	struct objects *next;
	struct review *review;
	const struct change *git_dir;
	git_odb *host, *both;
	git_repository *repository;

	/* For history.c: the commits that the host's refs lead to, as far as they have been walked.
	 */
	json_t *reached;
	struct strings queue;
	size_t walked;
	json_t *listed; /* the new commits of all refs so far */
};

/* What a tree or an index has at a path. A mode of 0: nothing. */
struct entry {
	git_oid id;
	mode_t mode;
};

struct delta {
	const char *path;
	struct entry old, new;
};

struct deltas {
	struct delta *items;
	size_t count;
	bool is_partial; /* something was past a bound, or could not be read */
};

/* The review owns the result. If the objects can't be opened, nothing is found in them. */
struct objects *objects_open(struct review *review, const struct change *git_dir);
void objects_close(struct objects *objects);

/* Returns false for NULL, and for anything else that is no SHA-1 hash. */
bool objects_parse_id(const char *hash, git_oid *id);

/* Or NULL. The caller frees it. */
git_object *objects_read(const struct objects *objects, const git_oid *id, git_object_t type);

/* The same for a hash, which may be NULL. Tags are followed, and `tags` gets their messages. */
git_object *objects_peel(const struct objects *objects, const char *hash, struct text *tags);

/* Adds a blob's content; or for a submodule, a line that names its commit. */
bool objects_read_entry(const struct objects *objects, const struct entry *entry,
			struct text *text);

/* The files that differ between two objects of any kind. A NULL hash stands for no files. */
struct deltas objects_compare(const struct objects *objects, struct pool *pool, const char *old,
			      const char *new);

/* The same between a commit and an index, which is NULL if it can't be read. */
struct deltas objects_compare_index(const struct objects *objects, struct pool *pool,
				    const char *old, git_index *index);

/* Each is NULL if it can't be read. The caller frees it. */
git_index *objects_host_index(struct review *review, const struct change *git_dir);
git_index *objects_own_index(struct review *review, const struct change *git_dir);

struct entry objects_index_entry(git_index *index, const char *path);

static inline bool entry_is_same(struct entry one, struct entry other)
{
	return one.mode == other.mode && git_oid_equal(&one.id, &other.id);
}
