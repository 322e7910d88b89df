#include "supervisor/complaints.h"

#include <errno.h>
#include <stdlib.h>

#define PATH_DELIMITERS " \t\n'\"=:,;()[]<>"

static const struct {
	const char *words;
	int error;
	bool path_follows; /* to the end of the line */
} ERRORS[] = {
	{ "permission denied", EACCES },     { "no such file", ENOENT },
	{ "read-only file system", EROFS },  { "device or resource busy", EBUSY },
	{ "resource busy", EBUSY },          { "not a directory", ENOENT },
	{ "directory nonexistent", ENOENT }, { "can't cd to ", ENOENT, true },
};

static const char *const WRITES[] = { "create ", "touch ", "move ", "write ", "for writing" };
static const char *const LOOPBACKS[] = { "localhost", "127.0.0.1", "::1" };

void output_tail_add(struct output_tail *tail, const char *bytes, size_t size)
{
	size_t added = min_u64(size, sizeof(tail->bytes));
	size_t kept = min_u64(tail->size, sizeof(tail->bytes) - added);
	memmove(tail->bytes, tail->bytes + tail->size - kept, kept);
	memcpy(tail->bytes + kept, bytes + size - added, added);
	tail->size = kept + added;
}

const char *output_tail_text(struct pool *pool, const struct output_tail *tail)
{
	AUTO_TEXT struct text plain = { 0 };
	for (const char *at = tail->bytes, *end = at + tail->size; at < end; at++) {
		size_t left = (size_t)(end - at);
		if (left >= 2 && memcmp(at, "\033[", 2) == 0) {
			for (at += 2; at < end && *at < '@';)
				at++;
			at -= at == end;
		} else if (left >= 3 && (memcmp(at, "‘", 3) == 0 || memcmp(at, "’", 3) == 0)) {
			text_put(&plain, "'");
			at += 2;
		} else if (*at == '\n' || (unsigned char)*at >= ' ') {
			text_add(&plain, *at == '"' || *at == '`' ? "'" : at, 1);
		}
	}
	return pool_text(pool, &plain);
}

/* Programs write "ERROR: 'PATH'", "'PATH': ERROR" or "PATH: ERROR". Of two paths, it is the last.
 */
static const char *find_path(struct pool *pool, const char *line, const char *error)
{
	const char *end = strrchr(error, '\'');
	if (!end && error - line > 2 && memcmp(error - 2, ": ", 2) == 0)
		end = error - 2 - (error[-3] == '\'');
	if (!end)
		return "";
	const char *mark = memrchr(line, *end == '\'' ? '\'' : ' ', (size_t)(end - line));
	const char *start = mark ? mark + 1 : line;
	return pool_copy(pool, start, (size_t)(end - start));
}

static bool tells_of_write(const char *line)
{
	for (size_t i = 0; i < COUNT_OF(WRITES); i++)
		if (strcasestr(line, WRITES[i]))
			return true;
	return false;
}

size_t complaints_find(struct pool *pool, const char *output,
		       struct complaint found[COMPLAINTS_MAX])
{
	size_t count = 0;
	char *text = (char *)pool_string(pool, output);
	for (char *line = NULL; line != text && count < COMPLAINTS_MAX;) {
		char *newline = strrchr(text, '\n');
		line = newline ? newline + 1 : text;
		for (size_t i = 0; i < COUNT_OF(ERRORS); i++) {
			const char *error = strcasestr(line, ERRORS[i].words);
			if (!error)
				continue;
			const char *path = ERRORS[i].path_follows ? error + strlen(ERRORS[i].words)
								  : find_path(pool, line, error);
			if (path[0]) {
				found[count++] = (struct complaint){ path, ERRORS[i].error,
								     tells_of_write(line) };
				break;
			}
		}
		if (newline)
			*newline = '\0';
	}
	return count;
}

struct strings complaints_find_paths(struct pool *pool, const char *text)
{
	struct strings paths = { 0 };
	char *rest = (char *)pool_copy(pool, text, strnlen(text, COMPLAINTS_TAIL_BYTES));
	for (const char *word; !pool->failed && (word = strsep(&rest, PATH_DELIMITERS));)
		if (strchr(word, '/'))
			strings_add(pool, &paths, word);
	size_t skipped = excess(paths.count, COMPLAINTS_MAX);
	return skipped ? (struct strings){ paths.items + skipped, COMPLAINTS_MAX } : paths;
}

bool complaints_name_port(const char *text, uint16_t port)
{
	for (size_t i = 0; i < COUNT_OF(LOOPBACKS); i++)
		for (const char *at = text; (at = strstr(at, LOOPBACKS[i]));) {
			at += strlen(LOOPBACKS[i]);
			size_t gap = strspn(at, " :'\",)]=port");
			if (gap > 0 && strtoul(at + gap, NULL, 10) == port)
				return true;
		}
	return false;
}
