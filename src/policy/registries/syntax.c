#include "policy/registries/syntax.h"

#include <ctype.h>

#define BLANKS " \t\r"
#define SPACES " \t\r\n"
#define TOML_DEPTH_MAX 8
#define TOML_PATH_BYTES_MAX 256

void entries_add(struct pool *pool, struct entries *entries, struct entry entry)
{
	struct entry *items =
		entries->count < SYNTAX_ENTRIES_MAX
			? pool_grow(pool, entries->items, entries->count, sizeof(entry))
			: NULL;
	if (!items)
		return;
	items[entries->count++] = entry;
	entries->items = items;
}

const char *entries_find(const struct entries *entries, const char *section, const char *key)
{
	for (size_t i = entries->count; i-- > 0;)
		if (same(entries->items[i].section, section) && same(entries->items[i].key, key))
			return entries->items[i].value;
	return NULL;
}

static const char *without_bom(const char *text)
{
	return after_prefix(text, "\xef\xbb\xbf") ?: text;
}

/* To npm and pip, a no-break space is a space. */
static char *copy_text(struct pool *pool, const char *text)
{
	AUTO_TEXT struct text spaced = { 0 };
	text_put_replacing(&spaced, without_bom(text), "\xc2\xa0", " ", SIZE_MAX);
	char *copy = (char *)pool_text(pool, &spaced);
	return pool->failed ? NULL : copy;
}

static char *trim(char *text)
{
	text += strspn(text, BLANKS);
	for (char *end = text + strlen(text); end > text && strchr(BLANKS, end[-1]);)
		*--end = '\0';
	return text;
}

static const char *in_lower_case(struct pool *pool, const char *text)
{
	char *copy = (char *)pool_string(pool, text);
	for (char *at = copy; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return copy;
}

/* Outside quotes, ";" and "#" begin a comment unless they are escaped. */
static const char *npm_word(char *text)
{
	text = trim(text);
	char *end = strchr("\"'", text[0]) && text[0] ? strrchr(text + 1, text[0]) : NULL,
	     *to = text;
	if (end) {
		*end = '\0';
		return text + 1;
	}
	for (const char *at = text; *at && !strchr(";#", *at); at++) {
		at += at[0] == '\\' && at[1] && strchr("\\;#", at[1]);
		*to++ = *at;
	}
	*to = '\0';
	return trim(text);
}

void syntax_read_npmrc(struct pool *pool, const char *text, struct entries *entries)
{
	const char *section = "";
	for (char *rest = copy_text(pool, text), *line; (line = strsep(&rest, "\r\n"));) {
		line = trim(line);
		if (line[0] == '[')
			section = line;
		if (strchr(";#[", line[0]) || !strchr(line, '='))
			continue;
		const char *key = npm_word(strsep(&line, "="));
		entries_add(pool, entries, (struct entry){ section, key, npm_word(line) });
	}
}

static void end_pip_value(struct pool *pool, struct entries *entries, struct entry *entry,
			  struct text *value)
{
	if (entry->key)
		entries_add(pool, entries,
			    (struct entry){ entry->section, entry->key, pool_text(pool, value) });
	entry->key = NULL;
	text_free(value);
}

void syntax_read_pip(struct pool *pool, const char *text, struct entries *entries)
{
	AUTO_TEXT struct text value = { 0 };
	struct entry entry = { "" };
	size_t key_indent = 0;
	for (char *rest = copy_text(pool, text), *line; (line = strsep(&rest, "\r\n"));) {
		size_t indent = strspn(line, BLANKS);
		line = trim(line);
		if (strchr(";#", line[0]))
			continue;
		if (entry.key && indent > key_indent) {
			text_printf(&value, "%s%s", value.size > 0 ? " " : "", line);
			continue;
		}
		end_pip_value(pool, entries, &entry, &value);
		if (line[0] == '[') {
			line++;
			entry.section = strsep(&line, "]");
		} else if (strpbrk(line, "=:")) {
			char *key = (char *)in_lower_case(pool, trim(strsep(&line, "=:")));
			for (char *at = key; (at = strchr(at, '_'));)
				*at = '-';
			entry.key = key;
			key_indent = indent;
			text_put(&value, trim(line));
		}
	}
	end_pip_value(pool, entries, &entry, &value);
}

/* Moves past a word, or a quoted string. Between double quotes, a backslash keeps the next byte. */
static const char *take_word(struct pool *pool, const char **at, const char *quotes,
			     const char *ends)
{
	AUTO_TEXT struct text word = { 0 };
	char quote[] = { **at, '\0' };
	bool is_quoted = quote[0] && strchr(quotes, quote[0]);
	for (*at += is_quoted; **at && !strchr(is_quoted ? quote : ends, **at); ++*at) {
		*at += quote[0] == '"' && **at == '\\' && (*at)[1];
		text_add(&word, *at, 1);
	}
	*at += is_quoted && **at;
	return pool_text(pool, &word);
}

static void skip_comments(const char **at)
{
	while (*(*at += strspn(*at, SPACES)) == '#')
		*at += strcspn(*at, "\r\n");
}

struct toml {
	struct pool *pool;
	struct entries *entries;
	const char *at;
	size_t table_count;
};

/* Moves past a dotted key, and returns it beneath `entry`'s. */
static struct entry take_key(struct toml *in, struct entry entry)
{
	do {
		in->at += strspn(in->at, BLANKS ".");
		if (entry.key && strlen(entry.section) < TOML_PATH_BYTES_MAX)
			entry.section = pool_printf(in->pool, "%s%s%.*s", entry.section,
						    entry.section[0] ? "." : "",
						    TOML_PATH_BYTES_MAX, entry.key);
		entry.key = take_word(in->pool, &in->at, "\"'", SPACES ".=[]{},#");
		in->at += strspn(in->at, BLANKS);
	} while (*in->at == '.');
	return entry;
}

static void take_value(struct toml *in, struct entry entry, size_t depth);

/* NOLINTNEXTLINE(misc-no-recursion): TOML_DEPTH_MAX bounds it */
static void take_pair(struct toml *in, struct entry table, size_t depth)
{
	struct entry entry = take_key(in, table);
	if (*in->at != '=')
		return;
	in->at += 1 + strspn(in->at + 1, BLANKS);
	take_value(in, entry, depth);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void take_value(struct toml *in, struct entry entry, size_t depth)
{
	char first = *in->at;
	if (after_prefix(in->at, "\"\"\"") || after_prefix(in->at, "'''")) {
		const char *end = strstr(in->at + 3, first == '"' ? "\"\"\"" : "'''");
		in->at = end ? end + 3 : "";
		return;
	}
	if (first != '[' && first != '{') {
		entry.value = take_word(in->pool, &in->at, "\"'", SPACES ",]}#");
		if (entry.value[0])
			entries_add(in->pool, in->entries, entry);
		return;
	}
	entry.table = first == '{' ? ++in->table_count : entry.table;
	in->at = depth < TOML_DEPTH_MAX ? in->at + 1 : "";
	for (skip_comments(&in->at); *in->at && !strchr("]}", *in->at); skip_comments(&in->at)) {
		const char *before = in->at;
		if (first == '{')
			take_pair(in, entry, depth + 1);
		else
			take_value(in, entry, depth + 1);
		in->at += in->at == before;
	}
	in->at += *in->at != '\0';
}

void syntax_read_toml(struct pool *pool, const char *text, struct entries *entries)
{
	struct toml in = { pool, entries, without_bom(text) };
	struct entry table = { "" };
	for (skip_comments(&in.at); *in.at; skip_comments(&in.at)) {
		if (*in.at == '[') {
			in.at += strspn(in.at, "[");
			table = take_key(&in, (struct entry){ "", .table = ++in.table_count });
		} else {
			take_pair(&in, table, 0);
		}
		in.at += strcspn(in.at, "\r\n");
	}
}

void syntax_read_netrc(struct pool *pool, const char *text, struct entries *entries)
{
	struct entry entry = { 0 };
	const char *at = without_bom(text);
	for (skip_comments(&at); *at; skip_comments(&at)) {
		entry.key = in_lower_case(pool, take_word(pool, &at, "\"", SPACES));
		if (same(entry.key, "default")) {
			entry.section = NULL;
			continue;
		}

		/* A macro's lines go on until an empty one. */
		while (same(entry.key, "macdef") && *(at += strcspn(at, "\n")) &&
		       !strchr("\r\n", *++at))
			continue;
		if (!listed((const char *const[]){ "machine", "login", "user", "password",
						   "account", NULL },
			    entry.key))
			continue;
		at += strspn(at, SPACES);
		entry.value = take_word(pool, &at, "\"", SPACES);
		if (same(entry.key, "machine"))
			entry = (struct entry){ in_lower_case(pool, entry.value),
						.table = entry.table + 1 };
		else if (entry.section)
			entries_add(pool, entries, entry);
	}
}
