#include "store/lowers.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/path.h"
#include "base/random.h"
#include "base/tree.h"
#include "store/layer.h"

int lowers_hold(const char *path)
{
	return tree_hold(path);
}

/* Facts that can't be read might. */
static bool names_lower(int folder_fd, const char *layer, const char *lower)
{
	AUTO_CLOSE int fd = open_exact(folder_fd, layer, O_PATH | O_DIRECTORY);
	json_t *metadata =
		fd < 0 ? json_object() : records_load(fd, LAYER_METADATA, &(struct error){ 0 });
	bool is_named = !metadata;
	const char *key;
	json_t *value;
	json_object_foreach (metadata, key, value)
		is_named |= after_prefix(key, LOWERS_KEY) && same(json_string_value(value), lower);
	json_decref(metadata);
	return is_named;
}

/* A sandbox keeps its lowers for life, so its snapshots have no others. */
static bool is_named(struct pool *pool, const char *store, const char *lower)
{
	struct strings names = { 0 };
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, path_join(pool, store, LAYER_SANDBOXES), O_PATH);
	if (fd < 0 || tree_list(pool, fd, &names) < 0)
		return fd != -ENOENT;
	for (size_t i = 0; i < names.count; i++)
		if (names_lower(fd, path_join(pool, names.items[i], LAYER_DATA), lower) ||
		    names_lower(fd, path_join(pool, names.items[i], LAYER_DATA ".new"), lower))
			return true;
	return false;
}

static bool seize(const char *store, const char *path, int fd)
{
	AUTO_POOL struct pool pool = { 0 };
	return flock(fd, LOCK_EX | LOCK_NB) == 0 &&
	       !is_named(&pool, store, path_below(path, store) ?: "");
}

bool lowers_are_spare(const char *store, const char *path)
{
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
	return fd >= 0 && seize(store, path, fd);
}

int lowers_remove(const char *store, const char *path, const struct ids *ids, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fd == -ENOENT ? 1 : fail(err, fd, "open %s", path);
	if (!seize(store, path, fd))
		return 0;
	const char *doomed = pool_printf(&pool, "%s/.removed-%s", path_parent(&pool, path),
					 random_hex(&pool, 8));
	if (rename(path, doomed) < 0)
		return fail(err, -errno, "remove %s", path);
	return ids_remove_tree(ids, AT_FDCWD, doomed, err) ?: 1;
}
