#include "rootfs/image/stack.h"

#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/path.h"
#include "base/resolve.h"
#include "base/tree.h"
#include "rootfs/image/member.h"

bool stack_is_opaque(int fd)
{
	char value;
	return fgetxattr(fd, STACK_OPAQUE_XATTR, &value, 1) == 1 && value == 'y';
}

/* Adds the folders in it to `folders`. One that is opaque has no whiteout beneath it. */
static int remove_whiteouts_in(struct pool *pool, int top_fd, const char *folder,
			       struct strings *folders)
{
	AUTO_POOL struct pool scratch = { 0 };
	AUTO_CLOSE int fd = tree_open(top_fd, folder, O_RDONLY | O_DIRECTORY);
	struct strings names = { 0 };
	if (fd < 0)
		return fd;
	int status = stack_is_opaque(fd) ? 0 : tree_list(&scratch, fd, &names);
	for (size_t i = 0; status == 0 && i < names.count; i++) {
		struct stat st = { 0 };
		status = tree_stat(fd, names.items[i], &st);
		if (S_ISDIR(st.st_mode))
			strings_add(pool, folders,
				    member_join(pool, folder, pool_string(pool, names.items[i])));
		else if (stack_is_whiteout(&st) && unlinkat(fd, names.items[i], 0) < 0)
			status = -errno;
	}
	return pool->failed ? -ENOMEM : status;
}

/* In a folder that it doesn't merge with another, overlayfs would list a whiteout itself. */
int stack_make_opaque(int folder_fd, const char *name)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int fd = open_exact(folder_fd, name, O_RDONLY | O_DIRECTORY);
	struct strings folders = { 0 };
	int status = fd < 0 ? fd : remove_whiteouts_in(&pool, fd, "", &folders);
	for (size_t i = 0; status == 0 && i < folders.count; i++)
		status = remove_whiteouts_in(&pool, fd, folders.items[i], &folders);
	if (status < 0)
		return status;
	return fsetxattr(fd, STACK_OPAQUE_XATTR, "y", 1, 0) < 0 ? -errno : 0;
}

int stack_replace_with_folder(int folder_fd, const char *name)
{
	if (unlinkat(folder_fd, name, 0) < 0 || mkdirat(folder_fd, name, 0700) < 0)
		return -errno;
	return stack_make_opaque(folder_fd, name);
}

/* Sets `*hides` if the layers below can't show anything at the path. */
static int look_up_in(int root_fd, const char *path, struct stat *st, bool *hides)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int fd = open_exact(root_fd, ".", O_RDONLY | O_DIRECTORY);
	for (size_t size; fd >= 0; path += size + 1) {
		*hides |= stack_is_opaque(fd);
		size = strcspn(path, "/");
		const char *part = pool_copy(&pool, path, size);
		int status = pool.failed ? -ENOMEM : tree_stat(fd, part, st);
		if (status < 0 || !path[size] || st->st_mode == 0)
			return status;
		if (!S_ISDIR(st->st_mode)) {
			*hides = true;
			st->st_mode = 0;
			return 0;
		}
		int inner_fd = open_exact(fd, part, O_RDONLY | O_DIRECTORY);
		close_fd(&fd);
		fd = inner_fd;
	}
	return fd;
}

int stack_lookup(const struct stack *stack, const char *path, struct stack_entry *seen)
{
	*seen = (struct stack_entry){ 0 };
	bool hides = false;
	for (size_t i = 0; i < stack->count && !hides && seen->st.st_mode == 0; i++) {
		seen->layer = i;
		int status = look_up_in(stack->fds[i], path, &seen->st, &hides);
		if (status < 0)
			return status;
	}
	if (stack_is_whiteout(&seen->st))
		seen->st.st_mode = 0;
	return 0;
}

static int copy_xattrs(int from_folder_fd, int to_folder_fd, const char *name)
{
	AUTO_CLOSE int from_fd = open_exact(from_folder_fd, name, O_RDONLY);
	AUTO_CLOSE int to_fd = from_fd < 0 ? from_fd : open_exact(to_folder_fd, name, O_RDONLY);
	if (to_fd < 0)
		return to_fd;
	char keys[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
	ssize_t size = flistxattr(from_fd, keys, sizeof(keys));
	for (const char *key = keys; key - keys < size; key += strlen(key) + 1) {
		if (!after_prefix(key, "user.") || same(key, STACK_OPAQUE_XATTR))
			continue;
		ssize_t got = fgetxattr(from_fd, key, value, sizeof(value));
		if (got < 0 || fsetxattr(to_fd, key, value, (size_t)got, 0) < 0)
			return -errno;
	}
	return 0;
}

static int set_attributes(int folder_fd, const char *name, const struct stat *st)
{
	const struct timespec times[] = { st->st_mtim, st->st_mtim };
	if (fchownat(folder_fd, name, st->st_uid, st->st_gid, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (!S_ISLNK(st->st_mode) && fchmodat(folder_fd, name, st->st_mode & ALLPERMS, 0) < 0) ||
	    utimensat(folder_fd, name, times, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	return 0;
}

int stack_copy_up(struct stack *stack, const char *path, const struct stack_entry *seen,
		  int folder_fd)
{
	stack->depends_on_lowers = true;
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	mode_t mode = seen->st.st_mode;
	AUTO_CLOSE int from_fd = tree_open_parent(stack->fds[seen->layer], path, O_PATH);
	if (from_fd < 0)
		return from_fd;
	if (S_ISDIR(mode) && mkdirat(folder_fd, name, 0700) < 0)
		return -errno;
	int status = S_ISDIR(mode) ? 0 : tree_copy_file(from_fd, name, &seen->st, folder_fd, name);
	if (status == 0 && (S_ISDIR(mode) || S_ISREG(mode)))
		status = copy_xattrs(from_fd, folder_fd, name);
	return status ?: set_attributes(folder_fd, name, &seen->st);
}

/* Sees to it that the new layer has a folder at `path`, where what was `seen` is no link. */
static int provide_folder(struct stack *stack, const char *path, const char *name,
			  const struct stack_entry *seen)
{
	if (seen->st.st_mode != 0 && !S_ISDIR(seen->st.st_mode))
		return -ENOTDIR;
	if (seen->st.st_mode != 0 && seen->layer == 0)
		return 0;
	stack->implied_count++;
	AUTO_CLOSE int fd = tree_open_parent(stack->fds[0], path, O_PATH);
	if (fd < 0 || seen->st.st_mode != 0)
		return fd < 0 ? fd : stack_copy_up(stack, path, seen, fd);

	stack->depends_on_lowers = true;
	int status = mkdirat(fd, name, 0700) < 0 ? -errno : 0;
	if (status == -EEXIST)
		status = stack_replace_with_folder(fd, name);
	const struct stat plain = { .st_mode = S_IFDIR | 0755, .st_mtim.tv_nsec = UTIME_NOW };
	return status ?: set_attributes(fd, name, &plain);
}

struct walk {
	const char *done; /* a folder of the new layer */
	const char *rest;
	int links;
};

static int follow(struct stack *stack, struct pool *pool, const char *link, size_t layer,
		  struct walk *walk)
{
	AUTO_TEXT struct text target = { 0 };
	int status = ++walk->links > RESOLVE_LINKS_MAX
			     ? -ELOOP
			     : tree_read(stack->fds[layer], link, PATH_MAX, &target);
	stack->depends_on_lowers |= layer > 0;
	if (text_string(&target)[0] == '/')
		walk->done = "";
	walk->rest = pool_printf(pool, "%s%s", text_string(&target), walk->rest);
	return status;
}

static int advance(struct stack *stack, struct pool *pool, struct walk *walk)
{
	size_t size = strcspn(walk->rest, "/");
	const char *part = pool_copy(pool, walk->rest, size), *slash = strrchr(walk->done, '/');
	walk->rest += size;
	if (same(part, ".."))
		walk->done = pool_copy(pool, walk->done, slash ? (size_t)(slash - walk->done) : 0);
	if (same(part, ".") || same(part, ".."))
		return 0;

	const char *path = member_join(pool, walk->done, part);
	struct stack_entry seen = { 0 };
	if (pool->failed)
		return -ENOMEM;
	if (strlen(path) > MEMBER_PATH_BYTES_MAX)
		return -ENAMETOOLONG;
	int status = stack_lookup(stack, path, &seen);
	if (status < 0 || S_ISLNK(seen.st.st_mode))
		return status ?: follow(stack, pool, path, seen.layer, walk);
	walk->done = path;
	return provide_folder(stack, path, part, &seen);
}

int stack_open_folder(struct stack *stack, struct pool *pool, const char **path)
{
	int fd = tree_open(stack->fds[0], *path, O_PATH | O_DIRECTORY);
	if (fd >= 0)
		return fd;
	struct walk walk = { "", *path };
	while (*(walk.rest += strspn(walk.rest, "/"))) {
		int status = advance(stack, pool, &walk);
		if (status < 0)
			return status;
	}
	*path = walk.done;
	return pool->failed ? -ENOMEM : tree_open(stack->fds[0], *path, O_PATH | O_DIRECTORY);
}
