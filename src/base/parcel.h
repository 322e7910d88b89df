/*
 * Lists of strings that one of hutch's processes hands another. They may hold secrets, so they
 * travel in a memory file. Each entry is the list's tag, a string and a NUL.
 */
#pragma once

#include "base/pool.h"

#define PARCEL_BYTES_MAX (32 * MIB)

void parcel_pack(const struct strings *lists, size_t count, struct text *out);

/* Adds to the lists. Returns false for a tag beyond `count`, or an entry that is cut short. */
bool parcel_unpack(struct pool *pool, const struct text *text, struct strings *lists, size_t count);

/* The first two return the memory file. Each gives a negative errno on failure. */
int parcel_write_text(const struct text *text);
int parcel_write(const struct strings *lists, size_t count);
int parcel_read(struct pool *pool, int fd, struct strings *lists, size_t count);

/* The first of a list, or NULL. */
static inline const char *parcel_first(const struct strings *list)
{
	return list->count > 0 ? list->items[0] : NULL;
}
