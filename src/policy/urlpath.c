#include "policy/urlpath.h"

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

static bool read_loosely(const char *exact, struct text *out)
{
	AUTO_TEXT struct text decoded = { 0 };
	text_put(&decoded, exact);
	int escapes = decoded.failed ? -1 : 1;
	for (int round = 0; escapes > 0 && round <= URLPATH_DECODINGS_MAX; round++)
		escapes = decode(&decoded);
	if (escapes != 0)
		return false;

	bool is_past_end = false;
	for (const char *at = decoded.data; *at == '/';) {
		size_t whole = strcspn(++at, "/"), size = strcspn(at, "/;?#");
		if (size > 0 && at[0] == '.' && strspn(at, ". ") >= size && strspn(at, ".") <= 2)
			return false;
		if (!is_past_end && (size > 0 || at[whole] == '\0'))
			text_printf(out, "/%.*s", (int)size, at);
		is_past_end |= strcspn(at, "/?#") < whole;
		at += whole;
	}
	if (out->size == 0)
		text_put(out, "/");
	return true;
}

bool urlpath_read(struct pool *pool, const char *text, size_t size, struct urlpath *path)
{
	AUTO_TEXT struct text escaped = { 0 }, exact = { 0 }, loose = { 0 };
	if (size == 0 || text[0] != '/' || !normalise_escapes(cursor_over(text, size), &escaped) ||
	    escaped.failed)
		return false;
	remove_dot_segments(text_string(&escaped), &exact);
	if (!read_loosely(text_string(&exact), &loose))
		return false;
	*path = (struct urlpath){ pool_text(pool, &exact), pool_text(pool, &loose) };
	return !pool->failed;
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
	       matches(path->loose, pattern->loose, false);
}

bool urlpath_may_match(struct pool *pool, const struct urlpath *path, const struct urlpath *pattern)
{
	const char *other = ends_with(path->loose, "/")
				    ? pool_copy(pool, path->loose, strlen(path->loose) - 1)
				    : pool_printf(pool, "%s/", path->loose);
	return matches(path->exact, pattern->exact, true) ||
	       matches(path->loose, pattern->loose, true) || matches(other, pattern->loose, true) ||
	       pool->failed;
}
