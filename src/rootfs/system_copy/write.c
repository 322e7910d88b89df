/* Writes a system copy. The host's files may change meanwhile, even by a sandbox's hand. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/progress.h"
#include "base/tree.h"
#include "rootfs/system_copy/list.h"

#define BLOCK_BYTES (4 * KIB)
#define SPARE_BYTES (64 * MIB)
#define COPY_TRIES 3

/* How an entry comes to be. Any other value is the index of an entry for the same file. */
#define WAY_WRITTEN SIZE_MAX
#define WAY_SHARED (SIZE_MAX - 1) /* with the earlier copy */

struct job {
	const struct system_list *list;
	const struct ids *ids;
	int folder_fd, earlier_fd;
	struct timespec began;
	size_t *ways;
};

static bool is_host_file(const struct system_entry *entry)
{
	return S_ISREG(entry->st.st_mode) && !entry->text;
}

/* No one can set a ctime, so it tells of a change that kept the size and mtime. */
static bool is_unchanged(const struct job *job, const struct system_entry *entry,
			 struct timespec since)
{
	struct stat old;
	return clock_ns(entry->st.st_ctim) < clock_ns(since) &&
	       stat_exact(job->earlier_fd, entry->path + 1, &old) == 0 &&
	       old.st_mode == (entry->st.st_mode & ~(mode_t)(S_ISUID | S_ISGID)) &&
	       old.st_size == entry->st.st_size &&
	       clock_ns(old.st_mtim) == clock_ns(entry->st.st_mtim);
}

static size_t first_name(json_t *inodes, const struct stat *st, size_t index)
{
	char key[48];
	snprintf(key, sizeof(key), "%jx %jx", (uintmax_t)st->st_dev, (uintmax_t)st->st_ino);
	const json_t *first = json_object_get(inodes, key);
	if (!first)
		json_object_set_new(inodes, key, json_integer((json_int_t)index));
	return first ? (size_t)json_integer_value(first) : WAY_WRITTEN;
}

static void choose_ways(const struct job *job)
{
	struct stat earlier = { 0 };
	if (job->earlier_fd >= 0)
		fstat(job->earlier_fd, &earlier);
	json_t *inodes = json_object();
	for (size_t i = 0; i < job->list->count; i++) {
		const struct system_entry *entry = &job->list->entries[i];
		job->ways[i] = WAY_WRITTEN;
		if (is_host_file(entry) && is_unchanged(job, entry, earlier.st_mtim))
			job->ways[i] = WAY_SHARED;
		else if (is_host_file(entry) && entry->st.st_nlink > 1)
			job->ways[i] = first_name(inodes, &entry->st, i);
	}
	json_decref(inodes);
}

static uint64_t cost_bytes(const struct job *job, size_t index)
{
	const struct system_entry *entry = &job->list->entries[index];
	if (job->ways[index] != WAY_WRITTEN || S_ISLNK(entry->st.st_mode))
		return 0;
	return max_u64(BLOCK_BYTES, (uint64_t)entry->st.st_blocks * S_BLKSIZE);
}

static int check_room(const struct job *job, uint64_t bytes, struct error *err)
{
	struct statvfs disk;
	if (fstatvfs(job->folder_fd, &disk) < 0)
		return fail(err, -errno, "measure the free space");
	uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
	if (free_bytes < bytes + SPARE_BYTES)
		refuse(err, "it needs %" PRIu64 " MiB, and %" PRIu64 " MiB are free",
		       (bytes + SPARE_BYTES) / MIB + 1, free_bytes / MIB);
	else if (disk.f_files > 0 && disk.f_favail < job->list->count)
		refuse(err, "it has %zu files, and the disk can take %ju more", job->list->count,
		       (uintmax_t)disk.f_favail);
	else
		return 0;
	return error_advise(err, "Make room, set XDG_STATE_HOME to another disk, or use --image");
}

/* Gives -ENOENT if the file is no longer there for everyone to read. */
static int copy_file(const struct job *job, const char *path)
{
	for (int tries = 0; tries < COPY_TRIES; tries++) {
		struct stat before, after;
		if (stat_exact(AT_FDCWD, path, &before) < 0 || !system_is_public_file(&before))
			return -ENOENT;
		int status = tree_copy_file(AT_FDCWD, path, &before, job->folder_fd, path + 1);
		if (stat_exact(AT_FDCWD, path, &after) == 0 && after.st_ino == before.st_ino &&
		    clock_ns(after.st_ctim) == clock_ns(before.st_ctim))
			return status == -EACCES ? -ENOENT : status;
		if (unlinkat(job->folder_fd, path + 1, 0) < 0 && errno != ENOENT)
			return -errno;
	}
	return -ESTALE;
}

static int create(const struct job *job, const struct system_entry *entry)
{
	const char *name = entry->path + 1;
	if (S_ISDIR(entry->st.st_mode))
		return mkdirat(job->folder_fd, name, S_IRWXU) < 0 ? -errno : 0;
	if (S_ISLNK(entry->st.st_mode))
		return symlinkat(entry->text, job->folder_fd, name) < 0 ? -errno : 0;
	if (!entry->text)
		return copy_file(job, entry->path);
	AUTO_CLOSE int fd = create_exact(job->folder_fd, name, O_WRONLY | O_EXCL, 0600);
	return fd < 0 ? fd : write_all(fd, entry->text, entry->size);
}

static int set_owner(const struct job *job, const char *name, const struct stat *st)
{
	if (job->ids->has_range)
		return fchownat(job->folder_fd, name, st->st_uid, st->st_gid, AT_SYMLINK_NOFOLLOW) <
				       0
			       ? -errno
			       : 0;
	if (S_ISLNK(st->st_mode) || (st->st_uid == 0 && st->st_gid == 0))
		return 0;
	char owner[24];
	int size = snprintf(owner, sizeof(owner), "%u:%u", st->st_uid, st->st_gid);
	AUTO_CLOSE int fd = open_exact(job->folder_fd, name, O_RDONLY);
	if (fd < 0)
		return fd;
	return fsetxattr(fd, IDS_OWNER_ATTRIBUTE, owner, (size_t)size, 0) < 0 ? -errno : 0;
}

static int set_attributes(const struct job *job, const char *name, const struct stat *st)
{
	int status = set_owner(job, name, st);
	if (status < 0)
		return status;
	mode_t kept = ACCESSPERMS | S_ISVTX | (S_ISDIR(st->st_mode) ? S_ISGID : 0);
	const struct timespec times[] = { st->st_mtim, st->st_mtim };
	return (!S_ISLNK(st->st_mode) &&
		fchmodat(job->folder_fd, name, st->st_mode & kept, 0) < 0) ||
			       utimensat(job->folder_fd, name, times, AT_SYMLINK_NOFOLLOW) < 0
		       ? -errno
		       : 0;
}

static int write_entry(const struct job *job, size_t index)
{
	const struct system_entry *entries = job->list->entries, *entry = &entries[index];
	const char *name = entry->path + 1;
	size_t way = job->ways[index];
	if (way == WAY_SHARED && linkat(job->earlier_fd, name, job->folder_fd, name, 0) == 0)
		return 0;
	if (way < index &&
	    linkat(job->folder_fd, entries[way].path + 1, job->folder_fd, name, 0) == 0)
		return 0;
	int status = create(job, entry);
	if (status == -ENOENT && is_host_file(entry))
		return 0;
	return status < 0 || S_ISDIR(entry->st.st_mode) ? status
							: set_attributes(job, name, &entry->st);
}

/* Writing in a folder changes its time, so folders come last. */
static int finish_folders(const struct job *job)
{
	int status = 0;
	for (size_t i = job->list->count; status == 0 && i-- > 0;) {
		const struct system_entry *entry = &job->list->entries[i];
		if (S_ISDIR(entry->st.st_mode))
			status = set_attributes(job, entry->path + 1, &entry->st);
	}
	struct stat top = { .st_mode = S_IFDIR | 0755, .st_mtim = job->began };
	return status ?: set_attributes(job, ".", &top);
}

static int write_entries(void *context, struct error *err)
{
	const struct job *job = context;
	struct progress progress = { "copying the system folders for --sudo" };
	choose_ways(job);
	for (size_t i = 0; i < job->list->count; i++)
		progress.total_bytes += cost_bytes(job, i);

	int status = check_room(job, progress.total_bytes, err);
	for (size_t i = 0; status == 0 && i < job->list->count; i++) {
		if ((status = write_entry(job, i)) < 0)
			fail(err, status, "copy %s", job->list->entries[i].path);
		progress_add(&progress, cost_bytes(job, i));
	}
	if (status == 0 && (status = finish_folders(job)) < 0)
		fail(err, status, "set the folders' owners and modes");

	/* Or a crash could leave empty files under the name of a finished copy. */
	if (status == 0 && syncfs(job->folder_fd) < 0)
		status = fail(err, -errno, "write to the disk");
	progress_end(&progress);
	return status;
}

int system_list_write(const struct system_list *list, const struct ids *ids, int folder_fd,
		      int earlier_fd, struct timespec began, struct error *err)
{
	size_t *ways = pool_alloc(list->pool, list->count * sizeof(*ways));
	struct job job = { list, ids, folder_fd, earlier_fd, began, ways };
	return pool_check(list->pool, err) ?: ids_run(ids, write_entries, &job, err);
}
