#include "store/layer.h"

#include <inttypes.h>
#include <linux/limits.h>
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
#define LOAD_TRIES_MAX 4
#define COARSE_CLOCK_NS 2000000000 /* of a file system that keeps only seconds */

static const char *const ROOT_KEYS[LAYER_ROOTS_MAX] = { "workspace", "git folder" };

/*
 * A layer that lies on sealed ones has format 2, and any other still has 1. A hutch that knows only
 * 1 would take the first for an empty layer. So that spells two keys otherwise, without which it
 * refuses the layer.
 */
#define FORMAT_KEY "format"
#define FORMAT_STACKED "2"
static const char *const RESPELLED[][2] = { { "workspace", "stacked workspace" },
					    { "lasting", "stacked lasting" } };

static bool respell(json_t *facts, bool as_stacked)
{
	for (size_t i = 0; i < COUNT_OF(RESPELLED); i++) {
		json_t *value = json_object_get(facts, RESPELLED[i][!as_stacked]);
		if (value && json_object_set(facts, RESPELLED[i][as_stacked], value) < 0)
			return false;
		json_object_del(facts, RESPELLED[i][!as_stacked]);
	}
	return true;
}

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
	sealed_release(&layer->sealed);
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
	const char *all =
		path_join(&layer->pool, store, layer->is_passing ? SEALED_FOLDER : LAYER_SANDBOXES);
	layer->store = pool_string(&layer->pool, store);
	layer->place = LAYER_DATA;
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

int layer_find_passing(struct layer *layer, const char *store, const char *id, struct error *err)
{
	layer->is_passing = true;
	return layer_find(layer, store, id, false, err);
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

static int load_facts(struct layer *layer, struct error *err)
{
	sealed_release(&layer->sealed);
	close_fd(&layer->data_fd);
	json_decref(layer->metadata);
	layer->data_fd = open_exact(layer->fd, layer->place, O_RDONLY | O_DIRECTORY);
	layer->metadata = layer->data_fd == -ENOENT
				  ? json_object()
				  : records_load(layer->data_fd, LAYER_METADATA, err);
	if (!layer->metadata)
		return error_prefix(err, "the sandbox '%s'", layer->name);
	if (json_object_size(layer->metadata) == 0)
		return refuse_missing(layer, err);
	if (!same(records_get(layer->metadata, FORMAT_KEY) ?: FORMAT_STACKED, FORMAT_STACKED))
		return refuse(err, "the sandbox '%s': a later version of hutch wrote it",
			      layer->name);
	layer->pool.failed |= !respell(layer->metadata, false);
	json_object_del(layer->metadata, FORMAT_KEY);
	int status = sealed_hold(&layer->sealed, &layer->pool, layer->store, layer->metadata, err);

	/* A sandbox that lacks a layer must not pass for one that doesn't exist. */
	if (status == -ENOENT)
		err->code = -ESTALE;
	return status < 0 ? error_prefix(err, "the sandbox '%s'", layer->name) : 0;
}

/* Without the lock, a restore may put another layer in place, and the sweep take the old one. */
static bool has_been_replaced(const struct layer *layer)
{
	struct stat loaded, named;
	return layer->data_fd >= 0 && fstat(layer->data_fd, &loaded) == 0 &&
	       tree_stat(layer->fd, layer->place, &named) == 0 && loaded.st_ino != named.st_ino;
}

static void count_as_use(struct layer *layer, const char *name)
{
	struct stat st;
	if (stat_exact(layer->fd, name, &st) == 0 && clock_ns(st.st_mtim) > layer->used_ns)
		layer->used_ns = clock_ns(st.st_mtim);
}

void layer_note_use(const struct layer *layer)
{
	if (utimensat(layer->fd, LAYER_USED, NULL, AT_SYMLINK_NOFOLLOW) < 0)
		mknodat(layer->fd, LAYER_USED, S_IFREG | 0600, 0);
}

int layer_load(struct layer *layer, struct error *err)
{
	int status = load_facts(layer, err);
	for (int i = 1; status < 0 && i < LOAD_TRIES_MAX && has_been_replaced(layer); i++)
		status = load_facts(layer, err);
	if (status < 0)
		return status;

	const char *root;
	for (layer->root_count = 0;
	     layer->root_count < LAYER_ROOTS_MAX &&
	     (root = records_get(layer->metadata, ROOT_KEYS[layer->root_count]));)
		layer->roots[layer->root_count++] = pool_string(&layer->pool, root);
	layer->is_copy = same(records_get(layer->metadata, "method") ?: "", "copy");
	layer->is_lasting = records_get(layer->metadata, "lasting");
	layer->began_ns = number_in(layer->metadata, "began");
	layer->used_ns = number_in(layer->metadata, "used");
	if (layer->is_lasting)
		count_as_use(layer, LAYER_LOG);
	count_as_use(layer, LAYER_USED);
	return layer->root_count > 0 || layer->is_lasting
		       ? pool_check(&layer->pool, err)
		       : refuse(err, "the sandbox '%s' names no workspace", layer->name);
}

int layer_refuse_snapshot(const struct layer *layer, const char *tag, struct error *err)
{
	return refuse_as(
		err, ERROR_NOT_FOUND,
		"the sandbox '%s' has no snapshot '%s'. To see those that it has: hutch ls",
		layer->name, tag);
}

int layer_load_snapshot(struct layer *layer, const char *tag, struct error *err)
{
	layer->place = path_join(&layer->pool, LAYER_SNAPSHOTS, tag);
	int status = name_check(tag, err) ?: pool_check(&layer->pool, err) ?: layer_load(layer, err);
	return status == -ENOENT ? layer_refuse_snapshot(layer, tag, err) : status;
}

const char *layer_split_name(struct pool *pool, const char *word, const char **tag)
{
	size_t size = strcspn(word, "@");
	*tag = word[size] ? word + size + 1 : NULL;
	return pool_copy(pool, word, size);
}

int layer_open_state(struct layer *layer, const char *store, const char *word, struct error *err)
{
	const char *tag, *name = layer_split_name(&layer->pool, word, &tag);
	if (layer_find(layer, store, name, false, err) < 0)
		return err->code;
	return tag ? layer_load_snapshot(layer, tag, err) : layer_load(layer, err);
}

static int write_facts(int folder_fd, const json_t *metadata, bool is_durable, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	json_auto_t *facts = json_deep_copy(metadata);
	records_set(&pool, facts, "used", pool_printf(&pool, "%" PRId64, layer_now_ns()));
	if (records_get(metadata, SEALED_KEY)) {
		records_set(&pool, facts, FORMAT_KEY, FORMAT_STACKED);
		pool.failed |= !respell(facts, true);
	}
	return pool_check(&pool, err)
		       ?: records_save(folder_fd, LAYER_METADATA, facts, is_durable, err);
}

int layer_write_facts(int folder_fd, const json_t *metadata, bool is_durable)
{
	return write_facts(folder_fd, metadata, is_durable, &(struct error){ 0 });
}

int layer_save(struct layer *layer, struct error *err)
{
	struct pool *pool = &layer->pool;
	for (size_t i = 0; i < layer->root_count && i < LAYER_ROOTS_MAX; i++)
		records_set(pool, layer->metadata, ROOT_KEYS[i], layer->roots[i]);
	if (layer->is_lasting)
		records_set(pool, layer->metadata, "lasting", "yes");
	else
		json_object_del(layer->metadata, "lasting");
	records_set(pool, layer->metadata, "method", layer->is_copy ? "copy" : "overlay");
	records_set(pool, layer->metadata, "began", pool_printf(pool, "%" PRId64, layer->began_ns));
	return pool_check(pool, err)
		       ?: write_facts(layer->data_fd, layer->metadata,
				      !layer->skips_sync && !layer->is_passing, err);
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
	/* A shadow may be in the way. */
	if (layer->sealed.workspace_count > 0)
		unlinkat(folder_fd, name, 0);
	return mknodat(folder_fd, name, layer->is_copy ? S_IFIFO | S_ISVTX : S_IFCHR, 0) < 0
		       ? -errno
		       : 0;
}

static int stat_key(int layer_fd, const char *key, struct stat *st)
{
	AUTO_CLOSE int fd = tree_open_parent(layer_fd, key, O_PATH);
	if (fd < 0 && fd != -ENOENT && fd != -ENOTDIR && fd != -ELOOP)
		return fd;
	return tree_stat(fd, path_name(key), st) ?: st->st_mode != 0;
}

static int stat_sealed(const struct layer *layer, const char *key, struct stat *st)
{
	int status = 0;
	for (size_t i = 0; status == 0 && i < layer->sealed.workspace_count; i++)
		status = stat_key(layer->sealed.fds[i], key, st);
	return status;
}

int layer_is_sealed(const struct layer *layer, const char *key)
{
	return stat_sealed(layer, key, &(struct stat){ 0 });
}

const char *layer_shadow_stamp(struct pool *pool, const struct stat *st)
{
	if (!st->st_mode || S_ISCHR(st->st_mode))
		return "-";
	return pool_printf(pool, "%o %jd %" PRId64, st->st_mode, (intmax_t)st->st_size,
			   clock_ns(st->st_mtim));
}

bool layer_has(const struct layer *layer, const char *key)
{
	struct stat st;
	int status = stat_key(layer->data_fd, key, &st) ?: stat_sealed(layer, key, &st);
	if (status <= 0 || layer->sealed.workspace_count == 0)
		return status != 0;
	AUTO_POOL struct pool pool = { 0 };
	json_auto_t *shadows = records_load(layer->data_fd, LAYER_SHADOWS, &(struct error){ 0 });
	const char *stamp = records_get(shadows, key);
	return !stamp || !same(stamp, layer_shadow_stamp(&pool, &st));
}

bool layer_is_later(const struct stat *st, int64_t since_ns)
{
	return st->st_mode &&
	       clock_ns(st->st_ctim) + (st->st_ctim.tv_nsec ? 0 : COARSE_CLOCK_NS) > since_ns;
}

bool layer_is_recent(const struct layer *layer, const struct stat *st)
{
	return layer_is_later(st, layer->began_ns);
}

int layer_is_opaque(int folder_fd)
{
	char value = 0;
	if (fgetxattr(folder_fd, LAYER_OPAQUE_XATTR, &value, 1) < 0 && error_is_transient(-errno))
		return -errno;
	return value == 'y';
}

/* Those of overlayfs tell of inodes that the copy doesn't have. */
static bool is_carried(const char *name)
{
	return after_prefix(name, "system.posix_acl_") ||
	       (after_prefix(name, "user.") && !after_prefix(name, "user.overlay."));
}

int layer_copy_xattrs(int from_fd, int to_fd, const char *name)
{
	char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
	AUTO_CLOSE int source = open_exact(from_fd, name, O_RDONLY | O_NONBLOCK), copy = -1;
	ssize_t size = source < 0 ? source : flistxattr(source, names, sizeof(names));
	if (size < 0)
		return error_is_transient(-errno) ? -errno : 0;
	for (const char *at = names; at < names + size; at += strlen(at) + 1) {
		if (!is_carried(at))
			continue;
		ssize_t bytes = fgetxattr(source, at, value, sizeof(value));
		if (bytes < 0 && error_is_transient(-errno))
			return -errno;
		if (bytes >= 0 && copy < 0 && (copy = open_exact(to_fd, name, O_RDONLY)) < 0)
			return copy;
		if (bytes >= 0 && fsetxattr(copy, at, value, (size_t)bytes, 0) < 0 &&
		    errno != EINVAL)
			return -errno;
	}
	return 0;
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
	if (!host.st_mode && of_host)
		return false;
	if (tree_stat(at.own_fd, at.own_name, &own) < 0)
		return true;
	if (!host.st_mode)
		return S_ISCHR(own.st_mode) && layer_is_later(&own, since_ns);
	if (!S_ISDIR(host.st_mode))
		return layer_is_later(of_host ? &host : &own, since_ns);

	AUTO_CLOSE int host_fd = open_exact(at.host_fd, at.host_name, O_PATH | O_DIRECTORY),
		       own_fd = S_ISDIR(own.st_mode)
					? open_exact(at.own_fd, at.own_name, O_RDONLY | O_DIRECTORY)
					: -1;
	if (host_fd < 0 || (S_ISDIR(own.st_mode) && own_fd < 0))
		return true;
	bool is_hidden = at.is_hidden || own_fd < 0 || layer_is_opaque(own_fd) != 0;
	if (of_host ? layer_is_later(&host, since_ns) : is_hidden && layer_is_later(&own, since_ns))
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

static bool any_root_has_changed(const struct layer *layer, int data_fd, bool of_host,
				 int64_t since_ns)
{
	for (size_t i = 0; i < layer->root_count; i++) {
		if (data_fd != layer->data_fd &&
		    stat_key(data_fd, layer_root_name(i), &(struct stat){ 0 }) == 0)
			continue;
		AUTO_CLOSE int fd = open_exact(AT_FDCWD, layer->roots[i], O_PATH | O_DIRECTORY);
		if (fd < 0 || has_changed((struct overlap){ fd, data_fd, ".", layer_root_name(i) },
					  of_host, since_ns))
			return true;
	}
	return false;
}

bool layer_host_has_changed(const struct layer *layer)
{
	for (size_t i = 0; i < layer->sealed.workspace_count; i++)
		if (any_root_has_changed(layer, layer->sealed.fds[i], true, layer->began_ns))
			return true;
	return any_root_has_changed(layer, layer->data_fd, true, layer->began_ns);
}

bool layer_own_has_changed(const struct layer *layer, int64_t since_ns)
{
	return any_root_has_changed(layer, layer->data_fd, false, since_ns);
}
