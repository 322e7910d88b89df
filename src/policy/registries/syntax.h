/*
 * Reads package managers' settings into keys and values. No I/O. What can't be read is passed
 * over, as a fault in a file that hutch was never told of must not stop a run.
 */
#pragma once

#include "base/pool.h"

#define SYNTAX_BYTES_MAX (256 * KIB)
#define SYNTAX_ENTRIES_MAX 1024

struct entry {
	const char *section; /* "" outside any */
	const char *key, *value;
	size_t table; /* tells sections of one name apart */
};

struct entries {
	struct entry *items;
	size_t count;
};

/* Each adds to `entries`. */
typedef void syntax_reader(struct pool *pool, const char *text, struct entries *entries);

syntax_reader syntax_read_npmrc;

/* Keys are in lower case, with "-" for "_". The lines of a value are joined by spaces. */
syntax_reader syntax_read_pip;

/* Only strings and booleans. A section is the dotted path, and an array repeats its key. */
syntax_reader syntax_read_toml;

/* A section is a machine's name, in lower case. The default entry is left out. */
syntax_reader syntax_read_netrc;

void entries_add(struct pool *pool, struct entries *entries, struct entry entry);

/* The last such value, or NULL. */
const char *entries_find(const struct entries *entries, const char *section, const char *key);
