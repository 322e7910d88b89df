#include "image/shelf.h"

#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/path.h"
#include "base/random.h"
#include "base/tree.h"
#include "store/lowers.h"

static const char *const PARTS[] = { IMAGES_LAYERS, IMAGES_NAMES, IMAGES_DRAFTS };

int shelf_open(struct shelf *shelf, const char *store, const struct ids *ids, bool creates,
	       struct error *err)
{
	*shelf = (struct shelf){ .store = store, .ids = *ids, .fd = -1 };
	shelf->path = images_folder(&shelf->pool, store, ids);
	int status = pool_check(&shelf->pool, err);
	for (size_t i = 0; creates && status == 0 && i < COUNT_OF(PARTS); i++)
		status = make_own_folder(path_join(&shelf->pool, shelf->path, PARTS[i]));
	shelf->fd = status ?: open_exact(AT_FDCWD, shelf->path, O_RDONLY | O_DIRECTORY);
	return shelf->fd < 0 ? fail(err, shelf->fd, "use %s", shelf->path) : 0;
}

void shelf_close(struct shelf *shelf)
{
	close_fd(&shelf->fd);
	pool_free(&shelf->pool);
}

static int list_paths(struct shelf *shelf, const char *part, struct strings *paths,
		      struct error *err)
{
	AUTO_CLOSE int fd = open_exact(shelf->fd, part, O_PATH | O_DIRECTORY);
	int status = fd < 0 ? fd : tree_list(&shelf->pool, fd, paths);
	for (size_t i = 0; i < paths->count; i++)
		paths->items[i] = path_join(&shelf->pool, part, paths->items[i]);
	return status < 0 && status != -ENOENT ? fail(err, status, "list %s/%s", shelf->path, part)
					       : pool_check(&shelf->pool, err);
}

int shelf_list(struct shelf *shelf, struct strings *records, struct error *err)
{
	return list_paths(shelf, IMAGES_NAMES, records, err);
}

int shelf_begin(struct shelf *shelf, struct error *err)
{
	struct pool *pool = &shelf->pool;
	shelf_tidy(shelf, err);
	if (flock(shelf->fd, LOCK_SH) < 0)
		return fail(err, -errno, "lock %s", shelf->path);
	const char *draft = path_join(pool, IMAGES_DRAFTS, random_hex(pool, 8));
	if (pool_check(pool, err) < 0)
		return err->code;
	shelf->draft = draft;
	return mkdirat(shelf->fd, draft, 0700) < 0 ||
			       mkdirat(shelf->fd, path_join(pool, draft, IMAGES_LAYERS), 0700) < 0
		       ? fail(err, -errno, "make a folder in %s", shelf->path)
		       : 0;
}

/* Only its owner can move a folder. A layer that another pull brought meanwhile is as good. */
static int move_layers(void *context, struct error *err)
{
	struct shelf *shelf = context;
	struct strings paths = { 0 };
	if (list_paths(shelf, path_join(&shelf->pool, shelf->draft, IMAGES_LAYERS), &paths, err) <
	    0)
		return err->code;
	for (size_t i = 0; i < paths.count; i++)
		if (renameat2(shelf->fd, paths.items[i], shelf->fd,
			      paths.items[i] + strlen(shelf->draft) + 1, RENAME_NOREPLACE) < 0 &&
		    errno != EEXIST)
			return fail(err, -errno, "move a layer into %s", shelf->path);
	return 0;
}

static int sync_part(const struct shelf *shelf, const char *part)
{
	AUTO_CLOSE int fd = open_exact(shelf->fd, part, O_RDONLY | O_DIRECTORY);
	return fd < 0 ? fd : fsync(fd) < 0 ? -errno : 0;
}

int shelf_commit(struct shelf *shelf, struct image_record *record, struct error *err)
{
	const char *draft = path_join(&shelf->pool, shelf->draft, SHELF_RECORD);
	if (images_load(&shelf->pool, shelf->fd, draft, record, err) < 0 ||
	    ids_run(&shelf->ids, move_layers, shelf, err) < 0)
		return err->code;
	int status = sync_part(shelf, IMAGES_LAYERS);
	if (status == 0 && renameat(shelf->fd, draft, shelf->fd,
				    images_record_path(&shelf->pool, record->name)) < 0)
		status = -errno;
	status = status ?: sync_part(shelf, IMAGES_NAMES);
	return status < 0 ? fail(err, status, "record the image in %s", shelf->path) : 0;
}

/* Fails on a record that can't be read, since that might name any layer. */
static int find_named(struct shelf *shelf, json_t *named, struct error *err)
{
	struct strings paths = { 0 };
	if (shelf_list(shelf, &paths, err) < 0)
		return err->code;
	for (size_t i = 0; i < paths.count; i++) {
		struct image_record record = { 0 };
		int status = images_load(&shelf->pool, shelf->fd, paths.items[i], &record, err);
		if (status < 0 && status != -ENOENT)
			return error_prefix(err, "no layer is freed while %s has this problem",
					    shelf->path);
		for (size_t j = 0; j < record.layers.count; j++)
			records_set(&shelf->pool, named, record.layers.items[j], "");
	}
	return pool_check(&shelf->pool, err);
}

static int sweep_layers(struct shelf *shelf, struct error *err)
{
	struct strings paths = { 0 };
	json_t *named = json_object();
	int kept = 0,
	    status = find_named(shelf, named, err) ?: list_paths(shelf, IMAGES_LAYERS, &paths, err);
	for (size_t i = 0; status >= 0 && i < paths.count; i++) {
		if (records_get(named, path_name(paths.items[i])))
			continue;
		status = lowers_remove(shelf->store,
				       path_join(&shelf->pool, shelf->path, paths.items[i]),
				       &shelf->ids, err);
		kept += status == 0;
	}
	json_decref(named);
	return status < 0 ? status : kept;
}

int shelf_tidy(struct shelf *shelf, struct error *err)
{
	int status = shelf->draft ? ids_remove_tree(&shelf->ids, shelf->fd, shelf->draft, err) : 0;
	shelf->draft = NULL;
	flock(shelf->fd, LOCK_UN);
	if (flock(shelf->fd, LOCK_EX | LOCK_NB) < 0)
		return status;
	struct strings drafts = { 0 };
	status = list_paths(shelf, IMAGES_DRAFTS, &drafts, err);
	for (size_t i = 0; status == 0 && i < drafts.count; i++)
		status = ids_remove_tree(&shelf->ids, shelf->fd, drafts.items[i], err);
	status = status ?: sweep_layers(shelf, err);
	flock(shelf->fd, LOCK_UN);
	return status;
}
