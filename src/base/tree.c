#include "base/tree.h"

#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/dir.h"

#define REFLINK _IOW(0x94, 9, int) /* FICLONE, whose header clashes with the C library's */
#define REMOVAL_DEPTH_MAX 32

int tree_list(struct pool *pool, int folder_fd, struct strings *names)
{
	AUTO_DIR struct dir dir;
	dir_open(&dir, folder_fd, ".");
	for (const char *name; (name = dir_next(&dir));)
		strings_add(pool, names, pool_string(pool, name));
	strings_sort(names);
	return pool->failed ? -ENOMEM : dir.error;
}

static int open_part(int root_fd, const char *path, size_t size, int flags)
{
	AUTO_CLOSE int fd = -1;
	for (char part[PATH_MAX];;) {
		const char *end =
			size < sizeof(part) ? path + size : memrchr(path, '/', sizeof(part));
		if (!end)
			return -ENAMETOOLONG;
		bool is_last = end == path + size;
		*(char *)mempcpy(part, path, (size_t)(end - path)) = '\0';
		int next = open_exact(fd < 0 ? root_fd : fd, part[0] ? part : ".",
				      is_last ? flags : O_PATH | O_DIRECTORY);
		if (is_last || next < 0)
			return next;
		close_fd(&fd);
		fd = next;
		size -= (size_t)(end + 1 - path);
		path = end + 1;
	}
}

int tree_open(int root_fd, const char *path, int flags)
{
	return open_part(root_fd, path, strlen(path), flags);
}

int tree_open_parent(int root_fd, const char *path, int flags)
{
	const char *slash = strrchr(path, '/');
	return open_part(root_fd, path, slash ? (size_t)(slash - path) : 0, flags | O_DIRECTORY);
}

int tree_stat(int folder_fd, const char *name, struct stat *st)
{
	*st = (struct stat){ 0 };
	return folder_fd < 0 || fstatat(folder_fd, name, st, AT_SYMLINK_NOFOLLOW) == 0 ||
			       errno == ENOENT
		       ? 0
		       : -errno;
}

int tree_read(int root_fd, const char *path, size_t limit, struct text *text)
{
	AUTO_CLOSE int folder_fd = tree_open_parent(root_fd, path, O_PATH);
	if (folder_fd < 0)
		return folder_fd;
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	char target[PATH_MAX];
	ssize_t size = readlinkat(folder_fd, name, target, sizeof(target));
	if (size < 0)
		return read_exact(folder_fd, name, limit, text);
	text_add(text, target, (size_t)size);
	return text->failed ? -ENOMEM : 0;
}

static int open_locked(int folder_fd, const char *path, int operation)
{
	AUTO_CLOSE int fd = open_exact(folder_fd, path, O_RDONLY | O_DIRECTORY);
	if (fd < 0 || flock(fd, operation) < 0)
		return fd < 0 ? fd : -errno;
	struct stat held = { 0 }, named = { 0 };
	int status = fstat(fd, &held) < 0 ? -errno : stat_exact(folder_fd, path, &named);
	if (status < 0)
		return status;
	return held.st_ino == named.st_ino ? take_fd(&fd) : -ENOENT;
}

int tree_hold(const char *path)
{
	return open_locked(AT_FDCWD, path, LOCK_SH);
}

int tree_seize(int folder_fd, const char *name)
{
	return open_locked(folder_fd, name, LOCK_EX | LOCK_NB);
}

/* A folder that lies too deep is moved to the top, to be removed in the next round. */
static int remove_within(int top_fd, int folder_fd, const char *name, int depth)
{
	struct stat st;
	if (unlinkat(folder_fd, name, 0) == 0 || errno == ENOENT ||
	    unlinkat(folder_fd, name, AT_REMOVEDIR) == 0)
		return 0;
	int status = -errno;
	if (fstatat(folder_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(st.st_mode))
		return status;
	if ((st.st_mode & S_IRWXU) != S_IRWXU && fchmodat(folder_fd, name, S_IRWXU, 0) < 0)
		return -errno;
	if (depth > REMOVAL_DEPTH_MAX) {
		char lifted[48];
		snprintf(lifted, sizeof(lifted), ".deep-%d-%llx", getpid(),
			 (unsigned long long)st.st_ino);
		return renameat(folder_fd, name, top_fd, lifted) < 0 ? -errno : 0;
	}

	AUTO_CLOSE int fd = open_exact(folder_fd, name, O_PATH | O_DIRECTORY);
	for (status = fd < 0 ? fd : 0; status == 0;) {
		AUTO_POOL struct pool pool = { 0 };
		struct strings names = { 0 };
		status = tree_list(&pool, fd, &names);
		for (size_t i = 0; status == 0 && i < names.count; i++)
			status = remove_within(depth == 0 ? fd : top_fd, fd, names.items[i],
					       depth + 1);
		if (status == 0 && unlinkat(folder_fd, name, AT_REMOVEDIR) == 0)
			return 0;
		if (status == 0 && (errno != ENOTEMPTY || names.count == 0))
			status = -errno;
	}
	return status;
}

int tree_remove(int folder_fd, const char *name)
{
	return remove_within(-1, folder_fd, name, 0);
}

int tree_copy_content(int from_fd, int to_fd, off_t size)
{
	if (size == 0 || ioctl(to_fd, REFLINK, from_fd) == 0)
		return 0;
	for (off_t at = 0; at < size;) {
		at = lseek(from_fd, at, SEEK_DATA);
		if (at < 0 && errno == ENXIO)
			break;
		off_t end = at < 0 ? at : lseek(from_fd, at, SEEK_HOLE);
		if (end < 0 || lseek(to_fd, at, SEEK_SET) < 0)
			return -errno;
		for (ssize_t sent; at < end;)
			if ((sent = sendfile(to_fd, from_fd, &at, (size_t)(end - at))) <= 0)
				return sent < 0 ? -errno : -ESTALE;
	}
	return ftruncate(to_fd, size) < 0 ? -errno : 0;
}

int tree_copy_attributes(const struct stat *st, int folder_fd, const char *name)
{
	/* Root by name alone can't give a file away, and has no need to. */
	if (geteuid() == 0 &&
	    fchownat(folder_fd, name, st->st_uid, st->st_gid, AT_SYMLINK_NOFOLLOW) < 0 &&
	    errno != EINVAL && errno != EPERM)
		return -errno;
	mode_t kept = S_ISDIR(st->st_mode) ? 0777 | S_ISVTX | S_ISGID : 0777 | S_ISVTX;
	if (!S_ISLNK(st->st_mode) &&
	    fchmodat(folder_fd, name, st->st_mode & kept, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	return utimensat(folder_fd, name, (struct timespec[]){ st->st_atim, st->st_mtim },
			 AT_SYMLINK_NOFOLLOW) < 0
		       ? -errno
		       : 0;
}

int tree_copy_file(int from_fd, const char *name, const struct stat *st, int to_fd,
		   const char *new_name)
{
	if (S_ISDIR(st->st_mode))
		return mkdirat(to_fd, new_name, 0700) < 0 ? -errno : 0;
	if (S_ISLNK(st->st_mode)) {
		char target[PATH_MAX + 1] = { 0 };
		return readlinkat(from_fd, name, target, PATH_MAX) < 0 ||
				       symlinkat(target, to_fd, new_name) < 0
			       ? -errno
			       : 0;
	}
	if (!S_ISREG(st->st_mode))
		return mknodat(to_fd, new_name, (st->st_mode & S_IFMT) | 0600, 0) < 0 ? -errno : 0;
	AUTO_CLOSE int source = open_regular(from_fd, name, O_RDONLY);
	AUTO_CLOSE int copy =
		source < 0 ? source : create_exact(to_fd, new_name, O_WRONLY | O_EXCL, 0600);
	return copy < 0 ? copy : tree_copy_content(source, copy, st->st_size);
}
