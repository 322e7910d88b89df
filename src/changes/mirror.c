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
};

/* One folder on each side; a descriptor is negative where there is none. */
struct place {
	const char *key;
	int host_fd, own_fd, copy_fd;
	int depth;
	bool is_opaque; /* it stands where the sandbox had removed something */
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

static int copy_folder(struct mirror *mirror, const struct place *place, struct error *err);

static int copy_entry(struct mirror *mirror, const struct place *place, const char *name,
		      struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *key = pool_printf(&pool, "%s/%s", place->key, name);
	struct stat st;
	int from_fd = tree_stat(place->own_fd, name, &st) == 0 && st.st_mode ? place->own_fd
									     : place->host_fd;
	int status = tree_stat(from_fd, name, &st);
	if (layer_is_whiteout(mirror->layer, &st))
		records_set(&mirror->pool, mirror->list, key, "removed");
	if (status == 0 &&
	    (!is_carried(mirror->layer, &st) ||
	     (st.st_dev == mirror->sandboxes.st_dev && st.st_ino == mirror->sandboxes.st_ino)))
		return 0;
	if (status == 0 && S_ISDIR(st.st_mode)) {
		AUTO_CLOSE int host_fd = open_exact(place->host_fd, name, O_RDONLY | O_DIRECTORY),
			       own_fd = open_exact(place->own_fd, name, O_RDONLY | O_DIRECTORY);
		AUTO_CLOSE int copy_fd = mkdirat(place->copy_fd, name, 0700) < 0
						 ? -errno
						 : open_exact(place->copy_fd, name, O_PATH);
		status = copy_fd < 0                               ? copy_fd
			 : place->depth >= TREE_DEPTH_MAX          ? -ELOOP
			 : host_fd == -EMFILE || own_fd == -EMFILE ? -EMFILE
								   : 0;
		if (status == 0 &&
		    copy_folder(mirror,
				&(struct place){ key, host_fd, own_fd, copy_fd, place->depth + 1 },
				err) < 0)
			return err->code;
	} else if (status == 0) {
		status = tree_copy_file(from_fd, name, &st, place->copy_fd, name);
	}

	/* What we can't read, the command couldn't have read either. */
	if (from_fd == place->host_fd && (status == -EACCES || status == -ENOENT))
		return 0;
	st.st_uid = mirror->owner.st_uid;
	st.st_gid = mirror->owner.st_gid;
	if ((status = status ?: tree_copy_attributes(&st, place->copy_fd, name) ?: tree_stat(place->copy_fd, name, &st)) < 0)
		return fail(err, status, "copy %.300s for the sandbox", key + strlen("0/"));
	records_set(&mirror->pool, mirror->list, key, stamp(&pool, &st));
	return 0;
}

static int copy_folder(struct mirror *mirror, const struct place *place, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	int status = (place->host_fd < 0 ? 0 : tree_list(&pool, place->host_fd, &names))
			     ?: place->own_fd < 0 ? 0
						  : tree_list(&pool, place->own_fd, &names);
	if (status < 0)
		return fail(err, status, "list %.300s", place->key);
	for (size_t i = 0; status == 0 && i < names.count; i++)
		if (i == 0 || !same(names.items[i], names.items[i - 1]))
			status = copy_entry(mirror, place, names.items[i], err);
	return status;
}

typedef int root_fn(struct mirror *mirror, const struct place *place, struct error *err);

static int for_each_root(struct mirror *mirror, root_fn *act, struct error *err)
{
	const struct layer *layer = mirror->layer;
	for (size_t i = 0; i < layer->root_count; i++) {
		const char *name = layer_root_name(i);
		AUTO_CLOSE int host_fd = mirror->host_fd =
			open_exact(AT_FDCWD, layer->roots[i], O_PATH | O_DIRECTORY);
		AUTO_CLOSE int own_fd = mirror->own_fd =
			open_exact(layer->data_fd, name, O_PATH | O_DIRECTORY);
		AUTO_CLOSE int copy_fd = mirror->copy_fd =
			open_exact(layer->fd, path_join(&mirror->pool, LAYER_SCRATCH, name),
				   O_PATH | O_DIRECTORY);
		if (own_fd < 0 || copy_fd < 0)
			return fail(err, own_fd < 0 ? own_fd : copy_fd, "open the layer in %s",
				    layer->path);
		if (act(mirror, &(struct place){ name, host_fd, own_fd, copy_fd }, err) < 0)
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
	if (mirror_harvest(layer, err) < 0)
		return err->code;
	int status = fstat(layer->all_fd, &mirror.sandboxes) < 0 ||
				     mkdirat(layer->fd, LAYER_SCRATCH, 0700) < 0
			     ? -errno
			     : 0;
	for (size_t i = 0; status == 0 && i < layer->root_count; i++) {
		struct stat st;
		const char *copy = path_join(&mirror.pool, LAYER_SCRATCH, layer_root_name(i));
		status = tree_stat(layer->data_fd, layer_root_name(i), &st)
				 ?: mkdirat(layer->fd, copy, 0700) < 0
				    ? -errno
				    : tree_copy_attributes(&st, layer->fd, copy);
	}
	if (status < 0)
		return fail(err, status, "make a copy in %s", layer->path);
	if (for_each_root(&mirror, copy_folder, err) < 0) {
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
	int status = outer_fd < 0 ? outer_fd : tree_stat(copy_fd, name, &st) ?: tree_remove(outer_fd, name);
	status = status
			 ?: mkdirat(outer_fd, name, 0700) < 0
			    ? -errno
			    : tree_copy_attributes(&st, outer_fd, name);
	return status ?: open_exact(outer_fd, name, O_PATH | O_DIRECTORY);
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
	int status = fd < 0 ? fd : host_fd < 0 ? 0 : tree_list(&pool, host_fd, &names);
	for (size_t i = 0; status == 0 && i < names.count; i++)
		status = put(mirror, path, -1, names.items[i], NULL);
	return status ?: tree_copy_attributes(st, outer_fd, path_name(path));
}

static const char *path_of(const char *key)
{
	return key + strlen("0") + (key[1] == '/');
}

static int take_folder(struct mirror *mirror, const struct place *place, struct error *err);

static int take_entry(struct mirror *mirror, const struct place *place, const char *name,
		      struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *key = pool_printf(&pool, "%s/%s", place->key, name),
		   *before = records_get(mirror->list, key) ?: "";
	struct stat st = { 0 };
	int status = place->depth >= TREE_DEPTH_MAX ? -ELOOP : tree_stat(place->copy_fd, name, &st);
	status = status ?: st.st_mode ? 0 : -ENOENT;
	bool is_opaque = place->is_opaque || (before[0] && before[0] != 'd');
	if (status == 0 && !is_carried(mirror->layer, &st))
		return 0;

	/* If the host has such a folder by now, the user has put it there. */
	if (S_ISDIR(st.st_mode) && !before[0] && !is_opaque)
		records_set(&mirror->pool, mirror->stamps, key, STAMP_ABSENT);
	if (status == 0 && !same(before, stamp(&pool, &st)))
		status = S_ISDIR(st.st_mode)
				 ? put_folder(mirror, path_of(key), &st, is_opaque)
				 : put(mirror, path_of(place->key), place->copy_fd, name, &st);
	json_object_del(mirror->list, key);
	if (status < 0)
		return fail(err, status, "take %.300s into the layer", path_of(key));
	AUTO_CLOSE int fd = S_ISDIR(st.st_mode) ? open_exact(place->copy_fd, name, O_PATH) : -1;
	return S_ISDIR(st.st_mode)
		       ? take_folder(mirror,
				     &(struct place){ key, .copy_fd = fd, .depth = place->depth + 1,
						      is_opaque },
				     err)
		       : 0;
}

static int take_folder(struct mirror *mirror, const struct place *place, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	int status = tree_list(&pool, place->copy_fd, &names);
	if (status < 0)
		return fail(err, status, "list %.300s in the sandbox's copy", path_of(place->key));
	records_set(&mirror->pool, mirror->folders, place->key, "");
	for (size_t i = 0; status == 0 && i < names.count; i++)
		status = take_entry(mirror, place, names.items[i], err);
	return status;
}

/* What is then left in the list has been deleted. */
static int take_root(struct mirror *mirror, const struct place *place, struct error *err)
{
	if (take_folder(mirror, place, err) < 0)
		return err->code;
	const char *key;
	json_t *value;
	json_object_foreach (mirror->list, key, value) {
		AUTO_POOL struct pool pool = { 0 };
		const char *folder = path_parent(&pool, key);
		int status = key[0] == place->key[0] && records_get(mirror->folders, folder)
				     ? put(mirror, path_of(folder), -1, path_name(key), NULL)
				     : 0;
		if (status < 0)
			return fail(err, status, "take the deletion of %.300s into the layer",
				    path_of(key));
	}
	return 0;
}

int mirror_harvest(struct layer *layer, struct error *err)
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
