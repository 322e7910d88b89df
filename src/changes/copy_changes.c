#include "changes/copy_changes.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sha2.h>
#include <signal.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "changes/copy_layer.h"

/*
 * A path's key is a hash, which bounds its size. A file's record is its stamp. A folder's is a
 * letter for its kind, its stamp, and a slash before each of its names.
 */
#define KEY_BYTES 24
#define PLAIN 'd'
#define OPAQUE 'o'
#define UNKNOWN "?"

/* A power cut may have emptied a copy's files, so a copy is built on only until the next boot. */
#define BOOT "boot"

/* Before a path in the workspace at which a copy has a whiteout that the layer doesn't have. */
#define HIDDEN "hidden "
#define HIDDEN_MAX 4096

struct job {
	struct pool pool;
	struct copier copier;
	const json_t *before;
	json_t *after;
	const struct layer *layer;
	int64_t began_ns;
	size_t hidden_count;
	bool has_changed;
};

struct folder {
	struct job *job;
	struct folder *outer;
	const struct walk_entry *entry;
	const char *key;
	bool is_new; /* the last copy has nothing that shows through it */
	int to_fd;   /* -1 until something in it has changed */
	struct text names;
};

static const char *key_of(struct pool *pool, const struct folder *folder, const char *name)
{
	char hex[SHA256_DIGEST_STRING_LENGTH];
	const char *both = pool_printf(pool, "%s/%s", folder->key, name);
	return pool_copy(pool, SHA256Data((const uint8_t *)both, strlen(both), hex), KEY_BYTES);
}

/* A second write within one tick of the clock would leave the same time. */
static const char *stamp_of(struct pool *pool, const struct job *job, const struct stat *st)
{
	if (layer_is_later(st, job->began_ns - 1))
		return UNKNOWN;
	return pool_printf(pool, "%ju %" PRId64, (uintmax_t)st->st_ino, clock_ns(st->st_ctim));
}

static int make_folder(struct folder *folder)
{
	folder->job->has_changed = true;
	if (folder->to_fd >= 0)
		return folder->to_fd;
	int outer_fd = make_folder(folder->outer);
	if (outer_fd < 0)
		return outer_fd;
	if (mkdirat(outer_fd, folder->entry->name, 0700) < 0)
		return -errno;
	return folder->to_fd = open_exact(outer_fd, folder->entry->name, O_RDONLY | O_DIRECTORY);
}

/*
 * A write through a mapping changes a file's time only if its page was clean. So if the file is
 * open for writing, which is what denies a lease, its pages are written out first.
 */
static int clean_pages(const struct walk_entry *entry)
{
	AUTO_CLOSE int fd = open_regular(entry->folder_fd, entry->name, O_RDONLY);
	if (fd < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
		return fd < 0 ? fd : 0;
	return sync_file_range(fd, 0, 0,
			       SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE |
				       SYNC_FILE_RANGE_WAIT_AFTER) < 0
		       ? -errno
		       : 0;
}

static int take_file(struct folder *outer, const struct walk_entry *entry, const char *key,
		     const char *known)
{
	AUTO_POOL struct pool pool = { 0 };
	struct job *job = outer->job;
	const char *stamp = stamp_of(&pool, job, &entry->st);
	records_set(&job->pool, job->after, key, stamp);
	if (pool.failed)
		return -ENOMEM;
	if (same(known, stamp) && !same(stamp, UNKNOWN))
		return 0;
	int to_fd = make_folder(outer);
	if (to_fd < 0)
		return to_fd;
	return (S_ISREG(entry->st.st_mode) ? clean_pages(entry) : 0)
		       ?: copy_file(&job->copier, entry, to_fd);
}

/* Such a whiteout must not hide a file that the user has made since, and that the sandbox sees. */
static int note_hidden(struct job *job, const char *key, const char *time)
{
	AUTO_POOL struct pool pool = { 0 };
	for (size_t i = 0; i < job->layer->root_count; i++) {
		const char *path = after_prefix(key, pool_printf(&pool, "%s/", layer_root_name(i)));
		if (!path)
			continue;
		const char *own = path_join(&pool, job->layer->roots[i], path);
		int status = stat_exact(AT_FDCWD, own, &(struct stat){ 0 });
		if ((status != -ENOENT && status != -ENOTDIR) || ++job->hidden_count > HIDDEN_MAX)
			return -ESTALE;
		records_set(&job->pool, job->after, pool_printf(&pool, HIDDEN "%s", key), time);
	}
	return pool.failed ? -ENOMEM : 0;
}

/* `names` are those that the folder had. */
static int hide_removed(struct folder *folder, const char *names)
{
	for (const char *at = names; at; at = strchr(at + 1, '/')) {
		AUTO_POOL struct pool pool = { 0 };
		const char *name = pool_copy(&pool, at + 1, strcspn(at + 1, "/"));
		if (records_get(folder->job->after, key_of(&pool, folder, name)))
			continue;
		int fd = pool.failed || folder->job->pool.failed ? -ENOMEM : make_folder(folder);
		struct stat st;
		if (fd < 0 || mknodat(fd, name, S_IFCHR, 0) < 0 ||
		    fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			return fd < 0 ? fd : -errno;
		int status = note_hidden(folder->job, path_join(&pool, folder->entry->path, name),
					 pool_printf(&pool, "%" PRId64, clock_ns(st.st_mtim)));
		if (status < 0)
			return status;
	}
	return 0;
}

static walk_visit_fn take_entry;

static int take_folder(struct folder *outer, const struct walk_entry *entry, const char *key,
		       const char *known, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct job *job = outer->job;
	AUTO_CLOSE int fd = open_exact(entry->folder_fd, entry->name, O_RDONLY | O_DIRECTORY);
	int is_opaque = fd < 0 ? fd : layer_is_opaque(fd);
	if (is_opaque < 0)
		return is_opaque;

	/* One that is no longer opaque has nothing beneath it, so it goes on from the old one. */
	bool goes_on = known[0] == OPAQUE || (known[0] == PLAIN && !is_opaque);
	struct folder folder = { job, outer, entry, key, !goes_on, -1 };
	const char *stamp = stamp_of(&pool, job, &entry->st);
	text_printf(&folder.names, "%c%s", is_opaque ? OPAQUE : PLAIN, stamp);
	const char *rest = after_prefix(known, text_string(&folder.names));
	bool is_same = rest && (!rest[0] || rest[0] == '/') && !same(stamp, UNKNOWN);

	int status = is_same ? 0 : make_folder(&folder);
	if (status >= 0)
		status = walk_folder(entry, take_entry, &folder, err);
	if (status == 0 && goes_on)
		status = hide_removed(&folder, strchr(known, '/'));
	if (status == 0 && folder.to_fd >= 0)
		status = copy_mark_folder(folder.to_fd, is_opaque && !goes_on,
					  fgetxattr(fd, LAYER_ORIGIN_XATTR, NULL, 0) >= 0)
				 ?: copy_attributes(entry, outer->to_fd);
	records_set(&job->pool, job->after, key, text_string(&folder.names));
	job->pool.failed |= folder.names.failed || pool.failed;
	text_free(&folder.names);
	close_fd(&folder.to_fd);
	return status;
}

static int take_entry(const struct walk_entry *found, void *context, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct folder *outer = context;
	struct walk_entry entry = *found;
	if (entry.depth == 1)
		entry.path = entry.name;
	if (!copy_is_content(&entry))
		return 0;
	const char *key = key_of(&pool, outer, entry.name),
		   *known = outer->is_new ? NULL : records_get(outer->job->before, key);
	if (pool.failed)
		return -ENOMEM;
	text_printf(&outer->names, "/%s", entry.name);
	return S_ISDIR(entry.st.st_mode) ? take_folder(outer, &entry, key, known ?: "", err)
					 : take_file(outer, &entry, key, known ?: "");
}

json_t *copy_find_hidden(const json_t *stamps)
{
	json_t *hidden = json_object(), *time;
	const char *key;
	json_object_foreach ((json_t *)stamps, key, time)
		if (after_prefix(key, HIDDEN))
			json_object_set_nocheck(hidden, after_prefix(key, HIDDEN), time);
	return hidden;
}

/* Returns -ESTALE if the last copy can't be built on. */
static int go_on_from_last(struct job *job)
{
	char boot[64] = "";
	read_small(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
	records_set(&job->pool, job->after, BOOT, boot);
	if (job->before && (!boot[0] || !same(records_get(job->before, BOOT) ?: "", boot)))
		return -ESTALE;
	int status = 0;
	json_auto_t *hidden = copy_find_hidden(job->before);
	const char *key;
	json_t *time;
	json_object_foreach (hidden, key, time)
		status = status ?: note_hidden(job, key, json_string_value(time));
	return status;
}

int copy_changes(const struct layer *layer, const json_t *before, json_t *after, int to_fd)
{
	AUTO_POOL struct pool pool = { 0 };
	json_auto_t *seen = json_object();
	struct job *job = pool_alloc(&pool, sizeof(*job));
	struct statfs disk;
	if (!job || !seen || fstatfs(layer->data_fd, &disk) < 0)
		return -ENOMEM;
	job->copier.top_fd = to_fd;
	job->copier.seen = seen;
	job->before = before;
	job->after = after;
	job->layer = layer;

	/* A tmpfs takes no note of writes through a mapping, so no time can be trusted there. */
	job->began_ns = disk.f_type == TMPFS_MAGIC ? 0 : clock_coarse_ns();
	signal(SIGIO, SIG_IGN);
	const struct walk_entry top = walk_top(layer->data_fd, ".", ".");
	struct folder folder = { job, .key = "", .to_fd = to_fd };
	int status = go_on_from_last(job)
			     ?: walk_folder(&top, take_entry, &folder, &(struct error){ 0 });
	text_free(&folder.names);
	if (status == 0 && job->pool.failed)
		status = -ENOMEM;
	pool_free(&job->pool);
	return status ?: job->has_changed;
}
