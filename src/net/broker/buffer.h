/* A queue of bytes that takes no memory while it is empty. Add to it through `text`. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

struct buffer {
	struct text text;
	size_t start;
};

static inline size_t buffer_size(const struct buffer *buffer)
{
	return buffer->text.size - buffer->start;
}

/* Valid until the buffer changes. */
static inline struct cursor buffer_view(const struct buffer *buffer)
{
	return cursor_over(text_string(&buffer->text) + buffer->start, buffer_size(buffer));
}

static inline void buffer_free(struct buffer *buffer)
{
	text_free(&buffer->text);
	buffer->start = 0;
}

static inline void buffer_drop(struct buffer *buffer, size_t size)
{
	buffer->start += size;
	size_t left = buffer_size(buffer);
	if (left == 0 && !buffer->text.failed) {
		buffer_free(buffer);
	} else if (left > 0 && buffer->start >= left) {
		memmove(buffer->text.data, buffer->text.data + buffer->start, left + 1);
		buffer->text.size = left;
		buffer->start = 0;
	}
}

/* Drops all before `rest`, which is a view that has been read from. Says whether there was any. */
static inline bool buffer_drop_before(struct buffer *buffer, struct cursor rest)
{
	size_t used = buffer_size(buffer) - rest.left;
	buffer_drop(buffer, used);
	return used > 0;
}
