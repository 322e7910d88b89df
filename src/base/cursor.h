/* A bounded reader of untrusted bytes. */
#pragma once

#include "base/util.h"

#define CURSOR_END (-1)

struct cursor {
	const unsigned char *at;
	size_t left;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
	return (struct cursor){ .at = bytes, .left = size };
}

static inline int cursor_peek(const struct cursor *cursor)
{
	return cursor->left > 0 ? *cursor->at : CURSOR_END;
}

/* Returns the next `size` bytes and moves past them, or NULL if there are fewer. */
static inline const unsigned char *cursor_take(struct cursor *cursor, size_t size)
{
	if (size > cursor->left)
		return NULL;
	const unsigned char *bytes = cursor->at;
	cursor->at += size;
	cursor->left -= size;
	return bytes;
}

/* Moves past the next `size` bytes, or all if there are fewer, and returns a cursor over them. */
static inline struct cursor cursor_split(struct cursor *cursor, size_t size)
{
	struct cursor part = cursor_over(cursor->at, min_u64(size, cursor->left));
	cursor_take(cursor, part.left);
	return part;
}

static inline int cursor_next(struct cursor *cursor)
{
	const unsigned char *byte = cursor_take(cursor, 1);
	return byte ? *byte : CURSOR_END;
}

/* Moves past `literal` if it comes next. */
static inline bool cursor_skip(struct cursor *cursor, const char *literal)
{
	size_t size = strlen(literal);
	return size <= cursor->left && memcmp(cursor->at, literal, size) == 0 &&
	       cursor_take(cursor, size);
}

static inline void cursor_skip_blanks(struct cursor *cursor)
{
	while (cursor_peek(cursor) == ' ' || cursor_peek(cursor) == '\t')
		cursor_next(cursor);
}

/* Reads a big-endian number of up to four bytes. */
static inline bool cursor_number(struct cursor *cursor, size_t size, uint32_t *number)
{
	const unsigned char *bytes = cursor_take(cursor, size);
	*number = 0;
	for (size_t i = 0; bytes && i < size; i++)
		*number = *number << 8 | bytes[i];
	return bytes != NULL;
}
