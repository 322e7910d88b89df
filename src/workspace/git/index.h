/* Walks the entries of git's index file, versions 2 to 4. The bytes may come from a sandbox. */
#pragma once

#include <limits.h>

#include "base/cursor.h"

#define GITINDEX_SHA1_BYTES 20
#define GITINDEX_SHA256_BYTES 32
#define GITINDEX_MODE_SUBMODULE 0160000

struct gitindex {
	struct cursor in;
	uint32_t version, entries_left;
	size_t hash_size;

	/* The current entry. Entries come sorted by path. */
	uint32_t mode;
	uint32_t flags; /* its stage, and marks such as skip-worktree */
	const unsigned char *hash;
	size_t path_size;
	char path[PATH_MAX];
};

/* Returns 0, or -EINVAL if this is no index. */
int gitindex_start(struct gitindex *index, const void *bytes, size_t size, size_t hash_size);

/* Returns 1 at an entry, 0 after the last, or -EINVAL. */
int gitindex_next(struct gitindex *index);

/* After the last entry: the extension with this signature, which is empty if there is none. */
struct cursor gitindex_extension(const struct gitindex *index, const char *signature);

/* The hash that git gives a file with this content. */
void gitindex_hash(const char *content, size_t size, size_t hash_size, unsigned char *hash);
