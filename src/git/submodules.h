/*
 * The nested repositories that an index lists. `git status` runs git in each, under its own config.
 * The index is hostile, and can be large.
 */
#pragma once

#include "base/memo.h"

/* For all the indexes that one run reads. */
#define SUBMODULES_BUDGET_BYTES (512 * MIB)
#define SUBMODULES_MAX 512

struct submodules {
	struct strings paths; /* from the top of the working tree */
	struct memo index;
	bool is_split;   /* part of the index lies in other files */
	bool is_partial; /* there may be more, which we can't see */
};

struct submodules_source {
	const char *top, *git_dir;
	size_t hash_size;
	const char *memo_folder; /* or NULL */
};

void submodules_list(struct pool *pool, const struct submodules_source *source,
		     uint64_t *budget_bytes, struct submodules *found);

/* Whether the list still holds. */
bool submodules_are_current(const struct submodules *found);
