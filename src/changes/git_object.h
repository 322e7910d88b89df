/* Parses git's commits, tags and trees, which a sandbox may have written. No I/O. */
#pragma once

#include <sys/types.h>

#include "base/cursor.h"
#include "base/pool.h"
#include "workspace/git/index.h"

#define OBJECT_ID_DIGITS (2 * (size_t)GITINDEX_SHA1_BYTES)

struct object_id {
	unsigned char bytes[GITINDEX_SHA1_BYTES];
};

struct object_hex {
	char text[OBJECT_ID_DIGITS + 1];
};

/* Numbered as in git's packs. */
enum object_type {
	OBJECT_NONE,
	OBJECT_COMMIT,
	OBJECT_TREE,
	OBJECT_BLOB,
	OBJECT_TAG,
};

struct object {
	enum object_type type;
	struct object_id id;
	struct text content;
};

#define AUTO_OBJECT __attribute__((cleanup(object_free)))
void object_free(struct object *object);

/* What a tree or an index has at a path. A mode of 0: nothing. */
struct git_entry {
	struct object_id id;
	mode_t mode;
};

static inline bool object_id_is_same(struct object_id one, struct object_id other)
{
	return memcmp(one.bytes, other.bytes, sizeof(one.bytes)) == 0;
}

static inline bool git_entry_is_same(struct git_entry one, struct git_entry other)
{
	return one.mode == other.mode && object_id_is_same(one.id, other.id);
}

/* Returns false for NULL, and for anything else that is no SHA-1 hash. */
bool object_id_parse(const char *hash, struct object_id *id);
struct object_hex object_id_hex(struct object_id id);
struct object_id object_hash(enum object_type type, const struct text *content);

/* The mode that git records for a file with this st_mode; or 0 if it records no such file. */
mode_t object_file_mode(mode_t mode);

struct commit {
	struct object_id tree;
	struct strings parents; /* their hashes */
	const char *author;     /* "NAME <ADDRESS>" */
	const char *subject, *body;
};

/* Each returns false if the object is of another type, or malformed. */
bool object_parse_commit(struct pool *pool, const struct object *object, struct commit *commit);
bool object_parse_tag(const struct object *object, struct object_id *target, const char **message);

struct tree_entry {
	const char *name; /* NULL after the last */
	struct git_entry entry;
};

/* Reads the next entry from a cursor over a tree. Returns false if that is malformed. */
bool object_next_in_tree(struct cursor *tree, struct tree_entry *next);

/* Git's order within a tree, in which a folder's name ends with a slash. */
int object_compare_names(const struct tree_entry *one, const struct tree_entry *other);
