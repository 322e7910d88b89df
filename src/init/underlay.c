#include "init/underlay.h"

#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/tree.h"
#include "init/mounts.h"

#define LOWER "underlay" /* in the scratch tmpfs, which is the current folder */

/* Copies what `to_fd` lacks. The depth was bounded when the folder was made. */
static int merge(int from_fd, const char *folder, int to_fd, const char *new_folder)
{
	AUTO_CLOSE int fd = open_exact(to_fd, new_folder, O_PATH | O_DIRECTORY);
	if (fd < 0)
		return fd == -ENOTDIR || fd == -ELOOP ? 0 : fd;
	AUTO_DIR struct dir dir;
	int status = dir_open(&dir, from_fd, folder);
	for (const char *name; status >= 0 && (name = dir_next(&dir));) {
		struct stat st;
		if (fstatat(dir.fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			return -errno;
		status = tree_copy_file(dir.fd, name, &st, fd, name);
		if (status == 0 && !S_ISLNK(st.st_mode) &&
		    fchmodat(fd, name, st.st_mode & ACCESSPERMS, 0) < 0)
			return -errno;
		if (status == 0 || status == -EEXIST)
			status = S_ISDIR(st.st_mode) ? merge(dir.fd, name, fd, name) : 0;
	}
	return status < 0 ? status : dir.error;
}

int underlay_mount(const struct root *root, const struct step *step, const char *site,
		   struct error *err)
{
	AUTO_CLOSE int lower_fd = root->identity->by_root ? root->take_share(root->context, err)
							  : mount_clone_share(step, err);
	if (lower_fd < 0)
		return lower_fd;
	char options[NAME_MAX], target[NAME_MAX];
	snprintf(target, sizeof(target), "%s%s", site, step->path);
	snprintf(options, sizeof(options), "userxattr,xino=off,lowerdir=%s:" LOWER, step->source);
	int status = mkdir(step->source, 0755) < 0 || mkdir(LOWER, 0700) < 0
			     ? -errno
			     : mount_attach(lower_fd, AT_FDCWD, LOWER);

	/* A file in a tmpfs keeps the memory policy that any reader gives it. */
	if (status == 0 && root->template.kind == TEMPLATE_MAKE &&
	    mount("hutch", step->source, "ramfs", MS_NOSUID | MS_NODEV, "mode=0755") < 0)
		status = -errno;

	/* Some hosts allow an ordinary user no overlay, and some file systems can't be in one. */
	if (status == 0 &&
	    mount("hutch", target, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, options) < 0)
		status = merge(AT_FDCWD, LOWER, AT_FDCWD, step->source)
				 ?: mount_bind(step->source, target, MOUNT_READ_ONLY);
	return status < 0 ? fail(err, status, "mount %s", step->path) : 0;
}

/* An overlay remembers that a name was missing, until it is configured again. */
int underlay_refresh(int root_fd, const struct step *step)
{
	AUTO_CLOSE int fd = (int)syscall(SYS_fspick, root_fd, step->path + 1,
					 FSPICK_CLOEXEC | FSPICK_SYMLINK_NOFOLLOW);
	return fd < 0 || syscall(SYS_fsconfig, fd, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) < 0
		       ? -errno
		       : 0;
}
