#include "base/path.h"

const char *path_join(struct pool *pool, const char *folder, const char *name)
{
	if (name[0] == '/' || name[0] == '\0')
		return pool_string(pool, name[0] ? name : folder);

	char *joined = pool_alloc(pool, strlen(folder) + strlen(name) + 2);
	if (!joined)
		return "";
	char *end = stpcpy(joined, folder);
	if (!ends_with(folder, "/"))
		*end++ = '/';
	stpcpy(end, name);
	return joined;
}

/* 1 for ".", 2 for "..", else 0. */
static size_t dots(const char *part, size_t size)
{
	return size <= 2 && strspn(part, ".") >= size ? size : 0;
}

const char *path_clean(struct pool *pool, const char *path)
{
	char *clean = pool_alloc(pool, strlen(path) + 2);
	if (!clean)
		return "";

	size_t used = 0;
	for (size_t size; *(path += strspn(path, "/")); path += size) {
		size = strcspn(path, "/");
		if (dots(path, size) == 2) {
			while (used > 0 && clean[--used] != '/')
				continue;
		} else if (dots(path, size) == 0) {
			clean[used++] = '/';
			memcpy(clean + used, path, size);
			used += size;
		}
	}
	if (used == 0)
		clean[used++] = '/';
	clean[used] = '\0';
	return clean;
}

bool path_is_clean(const char *path)
{
	if (path[0] != '/')
		return false;
	if (path[1] == '\0')
		return true;
	for (size_t size; *path; path += size) {
		size = strcspn(++path, "/");
		if (size == 0 || dots(path, size) > 0)
			return false;
	}
	return true;
}

const char *path_below(const char *path, const char *folder)
{
	const char *rest = folder[0] ? after_prefix(path, folder) : NULL;
	if (!rest || rest[0] == '\0' || folder[1] == '\0')
		return rest;
	return rest[0] == '/' ? rest + 1 : NULL;
}

const char *path_holder(const char *path, const struct strings *folders)
{
	for (size_t i = 0; i < folders->count; i++)
		if (path_within(path, folders->items[i]))
			return folders->items[i];
	return NULL;
}

const char *path_parent(struct pool *pool, const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash && slash != path ? pool_copy(pool, path, (size_t)(slash - path)) : "/";
}

const char *path_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

static int rank(char byte)
{
	if (byte == '\0')
		return 0;
	return byte == '/' ? 1 : (unsigned char)byte + 1;
}

int path_compare(const char *a, const char *b)
{
	while (*a && *a == *b) {
		a++;
		b++;
	}
	return rank(*a) - rank(*b);
}
