/* Copies a layer as faithfully as a system's files need: owners, hard links and attributes. */
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/walk.h"
#include "changes/commands.h"

struct xattr_buffers {
	char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
};

/* Those of overlayfs, but for one, tell of inodes that the copy doesn't have. */
static bool is_carried(const char *name)
{
	return same(name, LAYER_OPAQUE_XATTR) || after_prefix(name, "system.posix_acl_") ||
	       (after_prefix(name, "user.") && !after_prefix(name, "user.overlay."));
}

static int copy_xattrs(struct xattr_buffers *buffers, int from_fd, const char *name, int to_fd,
		       const char *new_name)
{
	AUTO_CLOSE int source = open_exact(from_fd, name, O_RDONLY | O_NONBLOCK), copy = -1;
	ssize_t size = source < 0 ? source : flistxattr(source, buffers->names, XATTR_LIST_MAX);
	if (size < 0)
		return error_is_transient(-errno) ? -errno : 0;
	for (const char *at = buffers->names; at < buffers->names + size; at += strlen(at) + 1) {
		if (!is_carried(at))
			continue;
		ssize_t bytes = fgetxattr(source, at, buffers->value, XATTR_SIZE_MAX);
		if (bytes < 0 && error_is_transient(-errno))
			return -errno;
		if (bytes >= 0 && copy < 0 && (copy = open_exact(to_fd, new_name, O_RDONLY)) < 0)
			return copy;
		if (bytes >= 0 && fsetxattr(copy, at, buffers->value, (size_t)bytes, 0) < 0 &&
		    errno != EINVAL)
			return -errno;
	}
	return 0;
}

static int copy_attributes(const struct walk_entry *entry, int to_fd, const char *name,
			   void *buffers)
{
	const struct stat *st = &entry->st;
	int status = 0;
	if (S_ISDIR(st->st_mode) || S_ISREG(st->st_mode))
		status = copy_xattrs(buffers, entry->folder_fd, entry->name, to_fd, name);

	/* In our user namespace, we can give files to our subordinate ids. */
	if (status == 0 && geteuid() != 0 && (st->st_uid != geteuid() || st->st_gid != getegid()) &&
	    fchownat(to_fd, name, st->st_uid, st->st_gid, AT_SYMLINK_NOFOLLOW) < 0 &&
	    errno != EINVAL && errno != EPERM)
		return -errno;
	return status ?: tree_copy_attributes(st, to_fd, name);
}

int copy_layer(int from_fd, const char *name, int to_fd, const char *new_name)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct walk_entry top = walk_top(from_fd, name, new_name);
	const struct walk_copier copier = { .finish = copy_attributes,
					    .context =
						    pool_alloc(&pool, sizeof(struct xattr_buffers)),
					    .keeps_hard_links = true };
	return pool.failed ? -ENOMEM : walk_copy(&top, to_fd, &copier, &(struct error){ 0 });
}
