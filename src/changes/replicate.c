/* Copies a layer as faithfully as a system's files need: owners, hard links and attributes. */
#include <inttypes.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/path.h"
#include "changes/commands.h"

struct replica {
	struct pool pool;
	int top_fd;     /* the folder that holds the copy */
	json_t *linked; /* for each inode with several names, the path of its copy */
	char *names, *value;
};

/* Those of overlayfs, but for one, tell of inodes that the copy doesn't have. */
static bool is_carried(const char *name)
{
	return same(name, LAYER_OPAQUE_XATTR) || after_prefix(name, "system.posix_acl_") ||
	       (after_prefix(name, "user.") && !after_prefix(name, "user.overlay."));
}

static int copy_extended(const struct replica *replica, int from_fd, const char *name, int to_fd,
			 const char *new_name)
{
	AUTO_CLOSE int source = open_exact(from_fd, name, O_RDONLY | O_NONBLOCK), copy = -1;
	ssize_t size = source < 0 ? source : flistxattr(source, replica->names, XATTR_LIST_MAX);
	if (size < 0)
		return error_is_transient(-errno) ? -errno : 0;
	for (const char *at = replica->names; at < replica->names + size; at += strlen(at) + 1) {
		if (!is_carried(at))
			continue;
		ssize_t bytes = fgetxattr(source, at, replica->value, XATTR_SIZE_MAX);
		if (bytes < 0 && error_is_transient(-errno))
			return -errno;
		if (bytes >= 0 && copy < 0 && (copy = open_exact(to_fd, new_name, O_RDONLY)) < 0)
			return copy;
		if (bytes >= 0 && fsetxattr(copy, at, replica->value, (size_t)bytes, 0) < 0 &&
		    errno != EINVAL)
			return -errno;
	}
	return 0;
}

/* Returns whether the file has been copied under another name, and now has this one too. */
static bool link_to_earlier(struct replica *replica, const struct stat *st, int to_fd,
			    const char *path)
{
	if (S_ISDIR(st->st_mode) || st->st_nlink < 2)
		return false;
	const char *key = pool_printf(&replica->pool, "%" PRIu64, (uint64_t)st->st_ino),
		   *earlier = records_get(replica->linked, key);
	AUTO_CLOSE int fd = earlier ? tree_open_parent(replica->top_fd, earlier, O_PATH) : -1;
	if (fd >= 0 && linkat(fd, path_name(earlier), to_fd, path_name(path), 0) == 0)
		return true;
	records_set(&replica->pool, replica->linked, key, path);
	return false;
}

static int copy_entry(struct replica *replica, int from_fd, const char *name, int to_fd,
		      const char *path, int depth);

static int copy_folder(struct replica *replica, int from_fd, const char *name, int to_fd,
		       const char *path, int depth)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	if (mkdirat(to_fd, path_name(path), 0700) < 0)
		return -errno;
	AUTO_CLOSE int source = open_exact(from_fd, name, O_PATH | O_DIRECTORY),
		       copy = open_exact(to_fd, path_name(path), O_PATH | O_DIRECTORY);
	int status = source < 0 ? source : copy < 0 ? copy : tree_list(&pool, source, &names);
	for (size_t i = 0; status == 0 && i < names.count; i++)
		status = copy_entry(replica, source, names.items[i], copy,
				    pool_printf(&pool, "%s/%s", path, names.items[i]), depth + 1);
	return status;
}

static int copy_entry(struct replica *replica, int from_fd, const char *name, int to_fd,
		      const char *path, int depth)
{
	struct stat st;
	const char *new_name = path_name(path);
	int status = depth > TREE_DEPTH_MAX ? -ELOOP : tree_stat(from_fd, name, &st);
	if (status < 0 || (!st.st_mode && depth > 0) || link_to_earlier(replica, &st, to_fd, path))
		return status;
	status = S_ISDIR(st.st_mode) ? copy_folder(replica, from_fd, name, to_fd, path, depth)
				     : tree_copy_file(from_fd, name, &st, to_fd, new_name);
	if (status == 0 && (S_ISDIR(st.st_mode) || S_ISREG(st.st_mode)))
		status = copy_extended(replica, from_fd, name, to_fd, new_name);
	if (status == 0 && geteuid() != 0 && (st.st_uid != geteuid() || st.st_gid != getegid()) &&
	    fchownat(to_fd, new_name, st.st_uid, st.st_gid, AT_SYMLINK_NOFOLLOW) < 0 &&
	    errno != EINVAL && errno != EPERM)
		return -errno;
	return status ?: tree_copy_attributes(&st, to_fd, new_name);
}

int replicate(int from_fd, const char *name, int to_fd, const char *new_name)
{
	struct replica replica = { .top_fd = to_fd, .linked = json_object() };
	replica.names = pool_alloc(&replica.pool, XATTR_LIST_MAX);
	replica.value = pool_alloc(&replica.pool, XATTR_SIZE_MAX);
	int status = replica.pool.failed ? -ENOMEM
					 : copy_entry(&replica, from_fd, name, to_fd, new_name, 0);
	json_decref(replica.linked);
	pool_free(&replica.pool);
	return status;
}
