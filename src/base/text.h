/* A growing string. Running out of memory sets `failed`, so a caller checks once, at the end. */
#pragma once

#include <stdarg.h>

#include "base/util.h"

struct text {
	char *data; /* NULL while empty, else NUL-terminated */
	size_t size;
	size_t capacity;
	bool failed;
};

#define AUTO_TEXT __attribute__((cleanup(text_free)))

void text_free(struct text *text);

/* Makes room for `extra` more bytes and a terminator. */
bool text_reserve(struct text *text, size_t extra);

void text_add(struct text *text, const char *bytes, size_t size);
void text_put(struct text *text, const char *string);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_vprintf(struct text *text, const char *format, va_list args) PRINTF_LIKE(2, 0);

/* Adds a big-endian number of that many bytes. */
void text_put_number(struct text *text, uint64_t number, size_t bytes);

/* Adds `string`, with `to` for each of the first `most` times that it has `from`. Returns how many.
 */
size_t text_put_replacing(struct text *text, const char *string, const char *from, const char *to,
			  size_t most);

/* Adds `string` as valid UTF-8 that can't drive a terminal: other bytes become \xNN. */
void text_put_printable(struct text *text, const char *string);

/* Adds any bytes as valid UTF-8: NUL, and what is no character, become U+FFFD. */
void text_add_unicode(struct text *text, const char *bytes, size_t size);

static inline const char *text_string(const struct text *text)
{
	return text->data ? text->data : "";
}

/* Whether these bytes can name an environment variable. */
bool env_name_is_valid(const char *name, size_t size);
