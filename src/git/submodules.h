/*
 * The nested repositories that an index lists. `git status` runs git in each, under its own config.
 * The index is hostile, and can be large.
 */
#pragma once

#include <sys/stat.h>

#include "base/pool.h"

/* For all the indexes that one run reads. */
#define SUBMODULES_BUDGET_BYTES (512 * MIB)
#define SUBMODULES_MAX 512

struct submodules {
	struct strings paths; /* from the top of the working tree */
	struct stat index;    /* as it was before we read it; zeroed if there is none */
	bool is_split;        /* part of it lies in other files, which `index` doesn't stand for */
	bool is_partial;      /* there may be more, which we can't see */
	bool is_worth_saving;
};

struct submodules_source {
	const char *top, *git_dir;
	size_t hash_size;
	const char *cache_folder; /* where lists for large indexes are saved; or NULL */
};

void submodules_list(struct pool *pool, const struct submodules_source *source,
		     uint64_t *budget_bytes, struct submodules *found);

/* Whether the list still holds. */
bool submodules_are_current(const struct submodules_source *source, const struct submodules *found);

/* Saves the list, if it was slow to get. A failure only makes the next run slower. */
void submodules_save(const struct submodules_source *source, const struct submodules *found);
