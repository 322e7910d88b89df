/*
 * Where overlayfs can't serve, a run works on a whole copy of what the overlay would show.
 * Afterwards the differences are put in the layer, so that all else is the same for both methods.
 * The copy and its list stay until that is done, so it can be done again after a kill.
 */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/walk.h"
#include "changes/commands.h"

#define LIST "mirror" /* for each path in the copy, its stamp at the start */

/* Longer than a tick of the kernel's clock, so that the command's first write changes a stamp. */
#define TICK_MS 11

struct mirror {
	struct pool pool;
	struct layer *layer;
	json_t *list, *folders, *stamps;
	struct stat owner, sandboxes;
	int host_fd, own_fd, copy_fd; /* of the root in hand */
	bool is_opaque; /* the folder in hand stands where the sandbox had removed something */
};

static const char *stamp(struct pool *pool, const struct stat *st)
{
	if (S_ISDIR(st->st_mode))
		return pool_printf(pool, "d%o", st->st_mode);
	return pool_printf(pool, "%ju %jd %" PRId64 " %" PRId64, (uintmax_t)st->st_ino,
			   (intmax_t)st->st_size, clock_ns(st->st_mtim), clock_ns(st->st_ctim));
}

static bool is_carried(const struct layer *layer, const struct stat *st)
{
	return S_ISREG(st->st_mode) || S_ISDIR(st->st_mode) || S_ISLNK(st->st_mode) ||
	       (S_ISFIFO(st->st_mode) && !layer_is_whiteout(layer, st));
}

/* The store may lie in the workspace. */
static bool belongs_in_copy(const struct walk_entry *entry, void *context)
{
	struct mirror *mirror = context;
	const struct stat *st = &entry->st;
	if (layer_is_whiteout(mirror->layer, st))
		records_set(&mirror->pool, mirror->list, entry->path, "removed");
	return is_carried(mirror->layer, st) &&
	       !(st->st_dev == mirror->sandboxes.st_dev && st->st_ino == mirror->sandboxes.st_ino);
}

static int finish_copy(const struct walk_entry *entry, int to_fd, const char *name, void *context)
{
	AUTO_POOL struct pool pool = { 0 };
	struct mirror *mirror = context;
	struct stat st = entry->st;
	if (entry->depth == 0)
		return tree_copy_attributes(&st, to_fd, name);
	st.st_uid = mirror->owner.st_uid;
	st.st_gid = mirror->owner.st_gid;
	int status = tree_copy_attributes(&st, to_fd, name) ?: tree_stat(to_fd, name, &st);
	if (status == 0)
		records_set(&mirror->pool, mirror->list, entry->path, stamp(&pool, &st));
	return status;
}

/* The host's side is the lower tree: what we can't read of it, the command couldn't either. */
static int copy_root(struct mirror *mirror, int scratch_fd, const char *name, struct error *err)
{
	const struct walk_copier copier = { belongs_in_copy, finish_copy, mirror };
	struct walk_entry top = walk_top(mirror->own_fd, ".", name);
	top.lower_fd = mirror->host_fd;
	if (walk_copy(&top, scratch_fd, &copier, err) < 0)
		return error_prefix(err, "the sandbox's copy in %s/" LAYER_SCRATCH,
				    mirror->layer->path);
	return 0;
}

/* `name` is that of the root, in the layer and in the scratch folder. */
typedef int root_fn(struct mirror *mirror, int scratch_fd, const char *name, struct error *err);

static int for_each_root(struct mirror *mirror, root_fn *act, struct error *err)
{
	const struct layer *layer = mirror->layer;
	AUTO_CLOSE int scratch_fd = open_exact(layer->fd, LAYER_SCRATCH, O_PATH | O_DIRECTORY);
	for (size_t i = 0; i < layer->root_count; i++) {
		const char *name = layer_root_name(i);
		AUTO_CLOSE int host_fd = mirror->host_fd =
			open_exact(AT_FDCWD, layer->roots[i], O_PATH | O_DIRECTORY);
		AUTO_CLOSE int own_fd = mirror->own_fd =
			open_exact(layer->data_fd, name, O_PATH | O_DIRECTORY);
		if (own_fd < 0 || scratch_fd < 0)
			return fail(err, own_fd < 0 ? own_fd : scratch_fd, "open the layer in %s",
				    layer->path);
		if (error_is_transient(host_fd))
			return fail(err, host_fd, "open %s", layer->roots[i]);
		if (act(mirror, scratch_fd, name, err) < 0)
			return err->code;
	}
	return pool_check(&mirror->pool, err);
}

static void mirror_free(struct mirror *mirror)
{
	json_decref(mirror->list);
	json_decref(mirror->folders);
	json_decref(mirror->stamps);
	pool_free(&mirror->pool);
}

int mirror_make(struct layer *layer, uid_t uid, gid_t gid, struct error *err)
{
	__attribute__((cleanup(mirror_free))) struct mirror mirror = {
		.layer = layer, .list = json_object(), .owner = { .st_uid = uid, .st_gid = gid }
	};
	if (mirror_write_back(layer, err) < 0)
		return err->code;
	if (fstat(layer->all_fd, &mirror.sandboxes) < 0 ||
	    mkdirat(layer->fd, LAYER_SCRATCH, 0700) < 0)
		return fail(err, -errno, "make a copy in %s", layer->path);
	if (for_each_root(&mirror, copy_root, err) < 0) {
		tree_remove(layer->fd, LAYER_SCRATCH);
		return err->code;
	}
	clock_sleep_ms(TICK_MS);
	return records_save(layer->fd, LIST, mirror.list, false, err);
}

/* Opens the layer's folder at `path`, made like the copy's if need be. */
static int open_own(const struct mirror *mirror, const char *path)
{
	int fd = tree_open(mirror->own_fd, path, O_PATH | O_DIRECTORY);
	if (fd >= 0 || !path[0])
		return fd;
	AUTO_POOL struct pool pool = { 0 };
	const char *name = path_name(path);
	AUTO_CLOSE int outer_fd =
		open_own(mirror, strchr(path, '/') ? path_parent(&pool, path) : "");
	AUTO_CLOSE int copy_fd = tree_open_parent(mirror->copy_fd, path, O_PATH);
	struct stat st;
	if (outer_fd < 0)
		return outer_fd;
	int status = tree_stat(copy_fd, name, &st) ?: tree_remove(outer_fd, name);
	if (status < 0)
		return status;
	if (mkdirat(outer_fd, name, 0700) < 0)
		return -errno;
	return tree_copy_attributes(&st, outer_fd, name)
		       ?: open_exact(outer_fd, name, O_PATH | O_DIRECTORY);
}

/* With no `st`, it leaves a whiteout. */
static int put(const struct mirror *mirror, const char *folder, int copy_fd, const char *name,
	       const struct stat *st)
{
	AUTO_CLOSE int fd = open_own(mirror, folder);
	int status = fd < 0 ? fd : tree_remove(fd, name);
	if (status == 0 && !st)
		return layer_make_whiteout(mirror->layer, fd, name);
	if (status < 0 || linkat(copy_fd, name, fd, name, 0) == 0)
		return status;
	return tree_copy_file(copy_fd, name, st, fd, name) ?: tree_copy_attributes(st, fd, name);
}

/* An opaque one hides whatever the host has in its place. */
static int put_folder(const struct mirror *mirror, const char *path, const struct stat *st,
		      bool is_opaque)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int fd = open_own(mirror, path),
		       outer_fd = tree_open_parent(mirror->own_fd, path, O_PATH);
	AUTO_CLOSE int host_fd =
		is_opaque ? tree_open(mirror->host_fd, path, O_PATH | O_DIRECTORY) : -1;
	struct strings names = { 0 };
	if (fd < 0)
		return fd;
	int status = host_fd < 0 ? 0 : tree_list(&pool, host_fd, &names);
	for (size_t i = 0; status == 0 && i < names.count; i++)
		status = put(mirror, path, -1, names.items[i], NULL);
	return status ?: tree_copy_attributes(st, outer_fd, path_name(path));
}

static const char *path_of(const char *key)
{
	return key + strlen("0") + (key[1] == '/');
}

/* Puts an entry of the copy in the layer, if the sandbox has changed it. */
static int take_entry(const struct walk_entry *entry, void *context, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct mirror *mirror = context;
	const struct stat *st = &entry->st;
	const char *key = entry->path, *before = records_get(mirror->list, key) ?: "";
	const bool is_in_opaque = mirror->is_opaque;
	const bool is_opaque = is_in_opaque || (before[0] && before[0] != 'd');
	if (!is_carried(mirror->layer, st))
		return 0;

	/* If the host has such a folder by now, the user has put it there. */
	if (S_ISDIR(st->st_mode) && !before[0] && !is_opaque)
		records_set(&mirror->pool, mirror->stamps, key, STAMP_ABSENT);
	const char *folder = path_parent(&pool, key);
	int status = 0;
	bool has_changed = !same(before, stamp(&pool, st));
	if (pool.failed)
		status = -ENOMEM;
	else if (has_changed && S_ISDIR(st->st_mode))
		status = put_folder(mirror, path_of(key), st, is_opaque);
	else if (has_changed)
		status = put(mirror, path_of(folder), entry->folder_fd, entry->name, st);
	json_object_del(mirror->list, key);
	if (status < 0)
		return fail(err, status, "take %.300s into the layer", path_of(key));
	if (!S_ISDIR(st->st_mode))
		return 0;

	records_set(&mirror->pool, mirror->folders, key, "");
	mirror->is_opaque = is_opaque;
	status = walk_folder(entry, take_entry, mirror, err);
	mirror->is_opaque = is_in_opaque;
	return status;
}

/* What is then left in the list has been deleted. */
static int take_root(struct mirror *mirror, int scratch_fd, const char *name, struct error *err)
{
	const struct walk_entry top = walk_top(scratch_fd, name, name);
	AUTO_CLOSE int copy_fd = mirror->copy_fd =
		open_exact(scratch_fd, name, O_PATH | O_DIRECTORY);
	if (copy_fd < 0)
		return fail(err, copy_fd, "open the layer in %s", mirror->layer->path);
	records_set(&mirror->pool, mirror->folders, name, "");
	if (walk_folder(&top, take_entry, mirror, err) < 0)
		return err->code;
	const char *key;
	json_t *value;
	json_object_foreach (mirror->list, key, value) {
		AUTO_POOL struct pool pool = { 0 };
		const char *folder = path_parent(&pool, key);
		int status = key[0] == name[0] && records_get(mirror->folders, folder)
				     ? put(mirror, path_of(folder), -1, path_name(key), NULL)
				     : 0;
		if (status < 0)
			return fail(err, status, "take the deletion of %.300s into the layer",
				    path_of(key));
	}
	return 0;
}

int mirror_write_back(struct layer *layer, struct error *err)
{
	if (!layer->is_copy)
		return 0;
	__attribute__((cleanup(mirror_free))) struct mirror mirror = { .layer = layer,
								       .folders = json_object() };
	struct stat list;
	int status = tree_stat(layer->fd, LIST, &list);
	if (status < 0)
		return fail(err, status, "look for a copy in %s", layer->path);
	if (list.st_mode &&
	    (!(mirror.list = records_load(layer->fd, LIST, err)) ||
	     !(mirror.stamps = records_load(layer->data_fd, LAYER_STAMPS, err)) ||
	     for_each_root(&mirror, take_root, err) < 0 ||
	     records_save(layer->data_fd, LAYER_STAMPS, mirror.stamps, false, err) < 0))
		return err->code;
	status = tree_remove(layer->fd, LIST) ?: tree_remove(layer->fd, LAYER_SCRATCH);
	return status < 0 ? fail(err, status, "remove the copy in %s", layer->path) : 0;
}
