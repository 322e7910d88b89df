#include "store/sealed.h"

#include "base/dir.h"
#include "base/path.h"
#include "base/tree.h"

#define HOLD_TRIES_MAX 4

bool sealed_is_id(const char *id)
{
	size_t size = strspn(id, "0123456789abcdef");
	return size == (size_t)2 * SEALED_ID_BYTES && !id[size];
}

void sealed_release(struct sealed *sealed)
{
	while (sealed->count > 0)
		close_fd(&sealed->fds[--sealed->count]);
	sealed->workspace_count = 0;
}

static int hold_beneath(struct sealed *sealed, struct pool *pool, const char *store,
			const json_t *facts, bool has_workspace, struct error *err)
{
	const char *id = records_get(facts, SEALED_KEY);
	if (!id)
		return pool_check(pool, err);
	if (!sealed_is_id(id) || sealed->count == SEALED_MAX)
		return refuse(err, "its list of sealed layers is damaged");
	const char *path = pool_printf(pool, "%s/" SEALED_FOLDER "/%s" SEALED_FLAT, store, id);
	int fd = tree_hold(path);
	if (fd == -ENOENT)
		fd = tree_hold(path = pool_printf(pool, "%s/" SEALED_FOLDER "/%s", store, id));
	if (fd < 0)
		return pool_check(pool, err) ?: fail(err, fd, "open its sealed layer %s", path);

	has_workspace &= !records_get(facts, SEALED_WHOLE_KEY);
	sealed->workspace_count += has_workspace;
	sealed->paths[sealed->count] = path;
	sealed->fds[sealed->count++] = fd;
	json_auto_t *own = records_load(fd, SEALED_FACTS, err);
	if (own && json_object_size(own) == 0)
		refuse(err, "it has no facts");
	return json_object_size(own) > 0
		       ? hold_beneath(sealed, pool, store, own, has_workspace, err)
		       : error_prefix(err, "its sealed layer %s", path);
}

/* A flat layer may take the place of some while we follow the chain. */
int sealed_hold(struct sealed *sealed, struct pool *pool, const char *store, const json_t *facts,
		struct error *err)
{
	int status = -ENOENT;
	for (int i = 0; status == -ENOENT && i < HOLD_TRIES_MAX; i++) {
		sealed_release(sealed);
		status = hold_beneath(sealed, pool, store, facts, true, err);
	}
	if (status < 0)
		sealed_release(sealed);
	return status;
}

bool sealed_is_of_workspace(const char *part)
{
	return same(part, "0") || same(part, "1") || same(part, "bases");
}

const char *const *sealed_lowers(struct pool *pool, const struct sealed *sealed, const char *part)
{
	struct strings lowers = { 0 };
	size_t count = sealed_is_of_workspace(part) ? sealed->workspace_count : sealed->count;
	for (size_t i = 0; i < count; i++) {
		AUTO_DIR struct dir dir;
		dir_open(&dir, sealed->fds[i], part);

		/* One that we can't look into is left for the mount to judge. */
		if (dir_next(&dir) || (dir.error < 0 && dir.error != -ENOENT))
			strings_add(pool, &lowers, path_join(pool, sealed->paths[i], part));
	}
	return lowers.items;
}
