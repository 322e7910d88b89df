#include "rootfs/image/image_store.h"

#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/path.h"
#include "base/random.h"
#include "base/tree.h"
#include "store/lowers.h"

static const char *const PARTS[] = { IMAGES_LAYERS, IMAGES_NAMES, IMAGES_DRAFTS };

int image_store_open(struct image_store *images, const char *store, const struct ids *ids,
		     bool creates, struct error *err)
{
	*images = (struct image_store){ .store = store, .ids = *ids, .fd = -1 };
	images->path = images_folder(&images->pool, store, ids);
	int status = pool_check(&images->pool, err);
	for (size_t i = 0; creates && status == 0 && i < COUNT_OF(PARTS); i++)
		status = make_own_folder(path_join(&images->pool, images->path, PARTS[i]));
	images->fd = status ?: open_exact(AT_FDCWD, images->path, O_RDONLY | O_DIRECTORY);
	return images->fd < 0 ? fail(err, images->fd, "use %s", images->path) : 0;
}

void image_store_close(struct image_store *images)
{
	close_fd(&images->fd);
	pool_free(&images->pool);
}

static int list_paths(struct image_store *images, const char *part, struct strings *paths,
		      struct error *err)
{
	AUTO_CLOSE int fd = open_exact(images->fd, part, O_PATH | O_DIRECTORY);
	int status = fd < 0 ? fd : tree_list(&images->pool, fd, paths);
	for (size_t i = 0; i < paths->count; i++)
		paths->items[i] = path_join(&images->pool, part, paths->items[i]);
	if (status < 0 && status != -ENOENT)
		return fail(err, status, "list %s/%s", images->path, part);
	return pool_check(&images->pool, err);
}

int image_store_list(struct image_store *images, struct strings *records, struct error *err)
{
	return list_paths(images, IMAGES_NAMES, records, err);
}

int image_store_begin(struct image_store *images, struct error *err)
{
	struct pool *pool = &images->pool;
	image_store_tidy(images, err);
	if (flock(images->fd, LOCK_SH) < 0)
		return fail(err, -errno, "lock %s", images->path);
	const char *draft = path_join(pool, IMAGES_DRAFTS, random_hex(pool, 8));
	if (pool_check(pool, err) < 0)
		return err->code;
	images->draft = draft;
	if (mkdirat(images->fd, draft, 0700) < 0 ||
	    mkdirat(images->fd, path_join(pool, draft, IMAGES_LAYERS), 0700) < 0)
		return fail(err, -errno, "make a folder in %s", images->path);
	return 0;
}

/* Only its owner can move a folder. A layer that another pull brought meanwhile is as good. */
static int move_layers(void *context, struct error *err)
{
	struct image_store *images = context;
	struct strings paths = { 0 };
	if (list_paths(images, path_join(&images->pool, images->draft, IMAGES_LAYERS), &paths,
		       err) < 0)
		return err->code;
	for (size_t i = 0; i < paths.count; i++)
		if (renameat2(images->fd, paths.items[i], images->fd,
			      paths.items[i] + strlen(images->draft) + 1, RENAME_NOREPLACE) < 0 &&
		    errno != EEXIST)
			return fail(err, -errno, "move a layer into %s", images->path);
	return 0;
}

static int sync_part(const struct image_store *images, const char *part)
{
	AUTO_CLOSE int fd = open_exact(images->fd, part, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fd;
	return fsync(fd) < 0 ? -errno : 0;
}

int image_store_commit(struct image_store *images, struct image_record *record, struct error *err)
{
	const char *draft = path_join(&images->pool, images->draft, IMAGE_STORE_RECORD);
	if (images_load(&images->pool, images->fd, draft, record, err) < 0 ||
	    ids_run(&images->ids, move_layers, images, err) < 0)
		return err->code;
	int status = sync_part(images, IMAGES_LAYERS);
	if (status == 0 && renameat(images->fd, draft, images->fd,
				    images_record_path(&images->pool, record->name)) < 0)
		status = -errno;
	status = status ?: sync_part(images, IMAGES_NAMES);
	return status < 0 ? fail(err, status, "record the image in %s", images->path) : 0;
}

/* Fails on a record that can't be read, since that might name any layer. */
static int find_named(struct image_store *images, json_t *named, struct error *err)
{
	struct strings paths = { 0 };
	if (image_store_list(images, &paths, err) < 0)
		return err->code;
	for (size_t i = 0; i < paths.count; i++) {
		struct image_record record = { 0 };
		int status = images_load(&images->pool, images->fd, paths.items[i], &record, err);
		if (status < 0 && status != -ENOENT)
			return error_prefix(err, "no layer is freed while %s has this problem",
					    images->path);
		for (size_t j = 0; j < record.layers.count; j++)
			records_set(&images->pool, named, record.layers.items[j], "");
	}
	return pool_check(&images->pool, err);
}

static int sweep_layers(struct image_store *images, struct error *err)
{
	struct strings paths = { 0 };
	json_t *named = json_object();
	int kept = 0, status = find_named(images, named, err);
	if (status == 0)
		status = list_paths(images, IMAGES_LAYERS, &paths, err);
	for (size_t i = 0; status >= 0 && i < paths.count; i++) {
		if (records_get(named, path_name(paths.items[i])))
			continue;
		status = lowers_remove(images->store,
				       path_join(&images->pool, images->path, paths.items[i]),
				       &images->ids, err);
		kept += status == 0;
	}
	json_decref(named);
	return status < 0 ? status : kept;
}

int image_store_tidy(struct image_store *images, struct error *err)
{
	int status = 0;
	if (images->draft)
		status = ids_remove_tree(&images->ids, images->fd, images->draft, err);
	images->draft = NULL;
	flock(images->fd, LOCK_UN);
	if (flock(images->fd, LOCK_EX | LOCK_NB) < 0)
		return status;
	struct strings drafts = { 0 };
	status = list_paths(images, IMAGES_DRAFTS, &drafts, err);
	for (size_t i = 0; status == 0 && i < drafts.count; i++)
		status = ids_remove_tree(&images->ids, images->fd, drafts.items[i], err);
	status = status ?: sweep_layers(images, err);
	flock(images->fd, LOCK_UN);
	return status;
}
