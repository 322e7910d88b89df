/* A hash table in an unlinked file, so that memory doesn't grow with the number of jobs. */
#pragma once

#include "base/pool.h"

#define KEY_DIGITS 32

struct key {
	char text[KEY_DIGITS + 1]; /* the start of a SHA-256, in hexadecimal */
};

struct key table_key(const char *label, const char *bytes, size_t size);

struct table {
	int fd;
	uint64_t slots;
};

int table_open(struct table *table, const char *folder, uint64_t keys_max);

/* Each returns a negative errno on failure. A value is above 0, and 0 says that there is none. */
int64_t table_get(const struct table *table, const struct key *key);
int table_put(const struct table *table, const struct key *key, int64_t value);
