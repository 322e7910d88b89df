#include "plan/toolchains_filter.h"

#include <fnmatch.h>
#include <stdio.h>

#include "workspace/blank.h"

#define NAME_BYTES_MAX 256
#define BLANKS " \t\r\n"

static bool is_left_out(const char *name, size_t name_size, const char *rules)
{
	char key[NAME_BYTES_MAX], pattern[NAME_BYTES_MAX];
	snprintf(key, sizeof(key), "%.*s", (int)min_u64(name_size, sizeof(key)), name);
	for (size_t size; *(rules += strspn(rules, " ")); rules += size) {
		size = strcspn(rules, " ");
		snprintf(pattern, sizeof(pattern), "%.*s", (int)size, rules);
		if (fnmatch(pattern + (pattern[0] == '+'), key, FNM_CASEFOLD) == 0)
			return pattern[0] != '+';
	}
	return false;
}

/* Up to a comment, which may have an old token with no name. */
static size_t size_of_code(const char *line, size_t size)
{
	char quote = 0;
	for (size_t i = 0; i < size; i++) {
		if (!quote && i > 0 && strchr("#;", line[i]) && strchr(" \t", line[i - 1]))
			return i - 1;
		if (quote == '"' && line[i] == '\\')
			i++;
		else if (line[i] == quote || (!quote && strchr("\"'", line[i])))
			quote = (char)(quote ? 0 : line[i]);
	}
	return size;
}

/* A line that is left out takes along those that continue it, by indentation or by a backslash. */
static void filter_lines(const char *text, const char *rules, struct text *out)
{
	size_t left_out_indent = SIZE_MAX;
	bool is_continued = false;
	for (size_t size; *text; text += size + (text[size] != '\0')) {
		size = strcspn(text, "\r\n");
		size_t indent = strspn(text, " \t"), shown = size_of_code(text, size);
		bool is_blank = indent == size, ends_value = is_blank && is_continued;
		if (ends_value && left_out_indent == SIZE_MAX)
			text_put(out, "\n");
		is_continued &= !is_blank;
		if (!is_blank && !strchr("#;", text[indent])) {
			const char *key = text + indent + strspn(text + indent, "\"'");
			size_t key_size = strcspn(key, "=\"'" BLANKS);
			key_size -= key_size > 0 && key[key_size - 1] == ':';
			if (!is_continued && indent <= left_out_indent)
				left_out_indent =
					is_left_out(key, key_size, rules) ? indent : SIZE_MAX;
			is_continued =
				text[size - 1] == '\\' &&
				(left_out_indent != SIZE_MAX || size < 2 || text[size - 2] != '\\');
			if (left_out_indent == SIZE_MAX)
				text_printf(out, "%.*s\n", (int)shown, text);
		}
		size += after_prefix(text + size, "\r\n") != NULL;
	}
}

static const char *after(const char *text, const char *mark)
{
	const char *found = strstr(text, mark);
	return found ? found + strlen(mark) : text + strlen(text);
}

static const char *without_spans(struct pool *pool, const char *text, const char *opening,
				 const char *closing)
{
	AUTO_TEXT struct text out = { 0 };
	for (const char *start; (start = strstr(text, opening)); text = after(start, closing))
		text_add(&out, text, (size_t)(start - text));
	text_put(&out, text);
	return pool_text(pool, &out);
}

static void filter_elements(struct pool *pool, const char *text, const char *rules,
			    struct text *out)
{
	text = without_spans(pool, without_spans(pool, text, "<![CDATA[", "]]>"), "<!--", "-->");
	for (const char *tag, *end; (tag = strchr(text, '<')); text = end) {
		size_t size = strcspn(tag + 1, "/>" BLANKS);
		bool is_kept = !is_left_out(tag + 1, size, rules);
		end = after(tag, ">");
		if (!is_kept && end[-2] != '/')
			end = after(after(end, pool_printf(pool, "</%.*s", (int)size, tag + 1)),
				    ">");
		text_add(out, text, (size_t)((is_kept ? end : tag) - text));
	}
	text_put(out, text);
}

/* Lines are blanked first, while each value that spans several still has its key. */
const char *toolchains_filter(struct pool *pool, const char *text, const char *rules)
{
	AUTO_TEXT struct text half = { 0 }, out = { 0 };
	text = after_prefix(text, "\xef\xbb\xbf") ?: text;
	if (text[strspn(text, BLANKS)] == '<') {
		filter_elements(pool, text, rules, &half);
		blank_settings(text_string(&half), half.size, &out);
	} else {
		blank_settings(text, strlen(text), &half);
		filter_lines(text_string(&half), rules, &out);
	}
	pool->failed |= half.failed;
	return pool_text(pool, &out);
}
