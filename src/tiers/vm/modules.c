#include "tiers/vm/modules.h"

#include <fnmatch.h>

static char *plain(struct pool *pool, const char *name, size_t size)
{
	char *copy = (char *)pool_copy(pool, name, size);
	for (char *at = copy; (at = strchr(at, '-'));)
		*at = '_';
	return copy;
}

static const char *next_line(const char *line)
{
	const char *end = strchr(line, '\n');
	return end ? end + 1 : NULL;
}

static bool is_file_of(const char *file, size_t size, const char *name)
{
	const char *slash = memrchr(file, '/', size), *at = slash ? slash + 1 : file;
	for (; *name && at < file + size; name++, at++)
		if (*at != *name && !(strchr("-_", *at) && strchr("-_", *name)))
			return false;
	return !*name && after_prefix(at, ".ko");
}

bool modules_find(struct pool *pool, const char *list, const char *name, struct strings *files)
{
	const char *line = list;
	while (line && !is_file_of(line, strcspn(line, ":\n"), name))
		line = next_line(line);
	struct strings words = { 0 };
	for (const char *at = line; at && *at && *at != '\n'; at += strspn(at, ": ")) {
		size_t size = strcspn(at, ": \n");
		strings_add(pool, &words, pool_copy(pool, at, size));
		at += size;
	}
	while (words.count > 0)
		strings_add_new(pool, files, words.items[--words.count]);
	return line != NULL;
}

void modules_find_aliases(struct pool *pool, const char *list, const char *name,
			  struct strings *names)
{
	const char *wanted = plain(pool, name, strlen(name));
	for (const char *line = list; line; line = next_line(line)) {
		const char *pattern = after_prefix(line, "alias ");
		size_t size = pattern ? strcspn(pattern, " \n") : 0;
		if (size > 0 && pattern[size] == ' ' && pattern[0] == name[0] &&
		    fnmatch(plain(pool, pattern, size), wanted, 0) == 0)
			strings_add_new(pool, names,
					pool_copy(pool, pattern + size + 1,
						  strcspn(pattern + size + 1, "\n")));
	}
}
