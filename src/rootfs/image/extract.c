#include "rootfs/image/extract.h"

#include <archive_entry.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/tree.h"

#define NOBODY 65534

struct folder_time {
	const char *path;
	struct timespec time;
};

/* Where a member goes, and what the layer has there so far. */
struct destination {
	struct pool pool;
	int folder_fd;
	const char *name, *path;
	struct stat st;
};

#define AUTO_DESTINATION __attribute__((cleanup(destination_close)))

static void destination_close(struct destination *dest)
{
	close_fd(&dest->folder_fd);
	pool_free(&dest->pool);
}

static int destination_open(struct extractor *extractor, const struct member *member,
			    struct destination *dest)
{
	const char *folder = member->folder;
	dest->folder_fd = stack_open_folder(&extractor->stack, &dest->pool, &folder);
	dest->name = member->name;
	dest->path = member_join(&dest->pool, folder, member->name);
	if (dest->folder_fd < 0)
		return dest->folder_fd;
	return dest->pool.failed ? -ENOMEM : tree_stat(dest->folder_fd, dest->name, &dest->st);
}

/* Of two members with one name, the later counts. */
static int destination_clear(const struct destination *dest)
{
	return dest->st.st_mode != 0 ? tree_remove(dest->folder_fd, dest->name) : 0;
}

static int count_bytes(struct extractor *extractor, uint64_t bytes, struct error *err)
{
	if (bytes > extractor->bytes_max - extractor->bytes)
		return refuse(err, "the image unpacks to over %llu GiB",
			      (unsigned long long)(EXTRACT_BYTES_MAX / KIB / MIB));
	extractor->bytes += bytes;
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

static int set_xattrs(const struct extractor *extractor, int fd, struct archive_entry *entry)
{
	unsigned uid = id_within_range(archive_entry_uid(entry)),
		 gid = id_within_range(archive_entry_gid(entry));
	char owner[sizeof("65535:65535")];
	snprintf(owner, sizeof(owner), "%u:%u", uid, gid);
	if (extractor->owners == OWNERS_NOTED && (uid || gid) &&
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
static int set_attributes(const struct extractor *extractor, const struct destination *dest, int fd,
			  struct archive_entry *entry)
{
	if (extractor->owners == OWNERS_NONE)
		return 0;
	if (extractor->owners == OWNERS_KEPT &&
	    fchownat(dest->folder_fd, dest->name, id_within_range(archive_entry_uid(entry)),
		     id_within_range(archive_entry_gid(entry)), AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	mode_t mode = archive_entry_mode(entry),
	       kept = ACCESSPERMS | S_ISVTX | (S_ISDIR(mode) ? S_ISGID : 0);
	if (!S_ISLNK(mode) && fchmodat(dest->folder_fd, dest->name, mode & kept, 0) < 0)
		return -errno;
	utimensat(dest->folder_fd, dest->name,
		  (struct timespec[]){ time_of(entry), time_of(entry) }, AT_SYMLINK_NOFOLLOW);
	return fd < 0 ? 0 : set_xattrs(extractor, fd, entry);
}

static int extract_folder(struct extractor *extractor, const struct destination *dest,
			  struct archive_entry *entry)
{
	int status = 0;
	if (dest->st.st_mode == 0)
		status = mkdirat(dest->folder_fd, dest->name, 0700) < 0 ? -errno : 0;
	else if (!S_ISDIR(dest->st.st_mode))
		status = stack_replace_with_folder(dest->folder_fd, dest->name);
	AUTO_CLOSE int fd =
		status ?: open_exact(dest->folder_fd, dest->name, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fd;
	if (S_ISDIR(dest->st.st_mode))
		fremovexattr(fd, IDS_OWNER_ATTRIBUTE);

	struct folder_time *folders = pool_grow(&extractor->pool, extractor->folders,
						extractor->folder_count, sizeof(*folders));
	if (!folders)
		return -ENOMEM;
	extractor->folders = folders;
	folders[extractor->folder_count++] =
		(struct folder_time){ pool_string(&extractor->pool, dest->path), time_of(entry) };
	return set_attributes(extractor, dest, fd, entry);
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
		if (offset > end && lseek(fd, offset, SEEK_SET) < 0)
			return fail(err, -errno, "write it");
		int status = write_all(fd, bytes, size);
		if (status < 0)
			return fail(err, status, "write it");
		end = offset + (int64_t)size;
	}
	if (result != ARCHIVE_EOF)
		return refuse(err, "the archive is damaged: %s",
			      archive_error_string(archive) ?: "it ends too soon");
	return end < total && ftruncate(fd, total) < 0 ? fail(err, -errno, "write it") : 0;
}

static int extract_file(struct extractor *extractor, const struct destination *dest,
			struct archive *archive, struct archive_entry *entry, struct error *err)
{
	if (count_bytes(extractor, (uint64_t)archive_entry_size(entry), err) < 0)
		return err->code;
	AUTO_CLOSE int fd =
		destination_clear(dest)
			?: create_exact(dest->folder_fd, dest->name, O_WRONLY | O_EXCL, 0600);
	if (fd < 0)
		return fail(err, fd, "create it");
	if (copy_content(archive, fd, archive_entry_size(entry), err) < 0)
		return err->code;
	int status = set_attributes(extractor, dest, fd, entry);
	return status < 0 ? fail(err, status, "set its attributes") : 0;
}

static int extract_special(const struct extractor *extractor, const struct destination *dest,
			   struct archive_entry *entry)
{
	int status = destination_clear(dest);
	if (status < 0)
		return status;
	if (archive_entry_filetype(entry) == AE_IFLNK)
		status = symlinkat(archive_entry_symlink(entry) ?: "", dest->folder_fd, dest->name);
	else
		status = mkfifoat(dest->folder_fd, dest->name, 0600);
	return status < 0 ? -errno : set_attributes(extractor, dest, -1, entry);
}

/* A whiteout speaks only of the layers below, wherever it stands in the archive. */
static int extract_whiteout(struct extractor *extractor, const struct destination *dest)
{
	if (dest->st.st_mode != 0)
		return S_ISDIR(dest->st.st_mode) ? stack_make_opaque(dest->folder_fd, dest->name)
						 : 0;

	/* In a folder that no other layer has, overlayfs would list the whiteout itself. */
	struct stack_entry seen;
	int status = stack_lookup(&extractor->stack, dest->path, &seen);
	if (status < 0 || seen.st.st_mode == 0) {
		extractor->stack.depends_on_lowers = true;
		return status;
	}
	return mknodat(dest->folder_fd, dest->name, S_IFCHR, 0) < 0 ? -errno : 0;
}

/* A file of a lower layer is copied up first, so that both names are still one file. */
static int extract_hard_link(struct extractor *extractor, const struct destination *dest,
			     const char *typed, struct error *err)
{
	AUTO_DESTINATION struct destination target = { .folder_fd = -1 };
	struct member member;
	struct stack_entry seen = { 0 };
	if (member_parse(&target.pool, typed, &member, err) < 0)
		return error_prefix(err, "the target of this hard link");
	if (member.role != MEMBER_FILE)
		return refuse(err, "it is a hard link to %.200s, which is not a file", typed);
	int status = destination_open(extractor, &member, &target)
			     ?: stack_lookup(&extractor->stack, target.path, &seen);
	if (status < 0)
		return fail(err, status, "link it to %.200s", typed);
	if (seen.st.st_mode == 0 && strings_have(&extractor->devices, target.path))
		return 0;
	if (seen.st.st_mode == 0 || S_ISDIR(seen.st.st_mode))
		return refuse(err, "it is a hard link to %.200s, which is not a file of the image",
			      typed);
	if (seen.layer > 0 && count_bytes(extractor, (uint64_t)seen.st.st_size, err) < 0)
		return err->code;
	if (seen.layer > 0)
		status = stack_copy_up(&extractor->stack, target.path, &seen, target.folder_fd);
	if (status == 0 && !same(target.path, dest->path) &&
	    (status = destination_clear(dest)) == 0 &&
	    linkat(target.folder_fd, target.name, dest->folder_fd, dest->name, 0) < 0)
		status = -errno;
	return status < 0 ? fail(err, status, "link it to %.200s", typed) : 0;
}

static int leave_out(struct extractor *extractor, const struct destination *dest)
{
	strings_add(&extractor->pool, &extractor->devices,
		    pool_string(&extractor->pool, dest->path));
	return extractor->pool.failed ? -ENOMEM : 0;
}

int extract_member(struct extractor *extractor, const struct member *member,
		   struct archive *archive, struct archive_entry *entry, struct error *err)
{
	if (member->role == MEMBER_IGNORED)
		return 0;
	AUTO_DESTINATION struct destination dest = { .folder_fd = -1 };
	int status = destination_open(extractor, member, &dest);
	if (status < 0)
		return fail(err, status, "reach its folder");

	mode_t type = archive_entry_filetype(entry);
	if (member->role == MEMBER_OPAQUE)
		status = stack_make_opaque(dest.folder_fd, ".");
	else if (member->role == MEMBER_WHITEOUT)
		status = extract_whiteout(extractor, &dest);
	else if (archive_entry_hardlink(entry))
		return extract_hard_link(extractor, &dest, archive_entry_hardlink(entry), err);
	else if (type == AE_IFREG)
		return extract_file(extractor, &dest, archive, entry, err);
	else if (type == AE_IFDIR)
		status = extract_folder(extractor, &dest, entry);
	else if (type == AE_IFLNK || type == AE_IFIFO)
		status = extract_special(extractor, &dest, entry);
	else
		status = leave_out(extractor, &dest);
	if (status == 0)
		return 0;
	fail(err, status, "create it");
	if (status == -EOPNOTSUPP || (status == -EPERM && member->role != MEMBER_FILE))
		error_advise(err, "The state folder's file system can't hold layers. Set "
				  "XDG_STATE_HOME to a folder on ext4, XFS or Btrfs");
	return status;
}

void extract_finish(struct extractor *extractor)
{
	for (size_t i = 0; i < extractor->folder_count; i++) {
		const struct folder_time *folder = &extractor->folders[i];
		AUTO_CLOSE int fd =
			tree_open(extractor->stack.fds[0], folder->path, O_RDONLY | O_DIRECTORY);
		if (fd >= 0)
			futimens(fd, (struct timespec[]){ folder->time, folder->time });
	}
	pool_free(&extractor->pool);
}
