/*
 * Lists of strings that one of hutch's processes hands another. They may hold secrets, so they
 * travel in a memory file. Each entry is the list's tag, a string and a NUL.
 */
#pragma once

#include "base/pool.h"

#define LISTS_BYTES_MAX (32 * MIB)

void lists_pack(const struct strings *lists, size_t count, struct text *out);

/* Adds to the lists. Returns false for a tag beyond `count`, or an entry that is cut short. */
bool lists_unpack(struct pool *pool, const struct text *text, struct strings *lists, size_t count);

/* The first two return the memory file. Each gives a negative errno on failure. */
int lists_write_text(const struct text *text);
int lists_write(const struct strings *lists, size_t count);
int lists_read(struct pool *pool, int fd, struct strings *lists, size_t count);

/* The first of a list, or NULL. */
static inline const char *strings_first(const struct strings *list)
{
	return list->count > 0 ? list->items[0] : NULL;
}
