#include "confine/renames.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/path.h"
#include "base/tree.h"
#include "confine/channel.h"
#include "store/layer.h"

#define INTERIM_NAME ".hutch-rename"

bool renames_is_call(const struct seccomp_notif *call)
{
#ifdef SYS_rename
	if (call->data.nr == SYS_rename)
		return true;
#endif
	return call->data.nr == SYS_renameat || call->data.nr == SYS_renameat2;
}

static int move_entries(int from_fd, const char *from, int to_fd, const char *to, int depth);

static int move_entry(int from_fd, const char *name, int to_fd, int depth)
{
	if (renameat(from_fd, name, to_fd, name) == 0)
		return 0;
	if (errno != EXDEV && errno != EACCES && errno != ENOTEMPTY)
		return -errno;
	return move_entries(from_fd, name, to_fd, name, depth + 1)
		       ?: unlinkat(from_fd, name, AT_REMOVEDIR) < 0 ? -errno
								    : 0;
}

/* Leaves the folder `from` empty, and `to` as it was. `to` may be there already. */
static int move_entries(int from_fd, const char *from, int to_fd, const char *to, int depth)
{
	struct stat st;
	if (tree_stat(from_fd, from, &st) < 0 || !S_ISDIR(st.st_mode) || depth > TREE_DEPTH_MAX)
		return -EXDEV;
	if ((mkdirat(to_fd, to, S_IRWXU) < 0 && errno != EEXIST) ||
	    fchmodat(to_fd, to, S_IRWXU, 0) < 0 ||
	    fchmodat(from_fd, from, st.st_mode | S_IRWXU, 0) < 0)
		return -errno;

	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int source = open_exact(from_fd, from, O_PATH | O_DIRECTORY);
	AUTO_CLOSE int target = source < 0 ? source : open_exact(to_fd, to, O_PATH | O_DIRECTORY);
	struct strings names = { 0 };
	int status = target < 0 ? target : tree_list(&pool, source, &names);
	for (size_t i = 0; status == 0 && i < names.count; i++)
		status = move_entry(source, names.items[i], target, depth);
	if (fchmodat(to_fd, to, st.st_mode & ALLPERMS, 0) < 0)
		status = status ?: -errno;
	utimensat(to_fd, to, (struct timespec[]){ st.st_atim, st.st_mtim }, AT_SYMLINK_NOFOLLOW);
	return status;
}

/* With the command's own rights. On failure, what was moved is moved back. */
static int rebuild(const char *parent, const char *name)
{
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, parent, O_PATH | O_DIRECTORY);
	if (fd < 0 || mkdirat(fd, INTERIM_NAME, S_IRWXU) < 0)
		return fd < 0 ? fd : -errno;
	int status = move_entries(fd, name, fd, INTERIM_NAME, 0);
	if (status == 0 && renameat(fd, INTERIM_NAME, fd, name) == 0)
		return 0;
	status = status ?: -errno;
	move_entries(fd, INTERIM_NAME, fd, name, 0);
	unlinkat(fd, INTERIM_NAME, AT_REMOVEDIR);
	return status;
}

/* Whether the host's folder at that path shows through. */
static bool has_lower_part(struct pool *pool, const struct step *share, const char *below)
{
	AUTO_CLOSE int lower_fd =
		open_exact(AT_FDCWD, path_join(pool, share->source, below), O_PATH | O_DIRECTORY);
	AUTO_CLOSE int fd = lower_fd < 0 ? lower_fd : open_exact(AT_FDCWD, share->layer, O_PATH);
	char *rest = (char *)pool_string(pool, below);
	for (const char *name; fd >= 0 && (name = strsep(&rest, "/"));) {
		AUTO_CLOSE int outer_fd = take_fd(&fd);
		fd = open_exact(outer_fd, name, O_RDONLY | O_DIRECTORY);
		if (fd >= 0 && layer_is_opaque(fd))
			return false;
	}
	return lower_fd >= 0;
}

/* A folder that holds a mount can't be renamed anyway. */
static bool needs_rebuilding(struct pool *pool, const struct layout *layout, const char *path)
{
	const struct step *share = NULL;
	for (const struct step *step = layout->steps; step < layout->steps + layout->count;
	     step++) {
		if (path_within(step->path, path))
			return false;
		if (step->layer && path_within(path, step->path))
			share = step;
	}
	return share && has_lower_part(pool, share, path_below(path, share->path));
}

/* Finds where a path of the caller's leads inside the sandbox, if it names a folder. */
static bool find_folder(const struct seccomp_notif *call, int root_fd, int start, uint64_t address,
			char found[PATH_MAX])
{
	char path[PATH_MAX], link[32];
	if (caller_read_path(call, address, path) < 0)
		return false;
	AUTO_CLOSE int start_fd = path[0] == '/' ? -1 : caller_open_fd(call, start);
	struct open_how how = { .flags = O_PATH | O_CLOEXEC | O_NOFOLLOW | O_DIRECTORY,
				.resolve = RESOLVE_NO_MAGICLINKS |
					   (path[0] == '/' ? RESOLVE_IN_ROOT : 0) };
	AUTO_CLOSE int fd = (int)syscall(SYS_openat2, path[0] == '/' ? root_fd : start_fd, path,
					 &how, sizeof(how));
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	ssize_t size = fd < 0 ? -1 : readlink(link, found, PATH_MAX - 1);
	found[size > 0 ? size : 0] = '\0';
	return size > 0 && path_is_clean(found);
}

static int prepare(const char *path, const int *handles, const struct identity *identity,
		   const struct layout *layout)
{
	AUTO_POOL struct pool pool = { 0 };
	if (!needs_rebuilding(&pool, layout, path))
		return 0;
	int status = 0;
	pid_t child = fork();
	if (child == 0)
		_exit(-(caller_imitate(handles, identity)
				?: rebuild(path_parent(&pool, path), path_name(path))));
	while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
		continue;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : 0;
}

void renames_answer(const struct seccomp_notif *call, const int *handles,
		    const struct identity *identity, const struct layout *layout)
{
	/* The calls are rename(from, to) and renameat2(fd, from, fd, to, flags). */
	const __u64 *arguments = call->data.args;
	bool is_at = call->data.nr == SYS_renameat || call->data.nr == SYS_renameat2;
	size_t movers = call->data.nr == SYS_renameat2 && (arguments[4] & RENAME_EXCHANGE) ? 2 : 1;
	int status = 0;
	for (size_t i = 0; status == 0 && i < movers; i++) {
		char path[PATH_MAX];
		if (find_folder(call, handles[READY_ROOT], is_at ? (int)arguments[2 * i] : AT_FDCWD,
				arguments[2 * i + is_at], path) &&
		    caller_waits(handles[READY_LISTENER], call))
			status = prepare(path, handles, identity, layout);
	}

	/* For any other failure, the kernel's own answer is the better one. */
	bool is_full = status == -ENOSPC || status == -EDQUOT;
	struct seccomp_notif_resp answer = { .id = call->id,
					     .error = is_full ? status : 0,
					     .flags = is_full ? 0
							      : SECCOMP_USER_NOTIF_FLAG_CONTINUE };
	ioctl(handles[READY_LISTENER], SECCOMP_IOCTL_NOTIF_SEND, &answer);
}
