#include "net/wire/json_scan.h"

#include <ctype.h>

static void skip_space(struct cursor *in)
{
	while (cursor_peek(in) > 0 && strchr(" \t\r\n", cursor_peek(in)))
		cursor_next(in);
}

/* From just after the opening quote. */
static bool skip_string(struct cursor *in)
{
	for (const unsigned char *quote; (quote = memchr(in->at, '"', in->left));) {
		size_t size = (size_t)(quote - in->at), backslashes = 0;
		while (backslashes < size && in->at[size - backslashes - 1] == '\\')
			backslashes++;
		cursor_take(in, size + 1);
		if (backslashes % 2 == 0)
			return true;
	}
	return false;
}

static bool is_in_literal(int byte)
{
	return isalnum(byte) || byte == '-' || byte == '+' || byte == '.';
}

static bool skip_value(struct cursor *in)
{
	if (is_in_literal(cursor_peek(in))) {
		while (is_in_literal(cursor_peek(in)))
			cursor_next(in);
		return true;
	}
	size_t depth = 0;
	do {
		int byte = cursor_next(in);
		if (byte == '{' || byte == '[')
			depth++;
		else if (byte == '"' ? !skip_string(in) : byte == CURSOR_END || depth == 0)
			return false;
		else if (byte == '}' || byte == ']')
			depth--;
	} while (depth > 0);
	return true;
}

static bool take_value(struct cursor *in, struct cursor *value)
{
	skip_space(in);
	struct cursor start = *in;
	bool is_whole = skip_value(in);
	*value = cursor_over(start.at, start.left - in->left);
	skip_space(in);
	return is_whole;
}

static struct json_scan begin(struct cursor value, int opener, int closer)
{
	struct json_scan scan = { cursor_over("", 0), cursor_over("", 0), .rest = value,
				  .closer = closer };
	skip_space(&scan.rest);
	scan.failed = cursor_next(&scan.rest) != opener;
	skip_space(&scan.rest);
	return scan;
}

struct json_scan json_scan_object(struct cursor value)
{
	return begin(value, '{', '}');
}

struct json_scan json_scan_array(struct cursor value)
{
	return begin(value, '[', ']');
}

static bool take_key(struct json_scan *scan)
{
	struct cursor key;
	if (!take_value(&scan->rest, &key) || cursor_peek(&key) != '"')
		return false;
	scan->key = json_scan_string(key);
	return cursor_skip(&scan->rest, ":");
}

bool json_scan_next(struct json_scan *scan)
{
	if (scan->failed)
		return false;
	if (cursor_peek(&scan->rest) == scan->closer) {
		struct cursor after = scan->rest;
		cursor_next(&after);
		skip_space(&after);
		scan->failed = after.left > 0;
		return false;
	}
	scan->failed = (scan->has_begun && !cursor_skip(&scan->rest, ",")) ||
		       (scan->closer == '}' && !take_key(scan)) ||
		       !take_value(&scan->rest, &scan->value);
	scan->has_begun = true;
	return !scan->failed;
}

struct cursor json_scan_find(struct cursor object, const char *key)
{
	for (struct json_scan scan = json_scan_object(object); json_scan_next(&scan);)
		if (span_is(scan.key, key))
			return scan.value;
	return cursor_over("", 0);
}

struct cursor json_scan_string(struct cursor value)
{
	return value.left >= 2 && value.at[0] == '"' ? cursor_over(value.at + 1, value.left - 2)
						     : cursor_over("", 0);
}

void json_scan_put_key(const struct json_scan *scan, struct text *out)
{
	if (out->size > 0 && !strchr("{[", out->data[out->size - 1]))
		text_put(out, ",");
	if (scan->closer != '}')
		return;
	text_put(out, "\"");
	span_put(scan->key, out);
	text_put(out, "\":");
}

void json_scan_put(const struct json_scan *scan, struct text *out)
{
	json_scan_put_key(scan, out);
	span_put(scan->value, out);
}
