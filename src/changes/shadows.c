#include "changes/shadows.h"

#include <stdio.h>
#include <unistd.h>

#include "base/path.h"

#define DRAFT "draft-shadow"

/* A mounted overlay may hold on to what it knows of a folder, so it must copy that up by itself. */
int shadows_open_parent(struct review *review, const int *mount_fds, size_t root, const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	int fd = tree_open_parent(review->own_fds[root], path, O_PATH);
	const struct change *folder = fd == -ENOENT && strchr(path, '/')
					      ? review_find(review, root, path_parent(&pool, path))
					      : NULL;
	if (!folder || !S_ISDIR(folder->own.st_mode))
		return fd;
	const char *name = path_name(folder->path);
	bool is_mounted = mount_fds[root] >= 0;
	AUTO_CLOSE int outer_fd =
		is_mounted ? tree_open_parent(mount_fds[root], folder->path, O_PATH)
			   : shadows_open_parent(review, mount_fds, root, folder->path);
	if (outer_fd < 0 || (!is_mounted && mkdirat(outer_fd, name, 0700) < 0))
		return outer_fd < 0 ? outer_fd : -errno;
	return tree_copy_attributes(&folder->own, outer_fd, name)
		       ?: tree_open_parent(review->own_fds[root], path, O_PATH);
}

/* Root could read what the sandbox can't. */
static bool can_be_copied(const struct review *review, size_t root, const struct stat *host)
{
	struct stat top;
	return !host->st_mode || S_ISLNK(host->st_mode) ||
	       (S_ISREG(host->st_mode) && fstat(review->host_fds[root], &top) == 0 &&
		(host->st_mode & (host->st_uid == top.st_uid ? S_IRUSR : S_IROTH)));
}

/* What is in the layer belongs to the owner of its top. */
static int write_draft(const struct review *review, size_t root, const char *path, struct stat host)
{
	const struct layer *layer = review->layer;
	unlinkat(layer->fd, DRAFT, 0);
	if (!host.st_mode)
		return layer_make_whiteout(layer, layer->fd, DRAFT);
	struct stat top;
	AUTO_CLOSE int fd = tree_open_parent(review->host_fds[root], path, O_PATH);
	if (fd < 0 || fstat(review->own_fds[root], &top) < 0)
		return fd < 0 ? fd : -errno;
	host.st_uid = top.st_uid;
	host.st_gid = top.st_gid;
	return tree_copy_file(fd, path_name(path), &host, layer->fd, DRAFT)
		       ?: tree_copy_attributes(&host, layer->fd, DRAFT);
}

static int put(struct review *review, const int *mount_fds, const char *key,
	       const struct stat *host)
{
	const struct layer *layer = review->layer;
	size_t root = key[0] == '1';
	const char *path = key + strlen("0/");
	struct stat st;
	AUTO_CLOSE int fd = shadows_open_parent(review, mount_fds, root, path);
	int status = fd < 0 ? fd : write_draft(review, root, path, *host);
	if (status < 0 || (status = tree_stat(layer->fd, DRAFT, &st)) < 0)
		return status;
	records_set(&review->pool, review->shadows, key, layer_shadow_stamp(&review->pool, &st));
	return renameat(layer->fd, DRAFT, fd, path_name(path)) < 0 ? -errno : 0;
}

/* A whiteout would hide the folder that the user may make there next, so an empty one stays. */
static void leave_folder(struct review *review, struct change *folder)
{
	const struct change *change;
	FOR_EACH_WITHIN (change, review, folder)
		if (change->is_in_layer && !change->is_taken_out)
			return;
	bases_forget(review, folder);
	bases_record_unchanged(review, folder);
	folder->is_taken_out = true;
}

int shadows_take_out(struct review *review, const int *mount_fds, struct change *change)
{
	const struct layer *layer = review->layer;
	int status = layer_is_sealed(layer, change->key);

	/* The next copy could only hide what is removed, and the host's file with it. */
	if (status == 0 && unlinkat(layer->data_fd, LAYER_COPIED, 0) < 0 && errno != ENOENT)
		return -errno;
	if (status <= 0)
		return status;
	if (S_ISDIR(change->own.st_mode))
		leave_folder(review, change);
	if (S_ISDIR(change->own.st_mode) || !can_be_copied(review, change->root, &change->host))
		return 1;
	if ((status = put(review, mount_fds, change->key, &change->host)) < 0)
		return status;
	change->is_in_layer = false;
	change->is_taken_out = true;
	change->own_fd = review->own_fds[change->root];
	bases_forget(review, change);
	return 1;
}

/* One that can't be renewed becomes a file of the sandbox's that it hasn't changed. */
static int renew(struct review *review, const int *mount_fds, const struct change *shadow)
{
	const struct layer *layer = review->layer;
	if (layer->sealed.workspace_count == 0) {
		AUTO_CLOSE int fd = tree_open_parent(shadow->own_fd, shadow->path, O_PATH);
		return fd < 0 ? fd : tree_remove(fd, path_name(shadow->path));
	}
	if (!can_be_copied(review, shadow->root, &shadow->host)) {
		bases_record_unchanged(review, shadow);
		bases_record_content(review, shadow, NULL);
		return 0;
	}
	const char *stamp = layer_shadow_stamp(&review->pool, &shadow->own);
	if (layer_is_recent(layer, &shadow->host) ||
	    !same(stamp, layer_shadow_stamp(&review->pool, &shadow->host)))
		return put(review, mount_fds, shadow->key, &shadow->host);
	records_set(&review->pool, review->shadows, shadow->key, stamp);
	return 0;
}

int shadows_renew(struct review *review, const int *mount_fds)
{
	int status = 0;
	json_object_clear(review->shadows);
	for (size_t i = 0; i < review->shadow_count; i++) {
		const struct change *shadow = &review->shadow_changes[i];
		int own = renew(review, mount_fds, shadow);
		if (own < 0)
			records_set(&review->pool, review->shadows, shadow->key,
				    layer_shadow_stamp(&review->pool, &shadow->own));
		status = status ?: own;
	}
	return status;
}

int shadows_save(struct review *review, struct error *err)
{
	const struct layer *layer = review->layer;
	if (json_object_size(review->shadows) > 0)
		return records_save(layer->data_fd, LAYER_SHADOWS, review->shadows, true, err);
	return unlinkat(layer->data_fd, LAYER_SHADOWS, 0) < 0 && errno != ENOENT
		       ? fail(err, -errno, "change the layer in %s", layer->path)
		       : 0;
}

int shadows_remove(struct layer *layer, struct error *err)
{
	AUTO_REVIEW struct review review = REVIEW_CLOSED;
	if (faccessat(layer->data_fd, LAYER_SHADOWS, F_OK, 0) < 0 && errno == ENOENT)
		return 0;
	if (review_walk(&review, layer, err) < 0)
		return err->code;
	int status = shadows_renew(&review, (const int[]){ -1, -1 });
	return status < 0 ? fail(err, status, "change the layer in %s", layer->path)
			  : shadows_save(&review, err);
}
