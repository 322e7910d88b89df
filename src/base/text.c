#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#define FIRST_CAPACITY 128

void text_free(struct text *text)
{
	free(text->data);
	*text = (struct text){ 0 };
}

bool text_reserve(struct text *text, size_t extra)
{
	if (text->failed || extra > SIZE_MAX / 4 - text->size) {
		text->failed = true;
		return false;
	}
	if (text->data && extra < text->capacity - text->size)
		return true;

	size_t capacity =
		max_u64(max_u64(text->capacity * 2, FIRST_CAPACITY), text->size + extra + 1);
	char *data = realloc(text->data, capacity);
	if (!data) {
		text->failed = true;
		return false;
	}
	data[text->size] = '\0';
	text->data = data;
	text->capacity = capacity;
	return true;
}

void text_add(struct text *text, const char *bytes, size_t size)
{
	if (!text_reserve(text, size))
		return;
	memcpy(text->data + text->size, bytes, size);
	text->size += size;
	text->data[text->size] = '\0';
}

void text_put(struct text *text, const char *string)
{
	text_add(text, string, strlen(string));
}

void text_vprintf(struct text *text, const char *format, va_list args)
{
	for (size_t needed = 0; text_reserve(text, needed);) {
		size_t room = text->capacity - text->size;
		va_list copy;
		va_copy(copy, args);
		int size = vsnprintf(text->data + text->size, room, format, copy);
		va_end(copy);
		if (size >= 0 && (size_t)size < room) {
			text->size += (size_t)size;
			return;
		}
		text->data[text->size] = '\0';
		text->failed = size < 0;
		needed = (size_t)size;
	}
}

void text_printf(struct text *text, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	text_vprintf(text, format, args);
	va_end(args);
}

static bool is_printable(uint32_t code)
{
	bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
	bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
	bool surrogate = code >= 0xd800 && code <= 0xdfff;
	return !control && !reorders && !surrogate && code <= 0x10ffff;
}

static bool is_character(uint32_t code)
{
	return code > 0 && (code < 0xd800 || code > 0xdfff) && code <= 0x10ffff;
}

/* The length of the UTF-8 character at `at`, or 0 if there is none that is wanted. */
static size_t wanted_length(const unsigned char *at, bool (*is_wanted)(uint32_t code))
{
	static const uint32_t SHORTEST[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };

	if (at[0] < 0x80)
		return is_wanted(at[0]);
	if (at[0] < 0xc0 || at[0] >= 0xf8)
		return 0;

	size_t length = 2U + (at[0] >= 0xe0) + (at[0] >= 0xf0);
	uint32_t code = at[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (at[i] & 0x3f);
	}
	return code >= SHORTEST[length] && is_wanted(code) ? length : 0;
}

void text_put_printable(struct text *text, const char *string)
{
	while (*string) {
		size_t length = wanted_length((const unsigned char *)string, is_printable);
		if (length > 0)
			text_add(text, string, length);
		else
			text_printf(text, "\\x%02x", (unsigned char)*string);
		string += length > 0 ? length : 1;
	}
}

void text_add_unicode(struct text *text, const char *bytes, size_t size)
{
	for (size_t at = 0, length; at < size; at += length ?: 1) {
		unsigned char next[5] = { 0 };
		memcpy(next, bytes + at, min_u64(size - at, sizeof(next) - 1));
		if ((length = wanted_length(next, is_character)) > 0)
			text_add(text, bytes + at, length);
		else
			text_put(text, "\xef\xbf\xbd");
	}
}

void text_put_number(struct text *text, uint64_t number, size_t bytes)
{
	while (bytes-- > 0)
		text_add(text, &(char){ (char)(number >> (8 * bytes)) }, 1);
}

size_t text_put_replacing(struct text *text, const char *string, const char *from, const char *to,
			  size_t most)
{
	size_t count = 0;
	for (const char *at; count < most && (at = strstr(string, from)); count++) {
		text_add(text, string, (size_t)(at - string));
		text_put(text, to);
		string = at + strlen(from);
	}
	text_put(text, string);
	return count;
}

bool env_name_is_valid(const char *name, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (!isalnum((unsigned char)name[i]) && !strchr(i > 0 ? "_.-" : "_", name[i]))
			return false;
	return size > 0 && !isdigit((unsigned char)name[0]);
}
