#include "net/rules/urlpath.h"

#include <ctype.h>

#include "base/cursor.h"

/* If two hexadecimal digits come next, moves past them and returns their value. */
static int take_escape(struct cursor *cursor)
{
	if (cursor->left < 2 || !isxdigit(cursor->at[0]) || !isxdigit(cursor->at[1]))
		return -1;
	int high = hex_value(cursor_next(cursor));
	return high * 16 + hex_value(cursor_next(cursor));
}

/* Leaves one spelling for each byte: plain if it is unreserved, or else in upper case. */
static bool normalise_escapes(struct cursor cursor, struct text *out)
{
	for (int byte; (byte = cursor_next(&cursor)) != CURSOR_END;) {
		bool is_escaped = byte == '%';
		if (is_escaped && (byte = take_escape(&cursor)) < 0)
			return false;
		if (byte < ' ' || byte == 0x7f || (!is_escaped && strchr(" \\?#", byte)))
			return false;
		if (byte > 0x7f || (is_escaped && !isalnum(byte) && !strchr("-._~", byte)))
			text_printf(out, "%%%02X", (unsigned)byte);
		else
			text_add(out, &(char){ (char)byte }, 1);
	}
	return true;
}

static bool is_dots(const char *segment, size_t size, size_t count)
{
	return size == count && strspn(segment, ".") >= count;
}

static void remove_dot_segments(const char *path, struct text *out)
{
	while (*path == '/') {
		const char *segment = path + 1;
		size_t size = strcspn(segment, "/");
		const char *parent_end = is_dots(segment, size, 2) && out->size > 0
						 ? memrchr(out->data, '/', out->size)
						 : NULL;
		if (parent_end)
			out->data[out->size = (size_t)(parent_end - out->data)] = '\0';
		if (!is_dots(segment, size, 1) && !is_dots(segment, size, 2))
			text_add(out, path, size + 1);
		else if (segment[size] == '\0')
			text_put(out, "/");
		path = segment + size;
	}
}

/* In place. Returns how many escapes there were, or -1 for a byte that no honest path has. */
static int decode(struct text *text)
{
	struct cursor cursor = cursor_over(text->data, text->size);
	int count = 0, previous = 0;
	text->size = 0;
	for (int byte; (byte = cursor_next(&cursor)) != CURSOR_END; previous = byte) {
		int value = byte == '%' ? take_escape(&cursor) : -1;
		count += value >= 0;
		byte = value >= 0 ? value : byte;

		/* Overlong UTF-8, and IIS's %uXXXX, are other ways to write a dot or a slash. */
		if (byte < ' ' || byte == 0xc0 || byte == 0xc1 ||
		    ((previous == 0xe0 || previous == 0xf0) && byte == 0x80) ||
		    (previous == '%' && tolower(byte) == 'u' && cursor_peek(&cursor) == '0'))
			return -1;
		text->data[text->size++] = (char)(byte == '\\' ? '/' : byte);
	}
	text->data[text->size] = '\0';
	return count;
}

/* Some servers drop a parameter before they decode a slash within it, and some after. */
static bool has_slash_in_parameter(const char *exact)
{
	bool is_parameter = false;
	for (const char *at = exact; *at; at++) {
		is_parameter = *at == ';' || (is_parameter && *at != '/');
		if (is_parameter &&
		    (after_prefix(at, "%2F") || after_prefix(at, "%5C") || after_prefix(at, "%25")))
			return true;
	}
	return false;
}

static bool decode_wholly(const char *exact, struct text *decoded)
{
	text_put(decoded, exact);
	int escapes = decoded->failed || has_slash_in_parameter(exact) ? -1 : 1;
	for (int round = 0; escapes > 0 && round <= URLPATH_DECODINGS_MAX; round++)
		escapes = decode(decoded);
	return escapes == 0;
}

/* Returns NULL if a segment has become one of dots. */
static const char *read_loosely(struct pool *pool, const char *decoded)
{
	AUTO_TEXT struct text out = { 0 };
	for (const char *at = decoded; *at == '/';) {
		size_t whole = strcspn(++at, "/"), size = strcspn(at, "/;");
		if (size > 0 && at[0] == '.' && strspn(at, ". ") >= size && strspn(at, ".") <= 2)
			return NULL;
		if (size > 0 || at[whole] == '\0')
			text_printf(&out, "/%.*s", (int)size, at);
		at += whole;
	}
	return pool_text(pool, &out);
}

bool urlpath_read(struct pool *pool, const char *text, size_t size, struct urlpath *path)
{
	AUTO_TEXT struct text escaped = { 0 }, exact = { 0 }, decoded = { 0 };
	if (size == 0 || text[0] != '/' || !normalise_escapes(cursor_over(text, size), &escaped) ||
	    escaped.failed)
		return false;
	remove_dot_segments(text_string(&escaped), &exact);
	if (!decode_wholly(text_string(&exact), &decoded))
		return false;
	path->exact = pool_text(pool, &exact);
	path->loose = read_loosely(pool, decoded.data);
	decoded.data[strcspn(decoded.data, "?#")] = '\0';
	path->cut = read_loosely(pool, decoded.data);
	return path->loose && path->cut && !pool->failed;
}

static bool matches(const char *text, const char *pattern, bool any_case)
{
	const char *after_star = NULL, *retry = NULL;
	while (*text) {
		if (*pattern == '*') {
			after_star = ++pattern;
			retry = text;
		} else if (*pattern == *text ||
			   (any_case &&
			    tolower((unsigned char)*pattern) == tolower((unsigned char)*text))) {
			pattern++;
			text++;
		} else if (after_star) {
			pattern = after_star;
			text = ++retry;
		} else {
			return false;
		}
	}
	return pattern[strspn(pattern, "*")] == '\0';
}

bool urlpath_surely_matches(const struct urlpath *path, const struct urlpath *pattern)
{
	return matches(path->exact, pattern->exact, false) &&
	       matches(path->loose, pattern->loose, false) &&
	       matches(path->cut, pattern->cut, false);
}

static bool matches_either_ending(struct pool *pool, const char *text, const char *pattern)
{
	const char *other = ends_with(text, "/") ? pool_copy(pool, text, strlen(text) - 1)
						 : pool_printf(pool, "%s/", text);
	return matches(text, pattern, true) || matches(other, pattern, true) || pool->failed;
}

bool urlpath_may_match(struct pool *pool, const struct urlpath *path, const struct urlpath *pattern)
{
	return matches(path->exact, pattern->exact, true) ||
	       matches_either_ending(pool, path->loose, pattern->loose) ||
	       matches_either_ending(pool, path->cut, pattern->loose);
}
