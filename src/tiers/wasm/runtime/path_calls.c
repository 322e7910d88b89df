/*
 * WASI's calls on paths. The sandbox's mounts bound them, as they do a native command's.
 *
 * wasi-libc takes "/" for its current folder, and drops a leading slash, so `a/b` and `/a/b` reach
 * us alike. The folder that is preopened as "/" is therefore the real current folder, and a path
 * leads to the root only where the current folder has no entry by that name.
 */
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "tiers/wasm/runtime/wasi.h"

#define MADE_IN_ROOT_MAX 256
#define FOLLOWS_LINK 1
#define OPEN_CREATE 1
#define OPEN_FOLDER 2
#define OPEN_EXCLUSIVE 4
#define OPEN_TRUNCATE 8

/* A new name at the top is made in the current folder, unless it is a file that was granted. */
static bool leads_to_root(const struct wasi_path *path, bool makes)
{
	char top[NAME_MAX + 2];
	struct stat st;
	size_t size = strcspn(path->name, "/");
	bool is_top = path->name[size + strspn(path->name + size, "/")] == '\0';
	if (size == 0 || size > NAME_MAX)
		return false;
	snprintf(top, sizeof(top), "/%.*s", (int)size, path->name);
	return fstatat(path->fd, top + 1, &st, AT_SYMLINK_NOFOLLOW) < 0 && stat(top, &st) == 0 &&
	       !(makes && is_top && S_ISDIR(st.st_mode));
}

void wasi_resolve(struct wasi_call *call, struct wasi_path *path, bool makes)
{
	path->fd = call->file->fd;
	if (!call->file->preopen || !same(call->file->preopen, "/") || !leads_to_root(path, makes))
		return;
	memmove(path->name + 1, path->name, strlen(path->name) + 1);
	path->name[0] = '/';

	struct strings *made = &call->wasi->made_in_root;
	if (makes && made->count < MADE_IN_ROOT_MAX && !strings_have(made, path->name))
		strings_add(&call->wasi->pool, made, pool_string(&call->wasi->pool, path->name));
}

static int at_flags(uint64_t lookup)
{
	return lookup & FOLLOWS_LINK ? 0 : AT_SYMLINK_NOFOLLOW;
}

static int open_flags(uint64_t lookup, uint64_t oflags, uint64_t rights)
{
	int flags = O_CLOEXEC | O_NOCTTY;
	if ((rights & WASI_RIGHT_WRITE) && !(oflags & OPEN_FOLDER))
		flags |= rights & WASI_RIGHT_READ ? O_RDWR : O_WRONLY;
	flags |= lookup & FOLLOWS_LINK ? 0 : O_NOFOLLOW;
	flags |= oflags & OPEN_CREATE ? O_CREAT : 0;
	flags |= oflags & OPEN_FOLDER ? O_DIRECTORY : 0;
	flags |= oflags & OPEN_EXCLUSIVE ? O_EXCL : 0;
	flags |= oflags & OPEN_TRUNCATE ? O_TRUNC : 0;
	return flags;
}

/* Only the flags tell whether this call makes a file, so it resolves its own path. */
static int64_t path_open(struct wasi_call *call)
{
	struct wasi_path *path = call->paths;
	const uint64_t *args = call->args;
	int flags = open_flags(args[1], args[4], args[5]) | wasi_open_flags(args[7]);
	wasi_resolve(call, path, flags & O_CREAT);

	struct statfs fs;
	AUTO_CLOSE int fd = openat(path->fd, path->name, flags, 0666);
	if (fd < 0 || fstatfs(fd, &fs) < 0)
		return -errno;

	/* Through /proc/PID/mem, a module could put native code into the engine, or into us. */
	if (fs.f_type == PROC_SUPER_MAGIC)
		return -EACCES;
	return wasi_add_fd(call->wasi, take_fd(&fd), NULL);
}

static int64_t path_create_directory(struct wasi_call *call)
{
	return wasi_checked(mkdirat(call->paths->fd, call->paths->name, 0777));
}

static int64_t path_remove_directory(struct wasi_call *call)
{
	return wasi_checked(unlinkat(call->paths->fd, call->paths->name, AT_REMOVEDIR));
}

static int64_t path_unlink_file(struct wasi_call *call)
{
	return wasi_checked(unlinkat(call->paths->fd, call->paths->name, 0));
}

static int64_t path_filestat_get(struct wasi_call *call)
{
	struct stat st;
	if (fstatat(call->paths->fd, call->paths->name, &st, at_flags(call->args[1])) < 0)
		return -errno;
	return wasi_store_stat(call->engine, call->args[4], &st);
}

static int64_t path_filestat_set_times(struct wasi_call *call)
{
	const struct wasi_path *path = call->paths;
	struct timespec times[2];
	if (wasi_read_times(call->args + 4, times) < 0)
		return -EINVAL;
	return wasi_checked(utimensat(path->fd, path->name, times, at_flags(call->args[1])));
}

static int64_t path_link(struct wasi_call *call)
{
	const struct wasi_path *from = &call->paths[0], *to = &call->paths[1];
	int flags = call->args[1] & FOLLOWS_LINK ? AT_SYMLINK_FOLLOW : 0;
	return wasi_checked(linkat(from->fd, from->name, to->fd, to->name, flags));
}

static int64_t path_rename(struct wasi_call *call)
{
	const struct wasi_path *from = &call->paths[0], *to = &call->paths[1];
	return wasi_checked(renameat(from->fd, from->name, to->fd, to->name));
}

static int64_t path_symlink(struct wasi_call *call)
{
	const struct wasi_path *target = &call->paths[0], *link = &call->paths[1];
	return wasi_checked(symlinkat(target->name, link->fd, link->name));
}

static int64_t path_readlink(struct wasi_call *call)
{
	char target[PATH_MAX];
	size_t room = min_u64(call->args[4], sizeof(target));
	ssize_t size = readlinkat(call->paths->fd, call->paths->name, target, room);
	if (size < 0)
		return -errno;
	return wasm_engine_store(call->engine, call->args[3], target, (size_t)size) ?: size;
}

const struct wasi_function WASI_PATH_CALLS[] = {
	{ "path_create_directory", "fnl:i", path_create_directory },
	{ "path_filestat_get", "fipli:i", path_filestat_get },
	{ "path_filestat_set_times", "fiplIIi:i", path_filestat_set_times },
	{ "path_link", "fiplfnl:i", path_link },
	{ "path_open", "fisliIIir:i", path_open },
	{ "path_readlink", "fpliir:i", path_readlink },
	{ "path_remove_directory", "fpl:i", path_remove_directory },
	{ "path_rename", "fplfnl:i", path_rename },
	{ "path_symlink", "slfnl:i", path_symlink },
	{ "path_unlink_file", "fpl:i", path_unlink_file },
	{ NULL },
};
