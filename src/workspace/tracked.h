/*
 * What git tracks and ignores in the surveyed folders. An index is hostile: that it lists a path
 * proves nothing, but that it has a file's hash proves that the content is no secret from its
 * writer.
 */
#pragma once

#include "workspace/survey.h"

#define TRACKED_INDEX_BYTES_MAX (512 * MIB) /* for all that one question or pass reads */

/* The indexes that have been read so far. */
struct tracked {
	struct pool pool;
	struct tracked_index *indexes;
	uint64_t read_bytes;
};

#define AUTO_TRACKED __attribute__((cleanup(tracked_free)))

void tracked_free(struct tracked *tracked);

enum tracking {
	UNTRACKED,
	TRACKED,
	TRACKED_AND_SAME,
};

/*
 * Asks the repository that `folder` lies in about a path within that folder. A folder is tracked if
 * anything in it is. `content` may be NULL.
 */
enum tracking tracked_find(struct tracked *tracked, const struct folder *folder, const char *path,
			   const struct text *content);

/* The innermost folder with a .git that is or holds this one; or NULL. */
const struct folder *tracked_top(const struct folder *folder);

/* Whether git's hash of `content` is `hash`, perhaps once its lines end in LF. */
bool tracked_hash_matches(const unsigned char *hash, size_t hash_size, const struct text *content);
