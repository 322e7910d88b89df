/*
 * Finds a folder's git repository without running git. A sandbox may have written any file on the
 * way, so a pointer counts only if what it names points back.
 */
#pragma once

#include <sys/types.h>

#include "workspace/git/config.h"
#include "workspace/git/index.h"

#define GITREPO_INDEX_BYTES_MAX (512 * MIB)

struct gitrepo {
	const char *top;        /* the working tree; NULL if there is no repository */
	const char *git_dir;    /* holds HEAD and the index */
	const char *common_dir; /* holds config, hooks and objects; differs in a linked worktree */
};

/*
 * Looks at `top`/.git alone. Returns false if nothing is there. If something is there that can't be
 * trusted, it returns true and leaves repo->top NULL.
 */
bool gitrepo_open(struct pool *pool, const char *top, struct gitrepo *repo);

/* Where a file of the form "PREFIX path" points, with links resolved; or NULL. */
const char *gitrepo_pointer(struct pool *pool, const char *file, const char *prefix);

/* Where `top`/.git leads, unverified; or NULL. */
const char *gitrepo_claimed_dir(struct pool *pool, const char *top);

/* The repository that git would find there, unverified. Returns false if there is none. */
bool gitrepo_open_claimed(struct pool *pool, const char *top, struct gitrepo *repo);

/* Whether `folder` has an entry called `name`. */
bool gitrepo_has(struct pool *pool, const char *folder, const char *name);

/* Reads one config file, with no link followed and no include. */
int gitrepo_read_config(struct pool *pool, const char *file, struct gitconfig *config,
			struct error *err);

size_t gitrepo_hash_size(const struct gitconfig *config);

/*
 * Calls `visit` for each entry of the index until it returns false. A missing index is an empty
 * one. Returns a negative errno if the index can't be read that far.
 */
int gitrepo_walk_index(const char *file, size_t hash_size,
		       bool (*visit)(const struct gitindex *entry, void *context), void *context);
