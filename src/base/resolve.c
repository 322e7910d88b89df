#include "base/resolve.h"

#include <limits.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"

/* Notes the link at out->path, and puts its target in front of *rest. */
static int follow(struct pool *pool, struct resolved *out, const char **rest)
{
	/* Links in /proc lead somewhere else for each process that follows them. */
	if (out->links.count >= RESOLVE_LINKS_MAX || path_within(out->path, "/proc"))
		return -ELOOP;

	char buffer[PATH_MAX];
	ssize_t size = readlink(out->path, buffer, sizeof(buffer));
	if (size <= 0)
		return size < 0 ? -errno : -ENOENT;

	const char *target = pool_copy(pool, buffer, (size_t)size);
	strings_add(pool, &out->links, out->path);
	strings_add(pool, &out->targets, target);
	out->path = target[0] == '/' ? "/" : path_parent(pool, out->path);
	*rest = pool_printf(pool, "%s%s", target, *rest);
	return pool->failed ? -ENOMEM : 0;
}

/* Most paths hold no link before their last part, and the kernel can say so in one call. */
static bool leap(struct pool *pool, struct resolved *out, const char **rest, int *status)
{
	const char *whole = path_join(pool, out->path, *rest);
	if (!strchr(*rest, '/') || !path_is_clean(whole))
		return false;
	*status = stat_exact(AT_FDCWD, whole, &out->st);
	if (*status < 0 && *status != -ENOENT)
		return false;
	out->path = whole;
	*rest = "";
	return true;
}

/* The way so far has no link, so "../" needs no look at the disk. */
static void climb(struct pool *pool, struct resolved *out, const char **rest)
{
	while (after_prefix(*rest, "../") && (*rest)[strlen("../")] &&
	       (*rest)[strlen("../")] != '/') {
		out->path = path_parent(pool, out->path);
		*rest += strlen("../");
	}
}

static int step(struct pool *pool, struct resolved *out, const char **rest)
{
	size_t size = strcspn(*rest, "/");
	const char *part = pool_copy(pool, *rest, size);
	*rest += size;
	if (!same(part, "."))
		out->path = same(part, "..") ? path_parent(pool, out->path)
					     : path_join(pool, out->path, part);
	return lstat(out->path, &out->st) < 0 ? -errno : 0;
}

int resolve_from(struct pool *pool, const char *folder, const char *path, struct resolved *out)
{
	*out = (struct resolved){ .path = path[0] == '/' ? "/" : folder };
	int status = 0;
	bool has_status = false;
	while (status == 0 && *(path += strspn(path, "/"))) {
		climb(pool, out, &path);
		if (!leap(pool, out, &path, &status))
			status = step(pool, out, &path);
		has_status = status == 0 && !S_ISLNK(out->st.st_mode);
		if (status == 0 && !has_status)
			status = follow(pool, out, &path);
	}
	if (status == 0 && !has_status && lstat(out->path, &out->st) < 0)
		status = -errno;
	if (status < 0 && path[0])
		out->path = path_clean(pool, pool_printf(pool, "%s/%s", out->path, path));
	return pool_note(pool, status, out->path);
}

bool resolve_finds(struct pool *pool, const char *path, struct stat *st)
{
	return pool_note(pool, lstat(path, st) < 0 ? -errno : 0, path) == 0;
}

int resolve_path(struct pool *pool, const char *path, struct resolved *out)
{
	return resolve_from(pool, "/", path, out);
}

const char *resolved_link_in(const struct resolved *resolved, const struct strings *folders)
{
	for (size_t i = 0; i < resolved->links.count; i++)
		if (path_holder(resolved->links.items[i], folders))
			return resolved->links.items[i];
	return NULL;
}
