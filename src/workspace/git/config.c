#include "workspace/git/config.h"

#include <ctype.h>

#include "base/cursor.h"

struct parser {
	struct pool *pool;
	struct cursor in;
	struct gitconfig_entry header;
};

/* The next byte, with CRLF and the end of the text read as LF. */
static int next(struct parser *parser)
{
	if (parser->in.left == 0 || cursor_skip(&parser->in, "\r\n"))
		return '\n';
	return cursor_next(&parser->in);
}

/* Git's own idea of white space, which leaves out form feed and vertical tab. */
static bool is_space(int byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static void add_byte(struct text *text, int byte)
{
	text_add(text, &(char){ (char)byte }, 1);
}

static const char *read_word(struct parser *parser, bool with_dots)
{
	AUTO_TEXT struct text word = { 0 };
	for (int byte;
	     isalnum(byte = cursor_peek(&parser->in)) || byte == '-' || (with_dots && byte == '.');)
		add_byte(&word, tolower(cursor_next(&parser->in)));
	return pool_text(parser->pool, &word);
}

static bool read_subsection(struct parser *parser, struct text *full)
{
	int byte;
	while ((byte = next(parser)) != '\n' && is_space(byte))
		continue;
	if (byte != '"')
		return false;

	add_byte(full, '.');
	while ((byte = next(parser)) != '"') {
		if (byte == '\\')
			byte = next(parser);
		if (byte == '\n')
			return false;
		add_byte(full, byte);
	}
	return true;
}

/* Git joins a header's parts with dots and splits at the first: [a.b "c"] is [a "b.c"]. */
static bool read_header(struct parser *parser, struct gitconfig_entry *entry)
{
	AUTO_TEXT struct text full = { 0 };
	text_put(&full, read_word(parser, true));
	if (is_space(cursor_peek(&parser->in)) && !read_subsection(parser, &full))
		return false;

	const char *joined = pool_text(parser->pool, &full);
	size_t size = strcspn(joined, ".");
	parser->header.section = pool_copy(parser->pool, joined, size);
	parser->header.subsection = joined[size] ? joined + size + 1 : NULL;
	*entry = parser->header;
	return size > 0 && next(parser) == ']';
}

static bool read_escape(struct parser *parser, struct text *value)
{
	static const char ESCAPES[] = "tbn\\\"", MEANINGS[] = "\t\b\n\\\"";
	int byte = next(parser);
	const char *escape = strchr(ESCAPES, byte);
	if (escape)
		add_byte(value, MEANINGS[escape - ESCAPES]);
	return escape || byte == '\n';
}

static bool read_value(struct parser *parser, struct text *value)
{
	bool quoted = false, comment = false;
	size_t spaces = 0;
	for (int byte; (byte = next(parser)) != '\n';) {
		comment |= !quoted && (byte == '#' || byte == ';');
		if (comment)
			continue;
		if (is_space(byte) && !quoted) {
			spaces += value->size > 0;
			continue;
		}
		for (; spaces > 0; spaces--)
			add_byte(value, ' ');
		if (byte == '"')
			quoted = !quoted;
		else if (byte != '\\')
			add_byte(value, byte);
		else if (!read_escape(parser, value))
			return false;
	}
	return !quoted;
}

static bool read_setting(struct parser *parser, struct gitconfig_entry *entry)
{
	*entry = parser->header;
	entry->name = read_word(parser, false);
	cursor_skip_blanks(&parser->in);
	int byte = next(parser);
	if (byte != '=')
		return byte == '\n' && entry->section;

	AUTO_TEXT struct text value = { 0 };
	bool valid = read_value(parser, &value);
	entry->value = pool_text(parser->pool, &value);
	return valid && entry->section;
}

static unsigned line_at(const char *bytes, size_t offset)
{
	unsigned line = 1;
	for (size_t i = 0; i < offset; i++)
		line += bytes[i] == '\n';
	return line;
}

int gitconfig_parse(struct pool *pool, const char *bytes, size_t size, struct gitconfig *config,
		    struct error *err)
{
	if (size > GITCONFIG_BYTES_MAX || memchr(bytes, '\0', size))
		return refuse(err, "it is too large, or not text");

	struct parser parser = { .pool = pool, .in = cursor_over(bytes, size) };
	cursor_skip(&parser.in, "\xef\xbb\xbf");
	while (parser.in.left > 0) {
		size_t start = size - parser.in.left;
		cursor_skip_blanks(&parser.in);
		int byte = cursor_peek(&parser.in);
		if (byte == CURSOR_END || is_space(byte) || byte == '#' || byte == ';') {
			while (next(&parser) != '\n' && !is_space(byte))
				continue;
			continue;
		}

		struct gitconfig_entry entry;
		if (cursor_skip(&parser.in, "[") ? !read_header(&parser, &entry)
						 : !isalpha(byte) || !read_setting(&parser, &entry))
			return refuse(err, "line %u is not valid git config",
				      line_at(bytes, start));
		if (config->count >= GITCONFIG_ENTRIES_MAX)
			return refuse(err, "it has more than %d entries", GITCONFIG_ENTRIES_MAX);
		entry.start = start;
		entry.end = size - parser.in.left;
		gitconfig_add(pool, config, &entry);
	}
	return pool_check(pool, err);
}

void gitconfig_add(struct pool *pool, struct gitconfig *config, const struct gitconfig_entry *entry)
{
	struct gitconfig_entry *entries =
		pool_grow(pool, config->entries, config->count, sizeof(*entry));
	if (!entries)
		return;
	entries[config->count++] = *entry;
	config->entries = entries;
}

static bool same_or_absent(const char *a, const char *b)
{
	return a && b ? same(a, b) : a == b;
}

static bool same_section(const struct gitconfig_entry *a, const struct gitconfig_entry *b)
{
	return same(a->section, b->section) && same_or_absent(a->subsection, b->subsection);
}

bool gitconfig_same_key(const struct gitconfig_entry *a, const struct gitconfig_entry *b)
{
	return same_or_absent(a->name, b->name) && same_section(a, b);
}

bool gitconfig_is(const struct gitconfig_entry *entry, const char *section, const char *name)
{
	return gitconfig_same_key(entry,
				  &(struct gitconfig_entry){ .section = section, .name = name });
}

/* The index of the next entry for `key`, from `from` on; the count if there is none. */
static size_t find(const struct gitconfig *config, size_t from, const struct gitconfig_entry *key)
{
	while (from < config->count && !gitconfig_same_key(&config->entries[from], key))
		from++;
	return from;
}

bool gitconfig_has_key(const struct gitconfig *config, const struct gitconfig_entry *key)
{
	return find(config, 0, key) < config->count;
}

bool gitconfig_agree(const struct gitconfig *a, const struct gitconfig *b,
		     const struct gitconfig_entry *key)
{
	size_t i = find(a, 0, key), j = find(b, 0, key);
	for (; i < a->count && j < b->count; i = find(a, i + 1, key), j = find(b, j + 1, key))
		if (!same_or_absent(a->entries[i].value, b->entries[j].value))
			return false;
	return i == a->count && j == b->count;
}

const char *gitconfig_get(const struct gitconfig *config, const char *section, const char *name)
{
	for (size_t i = config->count; i-- > 0;)
		if (gitconfig_is(&config->entries[i], section, name))
			return config->entries[i].value;
	return NULL;
}

const char *gitconfig_key_text(struct pool *pool, const struct gitconfig_entry *entry)
{
	if (entry->subsection)
		return pool_printf(pool, "%s.%s.%s", entry->section, entry->subsection,
				   entry->name);
	return pool_printf(pool, "%s.%s", entry->section, entry->name);
}

static void write_escaped(struct text *out, const char *string, bool quoted)
{
	text_put(out, quoted ? "\"" : "");
	for (; *string; string++) {
		if (strchr("\"\\\n", *string))
			add_byte(out, '\\');
		add_byte(out, *string == '\n' ? 'n' : *string);
	}
	text_put(out, quoted ? "\"" : "");
}

void gitconfig_write(const struct gitconfig *config, struct text *out)
{
	const struct gitconfig_entry *previous = NULL;
	for (size_t i = 0; i < config->count; i++) {
		const struct gitconfig_entry *entry = &config->entries[i];
		if (!entry->name)
			continue;
		if (!previous || !same_section(previous, entry)) {
			text_printf(out, "[%s%s", entry->section, entry->subsection ? " " : "");
			if (entry->subsection)
				write_escaped(out, entry->subsection, true);
			text_put(out, "]\n");
		}
		previous = entry;

		const char *value = entry->value;
		text_printf(out, "\t%s%s", entry->name, value ? " = " : "");
		if (value)
			write_escaped(out, value,
				      strpbrk(value, "#;\t\r") || value[0] == ' ' ||
					      ends_with(value, " "));
		text_put(out, "\n");
	}
}

/* Whether the section whose header is entry `at` has settings, and loses them all. */
static bool is_emptied(const struct gitconfig *parsed, size_t at, const struct gitconfig *removed)
{
	size_t i = at + 1;
	for (; i < parsed->count && parsed->entries[i].name; i++)
		if (!gitconfig_has_key(removed, &parsed->entries[i]))
			return false;
	return i > at + 1;
}

void gitconfig_edit(const struct text *text, const struct gitconfig *parsed,
		    const struct gitconfig *removed, const struct gitconfig *added,
		    struct text *out)
{
	const char *bytes = text_string(text);
	size_t copied = 0;
	for (size_t i = 0; i < parsed->count; i++) {
		const struct gitconfig_entry *entry = &parsed->entries[i];
		if (entry->name ? !gitconfig_has_key(removed, entry)
				: !is_emptied(parsed, i, removed))
			continue;
		text_add(out, bytes + copied, entry->start - copied);
		copied = entry->end + (!entry->name && bytes[entry->end] == '\n');
	}
	text_add(out, bytes + copied, text->size - copied);

	/* A last line that is unfinished, or continued with a backslash, would swallow the next. */
	if (added->count > 0 && out->size > 0 && !ends_with(text_string(out), "\n"))
		text_put(out, ends_with(text_string(out), "\r") ? " \n" : "\n");
	if (added->count > 0 &&
	    (ends_with(text_string(out), "\\\n") || ends_with(text_string(out), "\\\r\n")))
		text_put(out, "\n");
	gitconfig_write(added, out);
}
