#include "init/mounts.h"

#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

#define MOUNTS_BYTES_MAX (64 * MIB)

static int set_attributes(int tree_fd, unsigned flags, struct mount_attr attributes)
{
	return syscall(SYS_mount_setattr, tree_fd, "", AT_EMPTY_PATH | flags, &attributes,
		       sizeof(attributes)) < 0
		       ? -errno
		       : 0;
}

int mount_clone(int dir_fd, const char *name, uint64_t attributes)
{
	AUTO_CLOSE int tree_fd = (int)syscall(SYS_open_tree, dir_fd, name,
					      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE |
						      AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
	if (tree_fd < 0)
		return -errno;

	/* The clone of a shared mount is its peer: what we mount on it would appear on the host. */
	int status = set_attributes(
		tree_fd, AT_RECURSIVE,
		(struct mount_attr){ .attr_set = attributes, .propagation = MS_PRIVATE });
	return status < 0 ? status : take_fd(&tree_fd);
}

uint64_t mount_attributes(const struct step *step)
{
	if (step->kind == STEP_DEVICE)
		return MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID;
	return step->writable || step->kind == STEP_PRIVATE ? MOUNT_WRITABLE : MOUNT_READ_ONLY;
}

int mount_bind(const char *source, const char *target, uint64_t attributes)
{
	struct mount_attr more = { .attr_set = attributes };
	if (mount(source, target, NULL, MS_BIND | MS_REC, NULL) < 0 ||
	    (attributes &&
	     syscall(SYS_mount_setattr, AT_FDCWD, target, AT_RECURSIVE, &more, sizeof(more)) < 0))
		return -errno;
	return 0;
}

int mount_clone_share(const struct step *step, struct error *err)
{
	AUTO_CLOSE int fd = open_exact(
		AT_FDCWD, step_has_underlay(step) ? step->lowers[0] : step->source, O_PATH);
	if (fd < 0)
		return fail(err, fd, "open %s", step->source);

	/* Files are saved over all the time. A folder that was swapped is not the one checked. */
	struct stat st;
	if (fstat(fd, &st) < 0)
		return fail(err, -errno, "inspect %s", step->source);
	bool is_same = step->trusted || (st.st_dev == step->dev && st.st_ino == step->ino);
	if (step->is_dir ? !is_same : S_ISDIR(st.st_mode))
		return refuse(err, "%s was replaced while the sandbox was starting", step->source);

	int tree_fd = mount_clone(fd, "", mount_attributes(step));
	return tree_fd < 0 ? fail(err, tree_fd, "share %s", step->source) : tree_fd;
}

int mount_create(const char *type, const char *const *options, unsigned attributes)
{
	AUTO_CLOSE int context_fd = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
	if (context_fd < 0)
		return -errno;
	for (; options && options[0]; options += 2)
		if (syscall(SYS_fsconfig, context_fd,
			    options[1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, options[0],
			    options[1], 0) < 0)
			return -errno;
	if (syscall(SYS_fsconfig, context_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;

	int tree_fd = (int)syscall(SYS_fsmount, context_fd, FSMOUNT_CLOEXEC, attributes);
	return tree_fd < 0 ? -errno : tree_fd;
}

int mount_create_cgroup(const char *hierarchy, unsigned attributes)
{
	char names[NAME_MAX], *rest = names;
	snprintf(names, sizeof(names), "%s", hierarchy);
	const char *options[16] = { "source", "cgroup" };
	for (size_t count = 2; rest && rest[0] && count + 2 < COUNT_OF(options); count += 2) {
		char *value = strsep(&rest, ",");
		options[count] = strsep(&value, "=");
		options[count + 1] = value;
	}
	return mount_create(hierarchy[0] ? "cgroup" : "cgroup2", options, attributes);
}

int mount_attach(int tree_fd, int dir_fd, const char *name)
{
	unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
	return syscall(SYS_move_mount, tree_fd, "", dir_fd, name, flags) < 0 ? -errno : 0;
}

int mount_make_read_only(int tree_fd)
{
	return set_attributes(tree_fd, AT_RECURSIVE,
			      (struct mount_attr){ .attr_set = MOUNT_READ_ONLY });
}

int mount_make_shared(int tree_fd)
{
	return set_attributes(tree_fd, AT_RECURSIVE,
			      (struct mount_attr){ .propagation = MS_SHARED });
}

int mount_map_owners(int tree_fd, int userns_fd)
{
	struct mount_attr map = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)userns_fd };

	/* A mount further down may not support it. Unmapped, it grants less, never more. */
	return set_attributes(tree_fd, AT_RECURSIVE, map) == 0 ? 0
							       : set_attributes(tree_fd, 0, map);
}

bool mount_lies_beneath(const char *folder)
{
	AUTO_TEXT struct text mounts = { 0 }, needle = { 0 };
	text_put(&needle, " ");
	for (const char *at = folder; *at; at++)
		text_printf(&needle, strchr(" \t\n\\", *at) ? "\\%03o" : "%c", *at);
	text_put(&needle, "/");
	read_trusted("/proc/self/mounts", MOUNTS_BYTES_MAX, &mounts);
	return strstr(text_string(&mounts), text_string(&needle));
}
