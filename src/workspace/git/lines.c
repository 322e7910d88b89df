#include "workspace/git/lines.h"

#include <fnmatch.h>

#define HEX "0123456789abcdef"
#define SHA1_DIGITS 40
#define SHA256_DIGITS 64
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const char *next_line(const char *line)
{
	line = strchrnul(line, '\n');
	return line + (line[0] == '\n');
}

static bool is_hash(const char *text, size_t size)
{
	return strspn(text, HEX) == size && (size == SHA1_DIGITS || size == SHA256_DIGITS);
}

const char *gitlines_ref(struct pool *pool, const char *text)
{
	size_t size = text ? strcspn(text, "\n") : 0;
	return size > 0 && (after_prefix(text, "ref: refs/") || is_hash(text, size))
		       ? pool_copy(pool, text, size)
		       : NULL;
}

/* What follows the first space of a line, which holds until `name` is used again; or NULL. */
static const char *packed_name(const char *line, struct text *name)
{
	line += strcspn(line, " \n");
	if (line[0] != ' ')
		return NULL;
	name->size = 0;
	text_add(name, line + 1, strcspn(line + 1, "\n"));
	return name->failed ? NULL : text_string(name);
}

json_t *gitlines_packed(struct pool *pool, const char *text)
{
	AUTO_TEXT struct text room = { 0 };
	json_t *packed = json_object();
	for (const char *line = text ?: ""; line[0]; line = next_line(line)) {
		const char *name = packed_name(line, &room);
		size_t digits = strcspn(line, " \n");
		char hash[SHA256_DIGITS + 1] = "";
		if (name && after_prefix(name, "refs/") && is_hash(line, digits))
			records_set(pool, packed, name, memcpy(hash, line, digits));
	}
	pool->failed |= room.failed;
	return packed;
}

/* A line that starts with "^" belongs to the tag above it. */
bool gitlines_packed_without(const char *text, const json_t *names, struct text *out)
{
	AUTO_TEXT struct text room = { 0 };
	bool goes = false, any_went = false;
	for (const char *line = text ?: ""; line[0]; line = next_line(line)) {
		const char *name = packed_name(line, &room);
		if (line[0] != '^')
			goes = name && records_get(names, name);
		any_went |= goes;
		if (!goes)
			text_add(out, line, (size_t)(next_line(line) - line));
	}
	out->failed |= room.failed;
	return any_went;
}

bool gitlines_is_ref_or_log(const char *text)
{
	for (size_t digits; text && (digits = strspn(text, HEX)) >= SHA1_DIGITS;
	     text = next_line(text))
		if (text[digits] != '\n' &&
		    !(text[digits] == ' ' && strspn(text + digits + 1, HEX) >= SHA1_DIGITS))
			return false;
	return text && !text[0];
}

bool gitlines_todo_runs_commands(const char *text)
{
	for (const char *line = text; line[0]; line = next_line(line)) {
		line += strspn(line, " \t\r\n");
		if (line[0] == 'x' || after_prefix(line, "exec"))
			return true;
	}
	return false;
}

/* Without the line's end, and the spaces before that which have no backslash. */
static size_t pattern_size(const char *pattern)
{
	size_t end = strcspn(pattern, "\n"), size = 0;
	end -= end > 0 && pattern[end - 1] == '\r';
	for (size_t at = 0; at < end; at++) {
		bool is_escape = pattern[at] == '\\' && at + 1 < end;
		at += is_escape;
		if (is_escape || pattern[at] != ' ')
			size = at + 1;
	}
	return size;
}

/* The parts of a path or a pattern, each with a NUL after it. */
struct parts {
	const char *at, *end;
};

static struct parts split(const char *bytes, size_t size, struct text *room)
{
	room->size = 0;
	text_add(room, bytes, size);
	if (room->failed)
		return (struct parts){ 0 };
	for (char *rest = room->data; strsep(&rest, "/");)
		continue;
	return (struct parts){ room->data, room->data + size + 1 };
}

static const char *next_part(const char *part)
{
	return part + strlen(part) + 1;
}

/* "**" stands for any number of parts, and at the end for one or more. */
static bool matches(struct parts pattern, struct parts path)
{
	const char *after_stars = NULL, *tried = NULL;
	while (path.at != path.end) {
		const char *part = pattern.at == pattern.end ? NULL : pattern.at;
		if (part && after_prefix(part, "**") && !part[strspn(part, "*")]) {
			pattern.at = after_stars = next_part(part);
			tried = path.at;
			if (pattern.at == pattern.end)
				return true;
		} else if (part && fnmatch(part, path.at, 0) == 0) {
			pattern.at = next_part(part);
			path.at = next_part(path.at);
		} else if (tried) {
			pattern.at = after_stars;
			path.at = tried = next_part(tried);
		} else {
			return false;
		}
	}
	return pattern.at == pattern.end;
}

bool gitlines_matches(const char *pattern, const char *path)
{
	AUTO_TEXT struct text pattern_room = { 0 }, path_room = { 0 };
	return matches(split(pattern, strlen(pattern), &pattern_room),
		       split(path, strlen(path), &path_room)) &&
	       !path_room.failed;
}

enum gitlines_verdict gitlines_ignore(const char *text, const char *path, bool is_folder)
{
	AUTO_TEXT struct text path_room = { 0 }, room = { 0 };
	struct parts whole = split(path, strlen(path), &path_room), name = whole;
	while (name.at && next_part(name.at) != name.end)
		name.at = next_part(name.at);

	enum gitlines_verdict verdict = GITLINES_SILENT;
	for (const char *line = after_prefix(text, BYTE_ORDER_MARK) ?: text; line[0];
	     line = next_line(line)) {
		const char *pattern = line + (line[0] == '!');
		size_t size = pattern_size(pattern);
		bool wants_folder = size > 0 && pattern[size - 1] == '/';
		size -= wants_folder;
		if (line[0] == '#' || size == 0 || (wants_folder && !is_folder))
			continue;
		bool has_slash_first = pattern[0] == '/';
		if (matches(split(pattern + has_slash_first, size - has_slash_first, &room),
			    memchr(pattern, '/', size) ? whole : name))
			verdict = line[0] == '!' ? GITLINES_KEPT : GITLINES_IGNORED;
	}
	return room.failed || path_room.failed ? GITLINES_KEPT : verdict;
}

bool gitlines_strip_labels(const char *text, size_t size, struct text *out)
{
	const size_t marker_size = strlen("<<<<<<<");
	bool has_markers = false;
	for (const char *end = text + size, *next; text < end; text = next) {
		next = memchr(text, '\n', (size_t)(end - text));
		next = next ? next + 1 : end;
		size_t line_size = (size_t)(next - text);
		bool is_marker = line_size > marker_size &&
				 (memcmp(text, "<<<<<<< ", marker_size + 1) == 0 ||
				  memcmp(text, "||||||| ", marker_size + 1) == 0 ||
				  memcmp(text, ">>>>>>> ", marker_size + 1) == 0);
		text_add(out, text, is_marker ? marker_size : line_size);
		has_markers |= is_marker;
	}
	return has_markers;
}
