#include "rootfs/image/place.h"

#include <archive_entry.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/tree.h"

#define NOBODY 65534

struct dated_folder {
	const char *path;
	struct timespec time;
};

/* Where a member goes, and what the layer has there so far. */
struct spot {
	struct pool pool;
	int folder_fd;
	const char *name, *path;
	struct stat st;
};

#define AUTO_SPOT __attribute__((cleanup(spot_close)))

static void spot_close(struct spot *spot)
{
	close_fd(&spot->folder_fd);
	pool_free(&spot->pool);
}

static int spot_open(struct placer *placer, const struct member *member, struct spot *spot)
{
	const char *folder = member->folder;
	spot->folder_fd = stack_open_folder(&placer->stack, &spot->pool, &folder);
	spot->name = member->name;
	spot->path = member_join(&spot->pool, folder, member->name);
	return spot->folder_fd < 0 ? spot->folder_fd
	       : spot->pool.failed ? -ENOMEM
				   : tree_stat(spot->folder_fd, spot->name, &spot->st);
}

/* Of two members with one name, the later counts. */
static int spot_clear(const struct spot *spot)
{
	return spot->st.st_mode != 0 ? tree_remove(spot->folder_fd, spot->name) : 0;
}

static int charge(struct placer *placer, uint64_t bytes, struct error *err)
{
	if (bytes > placer->bytes_max - placer->bytes)
		return refuse(err, "the image unpacks to over %llu GiB",
			      (unsigned long long)(PLACE_BYTES_MAX / KIB / MIB));
	placer->bytes += bytes;
	return 0;
}

static unsigned id_within_range(int64_t id)
{
	return id >= 0 && id < IDS_COUNT ? (unsigned)id : NOBODY;
}

static struct timespec time_of(struct archive_entry *entry)
{
	return (struct timespec){ archive_entry_mtime(entry), archive_entry_mtime_nsec(entry) };
}

/* The others would command overlayfs or the kernel, or pass for hutch's own. */
static bool is_harmless_xattr(const char *key)
{
	return after_prefix(key, "user.") && !after_prefix(key, "user.overlay.") &&
	       !after_prefix(key, "user.hutch.");
}

static int set_xattrs(const struct placer *placer, int fd, struct archive_entry *entry)
{
	unsigned uid = id_within_range(archive_entry_uid(entry)),
		 gid = id_within_range(archive_entry_gid(entry));
	char owner[sizeof("65535:65535")];
	snprintf(owner, sizeof(owner), "%u:%u", uid, gid);
	if (placer->owners == OWNERS_NOTED && (uid || gid) &&
	    fsetxattr(fd, IDS_OWNER_ATTRIBUTE, owner, strlen(owner), 0) < 0)
		return -errno;

	const char *key;
	const void *value;
	size_t size;
	archive_entry_xattr_reset(entry);
	while (archive_entry_xattr_next(entry, &key, &value, &size) == ARCHIVE_OK)
		if (is_harmless_xattr(key) && fsetxattr(fd, key, value, size, 0) < 0)
			return -errno;
	return 0;
}

/* `fd` is the new file or folder, or -1 for what can't have extended attributes. */
static int set_attributes(const struct placer *placer, const struct spot *spot, int fd,
			  struct archive_entry *entry)
{
	if (placer->owners == OWNERS_NONE)
		return 0;
	if (placer->owners == OWNERS_KEPT &&
	    fchownat(spot->folder_fd, spot->name, id_within_range(archive_entry_uid(entry)),
		     id_within_range(archive_entry_gid(entry)), AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	mode_t mode = archive_entry_mode(entry),
	       kept = ACCESSPERMS | S_ISVTX | (S_ISDIR(mode) ? S_ISGID : 0);
	if (!S_ISLNK(mode) && fchmodat(spot->folder_fd, spot->name, mode & kept, 0) < 0)
		return -errno;
	utimensat(spot->folder_fd, spot->name,
		  (struct timespec[]){ time_of(entry), time_of(entry) }, AT_SYMLINK_NOFOLLOW);
	return fd < 0 ? 0 : set_xattrs(placer, fd, entry);
}

static int place_folder(struct placer *placer, const struct spot *spot, struct archive_entry *entry)
{
	int status = 0;
	if (spot->st.st_mode == 0)
		status = mkdirat(spot->folder_fd, spot->name, 0700) < 0 ? -errno : 0;
	else if (!S_ISDIR(spot->st.st_mode))
		status = stack_replace_with_folder(spot->folder_fd, spot->name);
	AUTO_CLOSE int fd =
		status ?: open_exact(spot->folder_fd, spot->name, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fd;
	if (S_ISDIR(spot->st.st_mode))
		fremovexattr(fd, IDS_OWNER_ATTRIBUTE);

	struct dated_folder *folders =
		pool_grow(&placer->pool, placer->folders, placer->folder_count, sizeof(*folders));
	if (!folders)
		return -ENOMEM;
	placer->folders = folders;
	folders[placer->folder_count++] =
		(struct dated_folder){ pool_string(&placer->pool, spot->path), time_of(entry) };
	return set_attributes(placer, spot, fd, entry);
}

/* The holes of a sparse member stay holes. */
static int copy_content(struct archive *archive, int fd, int64_t total, struct error *err)
{
	const void *bytes;
	size_t size;
	int64_t offset, end = 0;
	int result;
	while ((result = archive_read_data_block(archive, &bytes, &size, &offset)) == ARCHIVE_OK) {
		if (offset < end || offset > total || size > (uint64_t)(total - offset))
			return refuse(err, "its content does not fit the size that it claims");
		int status = offset > end && lseek(fd, offset, SEEK_SET) < 0
				     ? -errno
				     : write_all(fd, bytes, size);
		if (status < 0)
			return fail(err, status, "write it");
		end = offset + (int64_t)size;
	}
	if (result != ARCHIVE_EOF)
		return refuse(err, "the archive is damaged: %s",
			      archive_error_string(archive) ?: "it ends too soon");
	return end < total && ftruncate(fd, total) < 0 ? fail(err, -errno, "write it") : 0;
}

static int place_file(struct placer *placer, const struct spot *spot, struct archive *archive,
		      struct archive_entry *entry, struct error *err)
{
	if (charge(placer, (uint64_t)archive_entry_size(entry), err) < 0)
		return err->code;
	AUTO_CLOSE int fd =
		spot_clear(spot)
			?: create_exact(spot->folder_fd, spot->name, O_WRONLY | O_EXCL, 0600);
	if (fd < 0)
		return fail(err, fd, "create it");
	if (copy_content(archive, fd, archive_entry_size(entry), err) < 0)
		return err->code;
	int status = set_attributes(placer, spot, fd, entry);
	return status < 0 ? fail(err, status, "set its attributes") : 0;
}

static int place_special(const struct placer *placer, const struct spot *spot,
			 struct archive_entry *entry)
{
	int status = spot_clear(spot);
	if (status == 0 &&
	    (archive_entry_filetype(entry) == AE_IFLNK
		     ? symlinkat(archive_entry_symlink(entry) ?: "", spot->folder_fd, spot->name)
		     : mkfifoat(spot->folder_fd, spot->name, 0600)) < 0)
		return -errno;
	return status ?: set_attributes(placer, spot, -1, entry);
}

/* A whiteout speaks only of the layers below, wherever it stands in the archive. */
static int place_whiteout(struct placer *placer, const struct spot *spot)
{
	if (spot->st.st_mode != 0)
		return S_ISDIR(spot->st.st_mode) ? stack_make_opaque(spot->folder_fd, spot->name)
						 : 0;

	/* In a folder that no other layer has, overlayfs would list the whiteout itself. */
	struct sighting seen;
	int status = stack_look(&placer->stack, spot->path, &seen);
	if (status < 0 || seen.st.st_mode == 0) {
		placer->stack.leans = true;
		return status;
	}
	return mknodat(spot->folder_fd, spot->name, S_IFCHR, 0) < 0 ? -errno : 0;
}

/* A file of a lower layer is copied up first, so that both names are still one file. */
static int place_hard_link(struct placer *placer, const struct spot *spot, const char *typed,
			   struct error *err)
{
	AUTO_SPOT struct spot target = { .folder_fd = -1 };
	struct member member;
	struct sighting seen = { 0 };
	if (member_parse(&target.pool, typed, &member, err) < 0)
		return error_prefix(err, "the target of this hard link");
	if (member.role != MEMBER_FILE)
		return refuse(err, "it is a hard link to %.200s, which is not a file", typed);
	int status = spot_open(placer, &member, &target)
			     ?: stack_look(&placer->stack, target.path, &seen);
	if (status < 0)
		return fail(err, status, "link it to %.200s", typed);
	if (seen.st.st_mode == 0 && strings_have(&placer->devices, target.path))
		return 0;
	if (seen.st.st_mode == 0 || S_ISDIR(seen.st.st_mode))
		return refuse(err, "it is a hard link to %.200s, which is not a file of the image",
			      typed);
	if (seen.layer > 0 && charge(placer, (uint64_t)seen.st.st_size, err) < 0)
		return err->code;
	if (seen.layer > 0)
		status = stack_copy_up(&placer->stack, target.path, &seen, target.folder_fd);
	if (status == 0 && !same(target.path, spot->path) && (status = spot_clear(spot)) == 0 &&
	    linkat(target.folder_fd, target.name, spot->folder_fd, spot->name, 0) < 0)
		status = -errno;
	return status < 0 ? fail(err, status, "link it to %.200s", typed) : 0;
}

static int leave_out(struct placer *placer, const struct spot *spot)
{
	strings_add(&placer->pool, &placer->devices, pool_string(&placer->pool, spot->path));
	return placer->pool.failed ? -ENOMEM : 0;
}

int place_member(struct placer *placer, const struct member *member, struct archive *archive,
		 struct archive_entry *entry, struct error *err)
{
	if (member->role == MEMBER_IGNORED)
		return 0;
	AUTO_SPOT struct spot spot = { .folder_fd = -1 };
	int status = spot_open(placer, member, &spot);
	if (status < 0)
		return fail(err, status, "reach its folder");

	mode_t type = archive_entry_filetype(entry);
	if (member->role == MEMBER_OPAQUE)
		status = stack_make_opaque(spot.folder_fd, ".");
	else if (member->role == MEMBER_WHITEOUT)
		status = place_whiteout(placer, &spot);
	else if (archive_entry_hardlink(entry))
		return place_hard_link(placer, &spot, archive_entry_hardlink(entry), err);
	else if (type == AE_IFREG)
		return place_file(placer, &spot, archive, entry, err);
	else if (type == AE_IFDIR)
		status = place_folder(placer, &spot, entry);
	else if (type == AE_IFLNK || type == AE_IFIFO)
		status = place_special(placer, &spot, entry);
	else
		status = leave_out(placer, &spot);
	if (status == 0)
		return 0;
	fail(err, status, "create it");
	return status == -EOPNOTSUPP || (status == -EPERM && member->role != MEMBER_FILE)
		       ? error_advise(
				 err,
				 "The state folder's file system can't hold layers. Set XDG_STATE_HOME to a folder on ext4, XFS or Btrfs")
		       : status;
}

void place_finish(struct placer *placer)
{
	for (size_t i = 0; i < placer->folder_count; i++) {
		const struct dated_folder *folder = &placer->folders[i];
		AUTO_CLOSE int fd =
			tree_open(placer->stack.fds[0], folder->path, O_RDONLY | O_DIRECTORY);
		if (fd >= 0)
			futimens(fd, (struct timespec[]){ folder->time, folder->time });
	}
	pool_free(&placer->pool);
}
