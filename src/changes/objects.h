/*
 * Reads a repository's objects from the host and the layer together, with no config. The sandbox
 * may have forged any of them, so every size, depth and count has a bound.
 */
#pragma once

#include "changes/git_index.h"
#include "changes/libgit2/client.h"
#include "changes/review.h"

#define OBJECTS_ENTRIES_MAX 4000000 /* that one comparison looks at */

struct objects {
	struct objects *next;
	struct review *review;
	const struct change *git_dir;
	struct object_folders folders;
	struct object *cache; /* of small trees, by the first byte of their hash; or NULL */

	/* For commits.c: the commits that the host's refs lead to, as far as they have been walked.
	 */
	json_t *reached;
	struct strings queue;
	size_t walked;
	json_t *listed; /* the new commits of all refs so far */
};

struct delta {
	const char *path;
	struct git_entry old, new;
};

struct deltas {
	struct delta *items;
	size_t count;
	bool is_partial; /* something was past a bound, or could not be read */
};

/* The review owns the result. If the objects can't be opened, nothing is found in them. */
struct objects *objects_open(struct review *review, const struct change *git_dir);
void objects_close(struct objects *objects);

/*
 * The object that a hash, which may be NULL, leads to. Tags are followed, and `tags` gets their
 * messages. Its type is OBJECT_NONE if it can't be read. The caller frees it.
 */
struct object objects_peel(struct objects *objects, const char *hash, struct text *tags);

/* The same, for a commit. `*id` is optional. Returns false if there is none. */
bool objects_read_commit(struct objects *objects, struct pool *pool, const char *hash,
			 struct commit *commit, struct object_id *id);

/* Adds a blob's content; or for a submodule, a line that names its commit. */
bool objects_read_entry(struct objects *objects, const struct git_entry *entry, struct text *text);

/* The files that differ between two objects of any kind. A NULL hash stands for no files. */
struct deltas objects_compare(struct objects *objects, struct pool *pool, const char *old,
			      const char *new);

/* The same between a commit and an index, which is NULL if it can't be read. */
struct deltas objects_compare_index(struct objects *objects, struct pool *pool, const char *old,
				    const struct index *index);

/* Each is NULL if it can't be read. `pool` owns it. */
const struct index *objects_host_index(struct review *review, struct pool *pool,
				       const struct change *git_dir);
const struct index *objects_own_index(struct review *review, struct pool *pool,
				      const struct change *git_dir);

/* The same for the index at `path` from `root_fd`. A missing one is empty. */
const struct index *objects_read_index(struct review *review, struct pool *pool, int root_fd,
				       const char *path);
