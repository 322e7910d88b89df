#include "rootfs/image/image_store.h"

#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/path.h"
#include "base/random.h"
#include "base/tree.h"
#include "store/lowers.h"

static const char *const PARTS[] = { IMAGES_LAYERS, IMAGES_NAMES, IMAGES_DRAFTS };

int image_store_open(struct image_store *image_store, const char *store, const struct ids *ids,
		     bool creates, struct error *err)
{
	*image_store = (struct image_store){ .store = store, .ids = *ids, .fd = -1 };
	image_store->path = images_folder(&image_store->pool, store, ids);
	int status = pool_check(&image_store->pool, err);
	for (size_t i = 0; creates && status == 0 && i < COUNT_OF(PARTS); i++)
		status =
			make_own_folder(path_join(&image_store->pool, image_store->path, PARTS[i]));
	image_store->fd = status ?: open_exact(AT_FDCWD, image_store->path, O_RDONLY | O_DIRECTORY);
	return image_store->fd < 0 ? fail(err, image_store->fd, "use %s", image_store->path) : 0;
}

void image_store_close(struct image_store *image_store)
{
	close_fd(&image_store->fd);
	pool_free(&image_store->pool);
}

static int list_paths(struct image_store *image_store, const char *part, struct strings *paths,
		      struct error *err)
{
	AUTO_CLOSE int fd = open_exact(image_store->fd, part, O_PATH | O_DIRECTORY);
	int status = fd < 0 ? fd : tree_list(&image_store->pool, fd, paths);
	for (size_t i = 0; i < paths->count; i++)
		paths->items[i] = path_join(&image_store->pool, part, paths->items[i]);
	return status < 0 && status != -ENOENT
		       ? fail(err, status, "list %s/%s", image_store->path, part)
		       : pool_check(&image_store->pool, err);
}

int image_store_list(struct image_store *image_store, struct strings *records, struct error *err)
{
	return list_paths(image_store, IMAGES_NAMES, records, err);
}

int image_store_begin(struct image_store *image_store, struct error *err)
{
	struct pool *pool = &image_store->pool;
	image_store_tidy(image_store, err);
	if (flock(image_store->fd, LOCK_SH) < 0)
		return fail(err, -errno, "lock %s", image_store->path);
	const char *draft = path_join(pool, IMAGES_DRAFTS, random_hex(pool, 8));
	if (pool_check(pool, err) < 0)
		return err->code;
	image_store->draft = draft;
	return mkdirat(image_store->fd, draft, 0700) < 0 ||
			       mkdirat(image_store->fd, path_join(pool, draft, IMAGES_LAYERS),
				       0700) < 0
		       ? fail(err, -errno, "make a folder in %s", image_store->path)
		       : 0;
}

/* Only its owner can move a folder. A layer that another pull brought meanwhile is as good. */
static int move_layers(void *context, struct error *err)
{
	struct image_store *image_store = context;
	struct strings paths = { 0 };
	if (list_paths(image_store,
		       path_join(&image_store->pool, image_store->draft, IMAGES_LAYERS), &paths,
		       err) < 0)
		return err->code;
	for (size_t i = 0; i < paths.count; i++)
		if (renameat2(image_store->fd, paths.items[i], image_store->fd,
			      paths.items[i] + strlen(image_store->draft) + 1,
			      RENAME_NOREPLACE) < 0 &&
		    errno != EEXIST)
			return fail(err, -errno, "move a layer into %s", image_store->path);
	return 0;
}

static int sync_part(const struct image_store *image_store, const char *part)
{
	AUTO_CLOSE int fd = open_exact(image_store->fd, part, O_RDONLY | O_DIRECTORY);
	return fd < 0 ? fd : fsync(fd) < 0 ? -errno : 0;
}

int image_store_commit(struct image_store *image_store, struct image_record *record,
		       struct error *err)
{
	const char *draft = path_join(&image_store->pool, image_store->draft, IMAGE_STORE_RECORD);
	if (images_load(&image_store->pool, image_store->fd, draft, record, err) < 0 ||
	    ids_run(&image_store->ids, move_layers, image_store, err) < 0)
		return err->code;
	int status = sync_part(image_store, IMAGES_LAYERS);
	if (status == 0 && renameat(image_store->fd, draft, image_store->fd,
				    images_record_path(&image_store->pool, record->name)) < 0)
		status = -errno;
	status = status ?: sync_part(image_store, IMAGES_NAMES);
	return status < 0 ? fail(err, status, "record the image in %s", image_store->path) : 0;
}

/* Fails on a record that can't be read, since that might name any layer. */
static int find_named(struct image_store *image_store, json_t *named, struct error *err)
{
	struct strings paths = { 0 };
	if (image_store_list(image_store, &paths, err) < 0)
		return err->code;
	for (size_t i = 0; i < paths.count; i++) {
		struct image_record record = { 0 };
		int status = images_load(&image_store->pool, image_store->fd, paths.items[i],
					 &record, err);
		if (status < 0 && status != -ENOENT)
			return error_prefix(err, "no layer is freed while %s has this problem",
					    image_store->path);
		for (size_t j = 0; j < record.layers.count; j++)
			records_set(&image_store->pool, named, record.layers.items[j], "");
	}
	return pool_check(&image_store->pool, err);
}

static int sweep_layers(struct image_store *image_store, struct error *err)
{
	struct strings paths = { 0 };
	json_t *named = json_object();
	int kept = 0, status = find_named(image_store, named, err)
				       ?: list_paths(image_store, IMAGES_LAYERS, &paths, err);
	for (size_t i = 0; status >= 0 && i < paths.count; i++) {
		if (records_get(named, path_name(paths.items[i])))
			continue;
		status = lowers_remove(
			image_store->store,
			path_join(&image_store->pool, image_store->path, paths.items[i]),
			&image_store->ids, err);
		kept += status == 0;
	}
	json_decref(named);
	return status < 0 ? status : kept;
}

int image_store_tidy(struct image_store *image_store, struct error *err)
{
	int status = image_store->draft ? ids_remove_tree(&image_store->ids, image_store->fd,
							  image_store->draft, err)
					: 0;
	image_store->draft = NULL;
	flock(image_store->fd, LOCK_UN);
	if (flock(image_store->fd, LOCK_EX | LOCK_NB) < 0)
		return status;
	struct strings drafts = { 0 };
	status = list_paths(image_store, IMAGES_DRAFTS, &drafts, err);
	for (size_t i = 0; status == 0 && i < drafts.count; i++)
		status = ids_remove_tree(&image_store->ids, image_store->fd, drafts.items[i], err);
	status = status ?: sweep_layers(image_store, err);
	flock(image_store->fd, LOCK_UN);
	return status;
}
