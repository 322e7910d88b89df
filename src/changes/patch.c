#include "changes/patch.h"

#include <stdio.h>

#include "changes/libgit2/client.h"
#include "changes/review.h"

#define BOLD "\033[1m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define CYAN "\033[36m"
#define WARNING "\033[1;33m"
#define PLAIN "\033[m"

void patch_sides_free(struct patch_sides *sides)
{
	text_free(&sides->old.text);
	text_free(&sides->new.text);
}

static bool is_binary(const struct text *text)
{
	return strlen(text_string(text)) != text->size;
}

static bool can_drive_terminal(const struct text *text)
{
	for (const unsigned char *at = (const unsigned char *)text_string(text); *at; at++)
		if ((*at < ' ' && !strchr("\t\n\f", *at) && !(*at == '\r' && at[1] == '\n')) ||
		    *at == 0x7f || ((*at == 0xc2 || *at < 0x80) && at[1] >= 0x80 && at[1] < 0xa0))
			return true;
	return text->size > 0 && (text->data[0] & 0xe0) == 0x80;
}

static void print_line(const struct patch_style *style, const char *colour, const char *lead,
		       const char *bytes, size_t size)
{
	AUTO_TEXT struct text raw = { 0 }, shown = { 0 };
	text_add(&raw, bytes, size);
	for (char *rest = raw.data, *piece; (piece = strsep(&rest, "\t"));) {
		text_put_printable(&shown, piece);
		text_put(&shown, rest ? "\t" : "");
	}
	bool paints = style->has_colour && colour;
	printf("%s%s%s%s\n", paints ? colour : "", lead, text_string(&shown), paints ? PLAIN : "");
}

void patch_note(const struct patch_style *style, bool is_warning, const char *format, ...)
{
	AUTO_TEXT struct text text = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&text, format, args);
	va_end(args);
	print_line(style, is_warning ? WARNING : NULL, "# ", text_string(&text), text.size);
}

/* `line` starts with its sign. `ends_file` says that the file has no newline after it. */
static void print_hunk_line(const char *line, size_t size, bool ends_file,
			    const struct patch_style *style, const char *comment)
{
	const char *colour = NULL;
	if (line[0] == '+')
		colour = GREEN;
	else if (line[0] == '-')
		colour = RED;
	else if (line[0] == '@')
		colour = CYAN;

	if (!style->is_terminal && !comment[0] && line[0] != '@')
		printf("%.*s\n", (int)size, line);
	else
		print_line(style, colour, comment, line,
			   size - (!ends_file && size > 0 && line[size - 1] == '\r'));
}

static const char *next_line(const char *line)
{
	const char *end = strchrnul(line, '\n');
	return end + (end[0] == '\n');
}

static void print_hunks(const struct text *old, const struct text *new,
			const struct patch_style *style, const char *comment)
{
	AUTO_TEXT struct text hunks = { 0 };
	libgit2_diff(old, new, &hunks);
	for (const char *line = text_string(&hunks); line[0]; line = next_line(line))
		print_hunk_line(line, strcspn(line, line[0] == '@' ? "\r\n" : "\n"),
				next_line(line)[0] == '\\', style, comment);
}

void patch_print_commented(const struct text *old, const struct text *new,
			   const struct patch_style *style)
{
	if (!is_binary(old) && !is_binary(new))
		print_hunks(old, new, style, "# ");
}

static struct object_hex hash_of(const struct patch_side *side)
{
	return object_id_hex(side->mode ? object_hash(OBJECT_BLOB, &side->text)
					: (struct object_id){ 0 });
}

static void print_binary(const struct patch_side *old, const struct patch_side *new)
{
	AUTO_TEXT struct text patch = { 0 };
	libgit2_diff_binary(&old->text, &new->text, &patch);
	printf("index %s..%s\n%s", hash_of(old).text, hash_of(new).text, text_string(&patch));
}

/* As git quotes it. A space is quoted too, which leaves no doubt where the name ends. */
static const char *quote(struct pool *pool, const char *lead, const char *prefix, const char *path)
{
	AUTO_TEXT struct text text = { 0 };
	bool needs_quotes = false;
	for (const unsigned char *at =
		     (const unsigned char *)pool_printf(pool, "%s%s%s", lead, prefix, path);
	     *at; at++) {
		bool is_odd = *at < ' ' || *at >= 0x7f, is_special = *at == '"' || *at == '\\';
		needs_quotes |= is_odd || is_special || *at == ' ';
		if (is_odd)
			text_printf(&text, "\\%03o", *at);
		else
			text_printf(&text, is_special ? "\\%c" : "%c", *at);
	}
	return pool_printf(pool, needs_quotes ? "\"%s\"" : "%s", text_string(&text));
}

/* Text that could drive a terminal goes as binary data, after a comment that shows it. */
static void print_file(const char *prefix, const char *path, const struct patch_side *old,
		       const struct patch_side *new, const struct patch_style *style)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *a = quote(&pool, "a/", prefix, path), *b = quote(&pool, "b/", prefix, path);
	bool differs = !same_text(&old->text, &new->text);
	bool has_binary = is_binary(&old->text) || is_binary(&new->text);
	const char *lead = style->is_comment ? "# " : "";
	bool is_encoded =
		!style->is_terminal && !style->is_comment &&
		(has_binary || can_drive_terminal(&old->text) || can_drive_terminal(&new->text));
	if (!differs && old->mode == new->mode)
		return;
	if (differs && is_encoded && !has_binary) {
		patch_note(
			style, false,
			"%s has control characters, so it follows as binary data. As text:", path);
		print_hunks(&old->text, &new->text, style, "# ");
	}

	printf("%s%sdiff --git %s %s\n", style->has_colour ? BOLD : "", lead, a, b);
	if (!old->mode || !new->mode)
		printf("%s%s file mode %o\n", lead, old->mode ? "deleted" : "new",
		       old->mode | new->mode);
	else if (old->mode != new->mode)
		printf("%sold mode %o\n%snew mode %o\n", lead, old->mode, lead, new->mode);
	if (differs && !is_encoded && !has_binary)
		printf("%s--- %s\n%s+++ %s\n", lead, old->mode ? a : "/dev/null", lead,
		       new->mode ? b : "/dev/null");
	fputs(style->has_colour ? PLAIN : "", stdout);
	if (differs && is_encoded)
		print_binary(old, new);
	else if (differs && has_binary)
		printf("%sBinary data: %zu bytes, from %zu\n", lead, new->text.size,
		       old->text.size);
	else if (differs)
		print_hunks(&old->text, &new->text, style, lead);
}

void patch_print_file(const char *prefix, const char *path, const struct patch_sides *sides,
		      const struct patch_style *style)
{
	const struct patch_side none = { 0 },
				old = { sides->old.text, object_file_mode(sides->old.mode) },
				new = { sides->new.text, object_file_mode(sides->new.mode) };
	if (old.mode && new.mode && S_ISLNK(old.mode) != S_ISLNK(new.mode)) {
		print_file(prefix, path, &old, &none, style);
		print_file(prefix, path, &none, &new, style);
	} else {
		print_file(prefix, path, &old, &new, style);
	}
}

struct patch_size patch_count(const struct patch_sides *sides)
{
	const struct text *old = &sides->old.text, *new = &sides->new.text;
	struct patch_size size = { .is_binary = is_binary(old) || is_binary(new) };
	AUTO_TEXT struct text hunks = { 0 };
	if (!size.is_binary)
		libgit2_diff(old, new, &hunks);
	for (const char *line = text_string(&hunks); line[0]; line = next_line(line)) {
		size.added += line[0] == '+';
		size.removed += line[0] == '-';
	}
	return size;
}

const char *patch_status(mode_t old, mode_t new)
{
	if (!old || !new)
		return new ? "added" : "deleted";
	return (old ^ new) & S_IFMT ? "replaced" : "modified";
}
