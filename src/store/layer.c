#include "store/layer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/random.h"
#include "base/tree.h"
#include "policy/name.h"

#define LOCK_RETRY_MS 10
#define COARSE_CLOCK_NS 2000000000 /* of a file system that keeps only seconds */

static const char *const ROOT_KEYS[LAYER_ROOTS_MAX] = { "workspace", "git folder" };

int64_t layer_now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return clock_ns(now);
}

const char *layer_root_name(size_t root)
{
	return root == 0 ? "0" : "1";
}

void layer_close(struct layer *layer)
{
	close_fd(&layer->all_fd);
	close_fd(&layer->fd);
	close_fd(&layer->data_fd);
	json_decref(layer->metadata);
	pool_free(&layer->pool);
	*layer = LAYER_CLOSED;
}

static int refuse_missing(const struct layer *layer, struct error *err)
{
	fail_saying(err, -ENOENT, "there is no sandbox '%s'. To see which there are: hutch ls",
		    layer->name);
	return error_classify(err, ERROR_NOT_FOUND);
}

int layer_find(struct layer *layer, const char *store, const char *name, bool creates,
	       struct error *err)
{
	const char *all = path_join(&layer->pool, store, LAYER_SANDBOXES);
	layer->name = pool_string(&layer->pool, name);
	layer->path = path_join(&layer->pool, all, name);
	if (name_check(name, err) < 0 || pool_check(&layer->pool, err) < 0)
		return err->code;
	int status = creates ? make_own_folder(all) : 0;
	if (status == -EPERM)
		return refuse(
			err,
			"%s belongs to another user. Set XDG_STATE_HOME to a folder of your own",
			store);
	layer->all_fd = status ?: open_exact(AT_FDCWD, all, O_PATH | O_DIRECTORY);
	if (creates && layer->all_fd >= 0 && mkdirat(layer->all_fd, name, 0700) < 0 &&
	    errno != EEXIST)
		return fail(err, -errno, "create %s", layer->path);
	layer->fd = layer->all_fd < 0 ? layer->all_fd
				      : open_exact(layer->all_fd, name, O_RDONLY | O_DIRECTORY);
	if (layer->fd == -ENOENT && !creates)
		return refuse_missing(layer, err);
	return layer->fd < 0 ? fail(err, layer->fd, "open %s", layer->path) : 0;
}

int layer_lock(struct layer *layer, unsigned timeout_ms, struct error *err)
{
	for (uint64_t end_ms = clock_now_ms() + timeout_ms;
	     flock(layer->fd, LOCK_EX | LOCK_NB) < 0;) {
		if (errno != EWOULDBLOCK)
			return fail(err, -errno, "lock %s", layer->path);
		if (clock_now_ms() >= end_ms) {
			fail_saying(
				err, -EBUSY,
				"the sandbox '%s' is in use by another command. Try again when that has ended",
				layer->name);
			return error_classify(err, ERROR_BUSY);
		}
		clock_sleep_ms(LOCK_RETRY_MS);
	}

	/* Whoever held the lock may have removed it. */
	struct stat held, named;
	if (fstat(layer->fd, &held) < 0 || tree_stat(layer->all_fd, layer->name, &named) < 0 ||
	    held.st_ino != named.st_ino)
		return refuse_missing(layer, err);

	/* A restore was cut off between its two renames. */
	if (faccessat(layer->fd, LAYER_DATA, F_OK, 0) < 0)
		renameat(layer->fd, LAYER_DATA ".new", layer->fd, LAYER_DATA);
	return 0;
}

static int64_t number_in(const json_t *metadata, const char *key)
{
	return strtoll(records_get(metadata, key) ?: "0", NULL, 10);
}

int layer_load(struct layer *layer, struct error *err)
{
	close_fd(&layer->data_fd);
	json_decref(layer->metadata);
	layer->data_fd = open_exact(layer->fd, LAYER_DATA, O_RDONLY | O_DIRECTORY);
	layer->metadata = layer->data_fd == -ENOENT
				  ? json_object()
				  : records_load(layer->data_fd, LAYER_METADATA, err);
	if (!layer->metadata)
		return error_prefix(err, "the sandbox '%s'", layer->name);
	if (json_object_size(layer->metadata) == 0)
		return refuse_missing(layer, err);

	const char *root;
	for (layer->root_count = 0;
	     layer->root_count < LAYER_ROOTS_MAX &&
	     (root = records_get(layer->metadata, ROOT_KEYS[layer->root_count]));)
		layer->roots[layer->root_count++] = pool_string(&layer->pool, root);
	layer->is_copy = same(records_get(layer->metadata, "method") ?: "", "copy");
	layer->is_lasting = records_get(layer->metadata, "lasting");
	layer->began_ns = number_in(layer->metadata, "began");
	layer->used_ns = number_in(layer->metadata, "used");
	struct stat log;
	if (layer->is_lasting && stat_exact(layer->fd, LAYER_LOG, &log) == 0 &&
	    clock_ns(log.st_mtim) > layer->used_ns)
		layer->used_ns = clock_ns(log.st_mtim);
	return layer->root_count > 0 || layer->is_lasting
		       ? pool_check(&layer->pool, err)
		       : refuse(err, "the sandbox '%s' names no workspace", layer->name);
}

int layer_save(struct layer *layer, struct error *err)
{
	struct pool *pool = &layer->pool;
	for (size_t i = 0; i < layer->root_count && i < LAYER_ROOTS_MAX; i++)
		records_set(pool, layer->metadata, ROOT_KEYS[i], layer->roots[i]);
	if (layer->is_lasting)
		records_set(pool, layer->metadata, "lasting", "yes");
	records_set(pool, layer->metadata, "method", layer->is_copy ? "copy" : "overlay");
	records_set(pool, layer->metadata, "began", pool_printf(pool, "%" PRId64, layer->began_ns));
	records_set(pool, layer->metadata, "used", pool_printf(pool, "%" PRId64, layer_now_ns()));
	return pool_check(pool, err)
		       ?: records_save(layer->data_fd, LAYER_METADATA, layer->metadata,
				       !layer->skips_sync, err);
}

int layer_refuse_taken(const struct layer *layer, struct error *err)
{
	return refuse_as(
		err, ERROR_NAME_TAKEN,
		"there is a sandbox '%s' already. Choose another name. To see those in use: hutch ls",
		layer->name);
}

int layer_check_journal(const struct layer *layer, struct error *err)
{
	if (faccessat(layer->data_fd, LAYER_JOURNAL, F_OK, 0) < 0)
		return 0;
	return refuse(err, "an apply of '%s' was cut off. To finish it: hutch apply %s",
		      layer->name, layer->name);
}

int layer_remove(struct layer *layer, struct error *err)
{
	const char *doomed = pool_printf(&layer->pool, ".removed-%s", random_hex(&layer->pool, 8));
	int status = renameat(layer->all_fd, layer->name, layer->all_fd, doomed) < 0
			     ? -errno
			     : tree_remove(layer->all_fd, doomed);

	/* On a full disk, even a rename may fail. */
	if (status == -ENOSPC || status == -EDQUOT)
		status = tree_remove(layer->data_fd, LAYER_METADATA)
				 ?: tree_remove(layer->all_fd, layer->name);
	return status < 0 ? fail(err, status, "remove %s", layer->path) : 0;
}

/* Where overlayfs can't serve, its whiteouts often can't be made either. */
bool layer_is_whiteout(const struct layer *layer, const struct stat *st)
{
	return layer->is_copy ? st->st_mode == (S_IFIFO | S_ISVTX) : S_ISCHR(st->st_mode);
}

int layer_make_whiteout(const struct layer *layer, int folder_fd, const char *name)
{
	return mknodat(folder_fd, name, layer->is_copy ? S_IFIFO | S_ISVTX : S_IFCHR, 0) < 0
		       ? -errno
		       : 0;
}

static bool is_later(const struct stat *st, int64_t since_ns)
{
	return st->st_mode &&
	       clock_ns(st->st_ctim) + (st->st_ctim.tv_nsec ? 0 : COARSE_CLOCK_NS) > since_ns;
}

bool layer_is_recent(const struct layer *layer, const struct stat *st)
{
	return is_later(st, layer->began_ns);
}

int layer_is_opaque(int folder_fd)
{
	char value = 0;
	if (fgetxattr(folder_fd, LAYER_OPAQUE_XATTR, &value, 1) < 0 && error_is_transient(-errno))
		return -errno;
	return value == 'y';
}

/* One path on both sides. */
struct overlap {
	int host_fd, own_fd; /* of the folders that hold it */
	const char *host_name, *own_name;
	bool is_hidden; /* so is all that the host has beside it */
	int depth;
};

static bool has_changed(struct overlap at, bool of_host, int64_t since_ns)
{
	struct stat host, own;
	if (at.depth > TREE_DEPTH_MAX || tree_stat(at.host_fd, at.host_name, &host) < 0)
		return true;
	if (!host.st_mode)
		return false;
	if (tree_stat(at.own_fd, at.own_name, &own) < 0)
		return true;
	if (!S_ISDIR(host.st_mode))
		return is_later(of_host ? &host : &own, since_ns);

	AUTO_CLOSE int host_fd = open_exact(at.host_fd, at.host_name, O_PATH | O_DIRECTORY),
		       own_fd = S_ISDIR(own.st_mode)
					? open_exact(at.own_fd, at.own_name, O_RDONLY | O_DIRECTORY)
					: -1;
	if (host_fd < 0 || (S_ISDIR(own.st_mode) && own_fd < 0))
		return true;
	bool is_hidden = at.is_hidden || own_fd < 0 || layer_is_opaque(own_fd) != 0;
	if (of_host ? is_later(&host, since_ns) : is_hidden && is_later(&own, since_ns))
		return true;
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	int listed_fd = is_hidden && of_host ? host_fd : own_fd;
	bool is_found = listed_fd >= 0 && tree_list(&pool, listed_fd, &names) < 0;
	for (size_t i = 0; !is_found && i < names.count; i++)
		is_found = has_changed((struct overlap){ host_fd, own_fd, names.items[i],
							 names.items[i], is_hidden, at.depth + 1 },
				       of_host, since_ns);
	return is_found;
}

static bool any_root_has_changed(const struct layer *layer, bool of_host, int64_t since_ns)
{
	for (size_t i = 0; i < layer->root_count; i++) {
		AUTO_CLOSE int fd = open_exact(AT_FDCWD, layer->roots[i], O_PATH | O_DIRECTORY);
		if (fd < 0 ||
		    has_changed((struct overlap){ fd, layer->data_fd, ".", layer_root_name(i) },
				of_host, since_ns))
			return true;
	}
	return false;
}

bool layer_host_has_changed(const struct layer *layer)
{
	return any_root_has_changed(layer, true, layer->began_ns);
}

bool layer_own_has_changed(const struct layer *layer, int64_t since_ns)
{
	return any_root_has_changed(layer, false, since_ns);
}
