#include "rootfs/sudo/copy_up.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/sudo.h"

#define LOCK_TRIES 200
#define LOCK_PAUSE_US 1000

/* This changes no owner, but has the overlay copy the file up if it can. */
static bool is_unmapped(int folder_fd, const char *name)
{
	return fchownat(folder_fd, name, (uid_t)-1, (gid_t)-1, AT_SYMLINK_NOFOLLOW) < 0 &&
	       (errno == EOVERFLOW || errno == EPERM);
}

static bool copy_link(int folder_fd, const char *name, const char *new_name)
{
	char target[PATH_MAX + 1] = { 0 };
	return readlinkat(folder_fd, name, target, PATH_MAX) > 0 &&
	       symlinkat(target, folder_fd, new_name) == 0;
}

/* It is synced, since a crash must not leave an empty file in the place of the host's. */
static bool copy_file(int folder_fd, const char *name, const char *new_name, const struct stat *st)
{
	AUTO_CLOSE int from_fd = open_trusted(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	AUTO_CLOSE int to_fd = from_fd < 0 ? from_fd
					   : openat(folder_fd, new_name,
						    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	for (off_t at = 0; to_fd >= 0 && at < st->st_size;)
		if (sendfile(to_fd, from_fd, &at, (size_t)(st->st_size - at)) <= 0)
			return false;
	return to_fd >= 0 && fchmod(to_fd, st->st_mode & ACCESSPERMS) == 0 && fsync(to_fd) == 0;
}

/*
 * Another tracer may have put its copy there meanwhile, which may have been written to since.
 * Anyone in the sandbox can take this lock, so the wait has a bound.
 */
static bool replace(int folder_fd, const char *new_name, const char *name)
{
	AUTO_CLOSE int lock_fd = open_trusted(AT_FDCWD, SUDO_NAMESPACE_PATH, O_RDONLY | O_NONBLOCK);
	for (int i = 0; i < LOCK_TRIES && flock(lock_fd, LOCK_EX | LOCK_NB) < 0; i++)
		usleep(LOCK_PAUSE_US);
	return is_unmapped(folder_fd, name) && renameat(folder_fd, new_name, folder_fd, name) == 0;
}

void copy_up_unmapped(const char *path)
{
	if (!after_prefix(path, "/usr/"))
		return;
	const char *name = strrchr(path, '/') + 1;
	char folder[PATH_MAX], new_name[32];
	snprintf(folder, sizeof(folder), "%.*s", (int)(name - path), path);

	/* A folder that is shared beneath /usr is the host's own, and keeps its files. */
	struct stat usr, parent, st;
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, folder, O_PATH | O_DIRECTORY);
	if (fd < 0 || stat("/usr", &usr) < 0 || fstat(fd, &parent) < 0 ||
	    parent.st_dev != usr.st_dev || fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !(S_ISREG(st.st_mode) || S_ISLNK(st.st_mode)) || !is_unmapped(fd, name))
		return;

	unsigned long long number = 0;
	if (getrandom(&number, sizeof(number), 0) < 0)
		return;
	snprintf(new_name, sizeof(new_name), ".hutch-%llx", number);
	bool is_copied = S_ISLNK(st.st_mode) ? copy_link(fd, name, new_name)
					     : copy_file(fd, name, new_name, &st);

	/* With no range, it is root's already, and 0 may be no id. */
	if (!is_copied ||
	    (fchownat(fd, new_name, 0, 0, AT_SYMLINK_NOFOLLOW) < 0 && errno != EINVAL) ||
	    utimensat(fd, new_name, (struct timespec[]){ st.st_atim, st.st_mtim },
		      AT_SYMLINK_NOFOLLOW) < 0 ||
	    !replace(fd, new_name, name))
		unlinkat(fd, new_name, 0);
}
