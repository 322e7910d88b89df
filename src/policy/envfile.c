#include "policy/envfile.h"

#include <ctype.h>

#include "base/cursor.h"

struct reader {
	struct cursor in;
	unsigned line;
};

/* The next byte, with CRLF and a lone CR read as LF. */
static int next(struct reader *reader)
{
	int byte = cursor_next(&reader->in);
	if (byte == '\r')
		cursor_skip(&reader->in, "\n");
	if (byte != '\r' && byte != '\n')
		return byte;
	reader->line++;
	return '\n';
}

static bool at_line_end(const struct reader *reader)
{
	int byte = cursor_peek(&reader->in);
	return byte == CURSOR_END || byte == '\n' || byte == '\r';
}

/* Moves past blanks and a comment, and says whether the line ends there. */
static bool finish_line(struct reader *reader)
{
	cursor_skip_blanks(&reader->in);
	if (cursor_peek(&reader->in) == '#')
		while (!at_line_end(reader))
			next(reader);
	if (!at_line_end(reader))
		return false;
	next(reader);
	return true;
}

static const char *read_quoted(struct reader *reader, struct text *setting)
{
	int quote = next(reader);
	for (int byte; (byte = next(reader)) != quote;) {
		if (byte == CURSOR_END)
			return "a quote is never closed";
		int following = cursor_peek(&reader->in);
		if (quote == '"' && byte == '\\' && following > 0 && strchr("n\"\\$", following))
			byte = next(reader) == 'n' ? '\n' : following;
		text_add(setting, &(char){ (char)byte }, 1);
	}
	return finish_line(reader) ? NULL : "text follows the closing quote";
}

/* A bare value runs to the end of the line, or to a "#" that follows a blank. */
static void read_bare(struct reader *reader, bool after_blank, struct text *setting)
{
	const char *start = (const char *)reader->in.at;
	size_t size = 0, kept = 0;
	while (!at_line_end(reader) && !(after_blank && cursor_peek(&reader->in) == '#')) {
		after_blank = isblank(next(reader));
		size++;
		kept = after_blank ? kept : size;
	}
	text_add(setting, start, kept);
	finish_line(reader);
}

/* Returns what is wrong with the assignment, or NULL. */
static const char *read_assignment(struct reader *reader, struct text *setting)
{
	struct cursor *in = &reader->in;
	if (cursor_skip(in, "export ") || cursor_skip(in, "export\t"))
		cursor_skip_blanks(in);

	const char *name = (const char *)in->at;
	size_t size = 0;
	for (; !at_line_end(reader) && !strchr("= \t", cursor_peek(in)); size++)
		next(reader);
	cursor_skip_blanks(in);
	if (!cursor_skip(in, "="))
		return "expected NAME=VALUE (to pass in a variable of yours, use --env NAME)";
	if (!env_name_is_valid(name, size))
		return "what stands before '=' is not a variable name";

	text_add(setting, name, size);
	text_put(setting, "=");
	bool after_blank = isblank(cursor_peek(in));
	cursor_skip_blanks(in);
	if (cursor_peek(in) == '"' || cursor_peek(in) == '\'')
		return read_quoted(reader, setting);
	read_bare(reader, after_blank, setting);
	return NULL;
}

int envfile_parse(struct pool *pool, const char *bytes, size_t size, struct strings *settings,
		  struct error *err)
{
	if (size > ENVFILE_BYTES_MAX)
		return refuse(err, "it is larger than %d KiB", (int)(ENVFILE_BYTES_MAX / KIB));
	if (memchr(bytes, '\0', size))
		return refuse(err, "it holds NUL bytes; if it is UTF-16, save it as UTF-8");

	struct reader reader = { .in = cursor_over(bytes, size), .line = 1 };
	cursor_skip(&reader.in, "\xef\xbb\xbf");
	while (reader.in.left > 0) {
		if (finish_line(&reader))
			continue;
		unsigned line = reader.line;
		AUTO_TEXT struct text setting = { 0 };
		const char *problem = read_assignment(&reader, &setting);
		if (problem)
			return refuse(err, "line %u: %s", line, problem);
		strings_add(pool, settings, pool_text(pool, &setting));
	}
	return pool_check(pool, err);
}
