/*
 * WASI's calls on paths. The sandbox's mounts bound them, as they do a native command's.
 *
 * wasi-libc takes "/" for its current folder, and drops a leading slash, so `a/b` and `/a/b` reach
 * us alike. The folder that is preopened as "/" is therefore the real current folder, and the
 * root's entries show through wherever it has none by that name.
 */
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "tiers/wasm/runtime/calls.h"

#define FOLLOWS_LINK 1

enum {
	OPEN_CREATE = 1,
	OPEN_FOLDER = 2,
	OPEN_EXCLUSIVE = 4,
	OPEN_TRUNCATE = 8
};

enum use {
	USE_FIND,
	USE_MAKE,
};

struct place {
	int fd;
	char path[PATH_MAX + 1];
};

/* From an address and a size. */
static int load_string(struct wasm_host *host, const uint64_t *args, char string[PATH_MAX])
{
	if (args[1] >= PATH_MAX)
		return -ENAMETOOLONG;
	if (wasm_engine_load(&host->engine, args[0], string, args[1]) < 0)
		return -EFAULT;
	string[args[1]] = '\0';
	return strlen(string) == args[1] ? 0 : -EINVAL;
}

/* A new name at the top is made in the current folder, unless it is a file that was granted. */
static bool shows_through(const struct place *place, enum use use)
{
	char top[NAME_MAX + 2];
	struct stat st;
	size_t size = strcspn(place->path, "/");
	bool is_top = place->path[size + strspn(place->path + size, "/")] == '\0';
	if (size == 0 || size > NAME_MAX)
		return false;
	snprintf(top, sizeof(top), "/%.*s", (int)size, place->path);
	return fstatat(place->fd, top + 1, &st, AT_SYMLINK_NOFOLLOW) < 0 && stat(top, &st) == 0 &&
	       !(use == USE_MAKE && is_top && S_ISDIR(st.st_mode));
}

static int find_place(struct wasm_host *host, uint64_t number, const uint64_t *path, enum use use,
		      struct place *place)
{
	place->fd = wasm_fd(host, number);
	int status = place->fd < 0 ? -EBADF : load_string(host, path, place->path);
	if (status < 0)
		return status;
	const char *name = host->descriptors[number].name;
	if (!name || !same(name, "/") || !shows_through(place, use))
		return 0;

	memmove(place->path + 1, place->path, strlen(place->path) + 1);
	place->path[0] = '/';
	if (use == USE_MAKE && host->strays.count < WASM_STRAYS_MAX &&
	    !strings_have(&host->strays, place->path))
		strings_add(&host->pool, &host->strays, pool_string(&host->pool, place->path));
	return 0;
}

static int link_flags(uint64_t lookup)
{
	return lookup & FOLLOWS_LINK ? 0 : AT_SYMLINK_NOFOLLOW;
}

static int open_flags(uint64_t lookup, uint64_t how, uint64_t rights)
{
	bool writes = (rights & WASM_RIGHT_WRITE) && !(how & OPEN_FOLDER);
	int access = !writes ? O_RDONLY : rights & WASM_RIGHT_READ ? O_RDWR : O_WRONLY;
	return access | O_CLOEXEC | O_NOCTTY | (lookup & FOLLOWS_LINK ? 0 : O_NOFOLLOW) |
	       (how & OPEN_CREATE ? O_CREAT : 0) | (how & OPEN_FOLDER ? O_DIRECTORY : 0) |
	       (how & OPEN_EXCLUSIVE ? O_EXCL : 0) | (how & OPEN_TRUNCATE ? O_TRUNC : 0);
}

int64_t wasm_path_open(struct wasm_host *host, const uint64_t *args)
{
	struct place place;
	int flags = open_flags(args[1], args[4], args[5]) | wasm_open_flags(args[7]);
	int status =
		find_place(host, args[0], args + 2, flags & O_CREAT ? USE_MAKE : USE_FIND, &place);
	if (status < 0)
		return status;

	struct statfs system;
	AUTO_CLOSE int fd = openat(place.fd, place.path, flags, 0666);
	if (fd < 0 || fstatfs(fd, &system) < 0)
		return -errno;

	/* Through /proc/PID/mem, a module could put native code into the engine, or into us. */
	return system.f_type == PROC_SUPER_MAGIC ? -EACCES : wasm_add_fd(host, take_fd(&fd), NULL);
}

int64_t wasm_path_create_directory(struct wasm_host *host, const uint64_t *args)
{
	struct place place;
	return find_place(host, args[0], args + 1, USE_MAKE, &place)
		       ?: wasm_checked(mkdirat(place.fd, place.path, 0777));
}

int64_t wasm_path_remove_directory(struct wasm_host *host, const uint64_t *args)
{
	struct place place;
	return find_place(host, args[0], args + 1, USE_FIND, &place)
		       ?: wasm_checked(unlinkat(place.fd, place.path, AT_REMOVEDIR));
}

int64_t wasm_path_unlink_file(struct wasm_host *host, const uint64_t *args)
{
	struct place place;
	return find_place(host, args[0], args + 1, USE_FIND, &place)
		       ?: wasm_checked(unlinkat(place.fd, place.path, 0));
}

int64_t wasm_path_filestat_get(struct wasm_host *host, const uint64_t *args)
{
	struct place place;
	struct stat st;
	int status = find_place(host, args[0], args + 2, USE_FIND, &place);
	if (status < 0)
		return status;
	return fstatat(place.fd, place.path, &st, link_flags(args[1])) < 0
		       ? -errno
		       : wasm_store_stat(host, args[4], &st);
}

int64_t wasm_path_filestat_set_times(struct wasm_host *host, const uint64_t *args)
{
	struct place place;
	struct timespec times[2];
	int status = wasm_read_times(args + 4, times)
			     ?: find_place(host, args[0], args + 2, USE_FIND, &place);
	return status ?: wasm_checked(utimensat(place.fd, place.path, times, link_flags(args[1])));
}

int64_t wasm_path_link(struct wasm_host *host, const uint64_t *args)
{
	struct place from, to;
	int status = find_place(host, args[0], args + 2, USE_FIND, &from)
			     ?: find_place(host, args[4], args + 5, USE_MAKE, &to);
	int flags = args[1] & FOLLOWS_LINK ? AT_SYMLINK_FOLLOW : 0;
	return status ?: wasm_checked(linkat(from.fd, from.path, to.fd, to.path, flags));
}

int64_t wasm_path_rename(struct wasm_host *host, const uint64_t *args)
{
	struct place from, to;
	int status = find_place(host, args[0], args + 1, USE_FIND, &from)
			     ?: find_place(host, args[3], args + 4, USE_MAKE, &to);
	return status ?: wasm_checked(renameat(from.fd, from.path, to.fd, to.path));
}

int64_t wasm_path_symlink(struct wasm_host *host, const uint64_t *args)
{
	char target[PATH_MAX];
	struct place place;
	int status = load_string(host, args, target)
			     ?: find_place(host, args[2], args + 3, USE_MAKE, &place);
	return status ?: wasm_checked(symlinkat(target, place.fd, place.path));
}

int64_t wasm_path_readlink(struct wasm_host *host, const uint64_t *args)
{
	struct place place;
	int status = find_place(host, args[0], args + 1, USE_FIND, &place);
	if (status < 0)
		return status;
	ssize_t size = readlinkat(place.fd, place.path, host->buffer, min_u64(args[4], PATH_MAX));
	return size < 0 ? -errno
			: wasm_engine_store(&host->engine, args[3], host->buffer, (size_t)size) ?: size;
}
