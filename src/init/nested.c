#include "init/nested.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/cover.h"
#include "init/mounts.h"

#define WHOLE_PROC "whole-proc"
#define CGROUPS_BYTES_MAX 4096

int nested_add_proc(int scratch_fd, struct error *err)
{
	AUTO_CLOSE int tree_fd = mount_create("proc", NULL, MOUNT_WRITABLE | MOUNT_ATTR_NOEXEC);
	int status = tree_fd < 0 ? tree_fd : 0;
	if (status == 0)
		status = mkdirat(scratch_fd, WHOLE_PROC, 0) < 0
				 ? -errno
				 : mount_attach(tree_fd, scratch_fd, WHOLE_PROC);
	return status < 0 ? fail(err, status, "mount a /proc for --nested") : 0;
}

/* The scratch tmpfs stays private: a later share is prepared there, and nothing can be moved out of
 * a shared mount. */
int nested_share_mounts(int scratch_fd, int root_fd, struct error *err)
{
	AUTO_CLOSE int points_fd = cover_open_pin_points(scratch_fd);
	int status = points_fd < 0 ? points_fd : mount_make_shared(root_fd);
	return status < 0 ? fail(err, status, "share the mounts for --nested") : 0;
}

/* Each line is NUMBER:HIERARCHY:PATH. A list that can't be read in full gives false. */
static bool all_cgroups(bool (*holds)(const char *hierarchy, const char *path))
{
	char text[CGROUPS_BYTES_MAX], *rest = text;
	int size = read_small(AT_FDCWD, "/proc/self/cgroup", text, sizeof(text));
	if (size <= 0 || size >= (int)sizeof(text) - 1)
		return false;
	while (rest && rest[0]) {
		char *line = strsep(&rest, "\n");
		strsep(&line, ":");
		const char *hierarchy = strsep(&line, ":");
		if (!line || !holds(hierarchy, line))
			return false;
	}
	return true;
}

/* Whoever delegates a cgroup hands over its folder, and the owner of that could chmod it. */
static bool is_read_only(const char *hierarchy, const char *path)
{
	(void)path;
	struct stat st;
	AUTO_CLOSE int fd = mount_create_cgroup(hierarchy, MOUNT_READ_ONLY);
	return fd >= 0 && fstat(fd, &st) == 0 && st.st_uid != getuid() &&
	       !(st.st_mode & (S_IWGRP | S_IWOTH));
}

bool nested_cgroups_are_read_only(void)
{
	return all_cgroups(is_read_only);
}

static bool is_top(const char *hierarchy, const char *path)
{
	(void)hierarchy;
	return same(path, "/");
}

bool nested_cgroups_are_hidden(void)
{
	int saved = errno;
	bool are_hidden = all_cgroups(is_top);
	errno = saved;
	return are_hidden;
}
