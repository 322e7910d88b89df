/* Writes a system copy. The host's files may change meanwhile, even by a sandbox's hand. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/progress.h"
#include "base/walk.h"
#include "rootfs/system_copy/list.h"

#define BLOCK_BYTES (4 * KIB)
#define SPARE_BYTES (64 * MIB)
#define COPY_TRIES 3

struct job {
	const struct system_list *list;
	const struct ids *ids;
	int folder_fd, earlier_fd;
	struct timespec began;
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

/* `seen` owns the paths that this sets. */
static void find_links(const struct job *job, json_t *seen)
{
	struct stat earlier = { 0 };
	if (job->earlier_fd >= 0)
		fstat(job->earlier_fd, &earlier);
	for (size_t i = 0; i < job->list->count; i++) {
		struct system_entry *entry = &job->list->entries[i];
		if (is_host_file(entry) &&
		    !(entry->is_unchanged = is_unchanged(job, entry, earlier.st_mtim)))
			entry->first_path = walk_first_path(seen, &entry->st, entry->path);
	}
}

static uint64_t cost_bytes(const struct system_entry *entry)
{
	if (entry->is_unchanged || entry->first_path || S_ISLNK(entry->st.st_mode))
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

static int make_folder(const struct job *job, const char *name, bool is_opaque)
{
	if (mkdirat(job->folder_fd, name, S_IRWXU) < 0)
		return -errno;
	if (!is_opaque)
		return 0;
	AUTO_CLOSE int fd = open_exact(job->folder_fd, name, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fd;
	return fsetxattr(fd, "user.overlay.opaque", "y", 1, 0) < 0 ? -errno : 0;
}

static int create(const struct job *job, const struct system_entry *entry)
{
	const char *name = entry->path + 1;
	if (S_ISDIR(entry->st.st_mode))
		return make_folder(job, name, entry->is_opaque);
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

static int set_attributes(const struct job *job, const char *name, struct stat st)
{
	st.st_atim = st.st_mtim;
	return set_owner(job, name, &st) ?: tree_copy_attributes(&st, job->folder_fd, name);
}

static int write_entry(const struct job *job, const struct system_entry *entry)
{
	const char *name = entry->path + 1;
	if (S_ISCHR(entry->st.st_mode))
		return mknodat(job->folder_fd, name, S_IFCHR, 0) < 0 ? -errno : 0;
	if (entry->is_unchanged && linkat(job->earlier_fd, name, job->folder_fd, name, 0) == 0)
		return 0;
	if (entry->first_path &&
	    linkat(job->folder_fd, entry->first_path + 1, job->folder_fd, name, 0) == 0)
		return 0;
	int status = create(job, entry);
	if (status == -ENOENT && is_host_file(entry))
		return 0;
	return status < 0 || S_ISDIR(entry->st.st_mode) ? status
							: set_attributes(job, name, entry->st);
}

/* Writing in a folder changes its time, so folders come last. */
static int finish_folders(const struct job *job)
{
	int status = 0;
	for (size_t i = job->list->count; status == 0 && i-- > 0;) {
		const struct system_entry *entry = &job->list->entries[i];
		if (S_ISDIR(entry->st.st_mode))
			status = set_attributes(job, entry->path + 1, entry->st);
	}
	struct stat top = { .st_mode = S_IFDIR | 0755, .st_mtim = job->began };
	return status ?: set_attributes(job, ".", top);
}

static int write_entries(void *context, struct error *err)
{
	const struct job *job = context;
	struct progress progress = { job->list->task };
	const struct system_entry *entries = job->list->entries;
	json_auto_t *seen = json_object();
	find_links(job, seen);
	for (size_t i = 0; i < job->list->count; i++)
		progress.total_bytes += cost_bytes(&entries[i]);

	int status = check_room(job, progress.total_bytes, err);
	for (size_t i = 0; status == 0 && i < job->list->count; i++) {
		if ((status = write_entry(job, &entries[i])) < 0)
			fail(err, status, "copy %s", entries[i].path);
		progress_add(&progress, cost_bytes(&entries[i]));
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

	struct job job = { list, ids, folder_fd, earlier_fd, began };
	return pool_check(list->pool, err) ?: ids_run(ids, write_entries, &job, err);
}
