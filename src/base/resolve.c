#include "base/resolve.h"

#include <limits.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"

/* Notes the link at out->path, and puts its target in front of *rest. */
static int follow(struct pool *pool, struct resolved *out, const char **rest)
{
	if (out->links.count >= RESOLVE_LINKS_MAX)
		return -ELOOP;

	char buffer[PATH_MAX];
	ssize_t size = readlink(out->path, buffer, sizeof(buffer));
	if (size <= 0)
		return size < 0 ? -errno : -ENOENT;

	const char *target = pool_copy(pool, buffer, (size_t)size);
	strings_add(pool, &out->links, out->path);
	strings_add(pool, &out->targets, target);
	out->path = target[0] == '/' ? "/" : path_parent(pool, out->path);
	*rest = pool_printf(pool, "%s/%s", target, *rest);
	return pool->failed ? -ENOMEM : 0;
}

static int walk(struct pool *pool, struct resolved *out, const char **rest)
{
	while (*(*rest += strspn(*rest, "/"))) {
		size_t size = strcspn(*rest, "/");
		const char *part = pool_copy(pool, *rest, size);
		*rest += size;
		if (same(part, "."))
			continue;

		out->path = same(part, "..") ? path_parent(pool, out->path)
					     : path_join(pool, out->path, part);
		if (lstat(out->path, &out->st) < 0)
			return -errno;
		int status = S_ISLNK(out->st.st_mode) ? follow(pool, out, rest) : 0;
		if (status < 0)
			return status;
	}
	return lstat(out->path, &out->st) < 0 ? -errno : 0;
}

int resolve_path(struct pool *pool, const char *path, struct resolved *out)
{
	*out = (struct resolved){ .path = path };
	if (path_is_clean(path)) {
		/* Most paths hold no link, and the kernel can say so in one call. */
		int status = stat_exact(AT_FDCWD, path, &out->st);
		if (status == -ENOENT || (status == 0 && !S_ISLNK(out->st.st_mode)))
			return status;
	}

	out->path = "/";
	int status = walk(pool, out, &path);
	if (status < 0)
		out->path = path_clean(pool, pool_printf(pool, "%s/%s", out->path, path));
	return status;
}

const char *resolved_link_in(const struct resolved *resolved, const struct strings *folders)
{
	for (size_t i = 0; i < resolved->links.count; i++)
		if (path_holder(resolved->links.items[i], folders))
			return resolved->links.items[i];
	return NULL;
}
