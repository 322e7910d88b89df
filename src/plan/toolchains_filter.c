#include "plan/toolchains_filter.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

#include "workspace/blank.h"

#define NAME_BYTES_MAX 256
#define PATH_TOKEN_BYTES_MIN 16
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

/* A line that is left out takes along those that continue it, by indentation or by a backslash. */
static void filter_lines(const char *text, const char *rules, struct text *out)
{
	size_t left_out_indent = SIZE_MAX;
	bool is_continued = false;
	for (size_t size; *(text += strspn(text, "\r\n")); text += size) {
		size = strcspn(text, "\r\n");
		size_t indent = strspn(text, " \t");
		if (indent == size || strchr("#;", text[indent]))
			continue;
		const char *key = text + indent + strspn(text + indent, "\"'");
		size_t key_size = strcspn(key, "=\"'" BLANKS);
		key_size -= key_size > 0 && key[key_size - 1] == ':';
		if (!is_continued && indent <= left_out_indent)
			left_out_indent = is_left_out(key, key_size, rules) ? indent : SIZE_MAX;
		is_continued = text[size - 1] == '\\';
		if (left_out_indent == SIZE_MAX)
			text_printf(out, "%.*s\n", (int)size, text);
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

/* Some registries take the token as a part of the path. Without it, a download fails, where no
 * registry at all would send it to the public one. */
static void blank_paths(const char *text, struct text *out)
{
	unsigned slashes = 0; /* in this word */
	for (size_t size; *text; text += size) {
		bool has_digit = false;
		for (size = 0; isalnum((unsigned char)text[size]); size++)
			has_digit |= isdigit((unsigned char)text[size]);
		if (slashes >= strlen("///") && has_digit && size >= PATH_TOKEN_BYTES_MIN)
			continue;
		size = size ?: 1;
		if (after_prefix(text, "//") || (slashes > 0 && *text == '/'))
			slashes++;
		else if (strchr("\"'<,|" BLANKS, *text))
			slashes = 0;
		text_add(out, text, size);
	}
}

const char *toolchains_filter(struct pool *pool, const char *text, const char *rules)
{
	AUTO_TEXT struct text kept = { 0 }, blanked = { 0 }, lists = { 0 }, out = { 0 };
	text = after_prefix(text, "\xef\xbb\xbf") ?: text;
	if (text[strspn(text, BLANKS)] == '<')
		filter_elements(pool, text, rules, &kept);
	else
		filter_lines(text, rules, &kept);
	blank_settings(text_string(&kept), kept.size, &blanked);

	/* Go parts the URLs of a list with these. */
	for (const char *at = text_string(&blanked), *end; *at; at = end) {
		end = at + strcspn(at, ",|");
		end += *end != '\0';
		blank_urls(at, (size_t)(end - at), &lists);
	}
	blank_paths(text_string(&lists), &out);
	pool->failed |= kept.failed || blanked.failed || lists.failed;
	return pool_text(pool, &out);
}
