#include "net/wire/sniff.h"

#include <ctype.h>
#include <strings.h>

#include "base/cursor.h"
#include "net/wire/http.h"

#define TLS_FIRST_RECORD_TYPE 20
#define TLS_LAST_RECORD_TYPE 24
#define TLS_VERSION_MAJOR 3
#define HTTP2_SETTING_BYTES 6

/* What follows the length in the head of that frame: its type, no flags, and stream 0. */
static const unsigned char HTTP2_SETTINGS[6] = { 4 };

static bool has_version(const char *line, size_t size)
{
	for (size_t i = 0; i + strlen("HTTP/") <= size; i++)
		if (strncasecmp(line + i, "HTTP/", strlen("HTTP/")) == 0)
			return true;
	return false;
}

static bool starts_with(struct cursor cursor, const char *text)
{
	return cursor_skip(&cursor, text);
}

static bool starts_with_method(struct cursor cursor)
{
	static const char *const USUAL[] = { "GET ",    "HEAD ",    "POST ",    "PUT ",  "PATCH ",
					     "DELETE ", "OPTIONS ", "CONNECT ", "TRACE " };
	for (size_t i = 0; i < COUNT_OF(USUAL); i++)
		if (starts_with(cursor, USUAL[i]))
			return true;
	return false;
}

/* Servers pass over white space before a request, and some take any word for a method. */
static enum application_protocol sniff_line(struct cursor cursor, bool is_full)
{
	bool is_padded = isspace(cursor_peek(&cursor));
	while (cursor.left > 0 && isspace(cursor_peek(&cursor)))
		cursor_next(&cursor);
	struct cursor word = cursor;
	while (word.left > 0 && http_is_token_byte(cursor_peek(&word)))
		cursor_next(&word);
	bool is_ssh = starts_with(cursor, "SSH-");
	if (!is_ssh && word.left > 0 && !isspace(cursor_peek(&word)))
		return PROTOCOL_OTHER;

	const unsigned char *end = memchr(cursor.at, '\n', cursor.left);
	if (!end && starts_with_method(cursor))
		return is_full ? PROTOCOL_HTTP1 : PROTOCOL_AWAITED;
	if (!end && !is_full)
		return PROTOCOL_UNSURE;
	if (!end)
		return is_padded ? PROTOCOL_HTTP1 : PROTOCOL_OTHER;
	if (starts_with(cursor, "PRI * HTTP/2.0\r\n"))
		return PROTOCOL_HTTP2;
	if (has_version((const char *)cursor.at, (size_t)(end - cursor.at)))
		return PROTOCOL_HTTP1;
	return is_ssh ? PROTOCOL_SSH : PROTOCOL_OTHER;
}

bool sniff_is_http2_greeting(const void *bytes, size_t size)
{
	struct cursor cursor = cursor_over(bytes, size);
	uint32_t length;
	return cursor_number(&cursor, 3, &length) && length % HTTP2_SETTING_BYTES == 0 &&
	       cursor.left >= sizeof(HTTP2_SETTINGS) &&
	       memcmp(cursor.at, HTTP2_SETTINGS, sizeof(HTTP2_SETTINGS)) == 0;
}

enum application_protocol sniff_protocol(const void *bytes, size_t size)
{
	struct cursor cursor = cursor_over(bytes, min_u64(size, HTTP_HEAD_BYTES_MAX));
	int first = cursor_peek(&cursor);
	if (first == CURSOR_END)
		return PROTOCOL_UNSURE;
	if (first < TLS_FIRST_RECORD_TYPE || first > TLS_LAST_RECORD_TYPE)
		return sniff_line(cursor, size >= HTTP_HEAD_BYTES_MAX);
	if (size < 2)
		return PROTOCOL_UNSURE;
	return cursor.at[1] == TLS_VERSION_MAJOR ? PROTOCOL_TLS : PROTOCOL_OTHER;
}
