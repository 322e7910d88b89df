#include "sandbox/disarm.h"

#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"

#define NAME_KEPT_MAX 200 /* leaves room for the suffix within NAME_MAX */

void disarm_open_up(const char *folder)
{
	struct stat st;
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, folder, O_PATH | O_DIRECTORY);
	if (fd < 0 || fstat(fd, &st) < 0 || st.st_uid != geteuid() ||
	    (st.st_mode & S_IRWXU) == S_IRWXU)
		return;

	/* fchmod() doesn't take an O_PATH descriptor, and no other kind can be had. */
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	chmod(path, (st.st_mode & 07777) | S_IRWXU);
}

/* The command may have taken the plain name, but it can't guess the second. */
static int rename_aside(struct pool *pool, int folder_fd, const char *name, const char **new_name)
{
	*new_name = pool_printf(pool, "%.*s" DISARMED_SUFFIX, NAME_KEPT_MAX, name);
	if (renameat2(folder_fd, name, folder_fd, *new_name, RENAME_NOREPLACE) == 0)
		return 0;

	uint64_t tag;
	if (getrandom(&tag, sizeof(tag), 0) != sizeof(tag))
		return -errno;
	*new_name = pool_printf(pool, "%.*s.%llx" DISARMED_SUFFIX, NAME_KEPT_MAX, name,
				(unsigned long long)tag);
	return renameat(folder_fd, name, folder_fd, *new_name) < 0 ? -errno : 0;
}

bool disarm_path(const char *path, const char *what, struct result *result)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *folder = path_parent(&pool, path), *new_name = "";
	disarm_open_up(folder);
	AUTO_CLOSE int folder_fd = open_exact(AT_FDCWD, folder, O_PATH | O_DIRECTORY);
	int status = folder_fd < 0 ? folder_fd
				   : rename_aside(&pool, folder_fd, path_name(path), &new_name);

	/* Another run in the same folder may have got there first. */
	if (status == 0)
		result_deny(
			result, "disarmed", path,
			"disarmed %s: it is %s, and was written during the run. It is kept as %s",
			path, what, new_name);
	else if (status != -ENOENT)
		result_deny(
			result, "reported", path,
			"%s is %s, was written during the run, and can't be disarmed (%s). Look at it "
			"before you run git there",
			path, what, error_reason(status));
	return status == 0;
}

void disarm_config(const char *path, const char *what, const struct gitconfig *safe,
		   struct result *result)
{
	struct stat st;
	if (stat_exact(AT_FDCWD, path, &st) < 0 || !disarm_path(path, what, result) ||
	    safe->count == 0)
		return;

	AUTO_TEXT struct text text = { 0 };
	gitconfig_write(safe, &text);
	AUTO_CLOSE int fd = create_exact(AT_FDCWD, path, O_WRONLY | O_EXCL, st.st_mode & 0666);
	int status = fd < 0 ? fd : write_all(fd, text_string(&text), text.size);
	if (status == 0 && geteuid() == 0 && fchown(fd, st.st_uid, st.st_gid) < 0)
		status = -errno;
	if (status < 0)
		result_deny(result, "reported", path,
			    "cannot write the safe settings back to %s: %s", path,
			    error_reason(status));
}
