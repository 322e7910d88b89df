#include "changes/mount/renames.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/helper.h"
#include "base/path.h"
#include "base/tree.h"
#include "store/layer.h"

#define RESOLVE_TRIES_MAX 64

bool renames_is_call(const struct seccomp_notif *call)
{
#ifdef SYS_rename
	if (call->data.nr == SYS_rename)
		return true;
#endif
	return call->data.nr == SYS_renameat || call->data.nr == SYS_renameat2;
}

/* The command may swap any name for a link, so a folder is only ever changed through its
 * descriptor. */
struct mover {
	int own_fds; /* /proc/self/fd, since fchmod() takes no O_PATH descriptor */
	int depth;
};

static int set_mode(struct mover mover, int fd, mode_t mode)
{
	char name[16];
	snprintf(name, sizeof(name), "%d", fd);
	if (fd < 0)
		return fd;
	return fchmodat(mover.own_fds, name, mode & ALLPERMS, 0) < 0 ? -errno : 0;
}

static int move_entries(struct mover mover, int from_fd, const char *from, int to_fd,
			const char *to);

static int move_entry(struct mover mover, int from_fd, const char *name, int to_fd)
{
	if (renameat(from_fd, name, to_fd, name) == 0)
		return 0;
	if (errno != EXDEV && errno != EACCES && errno != ENOTEMPTY)
		return -errno;
	int status = move_entries(mover, from_fd, name, to_fd, name);
	if (status < 0)
		return status;
	return unlinkat(from_fd, name, AT_REMOVEDIR) < 0 ? -errno : 0;
}

/* Leaves the folder `from` empty, and `to` as it was. `to` may be there already. */
static int move_entries(struct mover mover, int from_fd, const char *from, int to_fd,
			const char *to)
{
	struct stat st;
	AUTO_CLOSE int source = open_exact(from_fd, from, O_PATH | O_DIRECTORY);
	if (source < 0 || fstat(source, &st) < 0 || ++mover.depth > TREE_DEPTH_MAX)
		return -EXDEV;
	if (mkdirat(to_fd, to, S_IRWXU) < 0 && errno != EEXIST)
		return -errno;

	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int target = open_exact(to_fd, to, O_PATH | O_DIRECTORY);
	struct strings names = { 0 };
	int status = set_mode(mover, target, S_IRWXU);
	if (status == 0)
		status = set_mode(mover, source, st.st_mode | S_IRWXU);
	if (status == 0 && fchownat(target, "", st.st_uid, st.st_gid, AT_EMPTY_PATH) < 0 &&
	    errno != EINVAL && errno != EPERM)
		status = -errno;
	if (status == 0)
		status = tree_list(&pool, source, &names);
	for (size_t i = 0; status == 0 && i < names.count; i++)
		status = move_entry(mover, source, names.items[i], target);
	if (status == 0)
		status = layer_copy_xattrs(source, target, ".");
	utimensat(to_fd, to, (struct timespec[]){ st.st_atim, st.st_mtim }, AT_SYMLINK_NOFOLLOW);
	int closed = set_mode(mover, target, st.st_mode);
	return status ?: closed;
}

struct rebuilding {
	const char *path;
	const struct handles *handles;
	const struct identity *identity;
};

/* In a process of its own, with the command's rights. On failure, what was moved is moved back. */
static int rebuild(void *context, struct error *err)
{
	const struct rebuilding *job = context;
	AUTO_POOL struct pool pool = { 0 };
	const char *parent = path_parent(&pool, job->path), *name = path_name(job->path);
	(void)err;

	/* A move that has begun must end, even if hutch is killed. */
	prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0);
	char interim[32];
	snprintf(interim, sizeof(interim), ".hutch-rename-%d", getpid());
	struct mover mover = { open_trusted(AT_FDCWD, "/proc/self/fd", O_PATH) };
	AUTO_CLOSE int fd = setsid() < 0 ? -errno : notify_imitate(job->handles, job->identity);
	fd = fd ?: open_exact(AT_FDCWD, parent, O_PATH | O_DIRECTORY);
	if (fd < 0 || mkdirat(fd, interim, S_IRWXU) < 0)
		return fd < 0 ? fd : -errno;
	int status = move_entries(mover, fd, name, fd, interim);
	if (status == 0 && renameat(fd, interim, fd, name) == 0)
		return 0;
	status = status ?: -errno;
	move_entries(mover, fd, interim, fd, name);
	unlinkat(fd, interim, AT_REMOVEDIR);
	return status;
}

/* Whether a folder of the host's or a sealed layer's shows through at that path. */
static bool has_lower_part(struct pool *pool, const struct step *share, const char *below)
{
	AUTO_CLOSE int lower_fd = -ENOENT;
	size_t sealed = step_count_sealed(share);
	for (size_t i = 0; lower_fd < 0 && i < sealed + (share->kind != STEP_KEPT); i++)
		lower_fd = open_exact(
			AT_FDCWD,
			path_join(pool, i < sealed ? share->sealed[i] : share->source, below),
			O_PATH | O_DIRECTORY);
	AUTO_CLOSE int fd = lower_fd < 0 ? lower_fd : open_exact(AT_FDCWD, share->layer, O_PATH);
	char *rest = (char *)pool_string(pool, below);
	for (const char *name; fd >= 0 && (name = strsep(&rest, "/"));) {
		AUTO_CLOSE int outer_fd = take_fd(&fd);
		fd = open_exact(outer_fd, name, O_RDONLY | O_DIRECTORY);
		if (fd >= 0 && layer_is_opaque(fd) > 0)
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
		if (!step_is_cover(step) && path_within(path, step->path))
			share = step->is_overlay ? step : NULL;
	}
	return share && has_lower_part(pool, share, path_below(path, share->path));
}

static const char *path_of_fd(struct pool *pool, int fd)
{
	char path[PATH_MAX];
	ssize_t size =
		fd < 0 ? -1
		       : readlink(pool_printf(pool, "/proc/self/fd/%d", fd), path, sizeof(path));
	return size > 0 && path[0] == '/' ? pool_copy(pool, path, (size_t)size) : "";
}

/* Where a descriptor lies beneath a root, which an engine has in a folder of its own; or "". */
static const char *locate(struct pool *pool, int root_fd, int fd)
{
	const char *root = path_of_fd(pool, root_fd), *path = path_of_fd(pool, fd),
		   *rest = root[0] && path[0] ? path_below(path, root) : NULL;
	return rest ? pool_printf(pool, "/%s", rest) : "";
}

const char *renames_read_operand(struct pool *pool, const struct seccomp_notif *call,
				 const struct handles *handles, size_t which)
{
	/* The calls are rename(from, to) and renameat2(fd, from, fd, to, flags). */
	const __u64 *arguments = call->data.args;
	bool is_at = call->data.nr == SYS_renameat || call->data.nr == SYS_renameat2;
	char path[PATH_MAX];
	if (notify_read_path(call, arguments[is_at ? 2 * which + 1 : which], path) < 0)
		return "";
	for (size_t size = strlen(path); size > 1 && path[size - 1] == '/';)
		path[--size] = '\0';
	if (path[0] == '/')
		return pool_string(pool, path);
	AUTO_CLOSE int start_fd =
		notify_open_fd(call, handles, is_at ? (int)arguments[2 * which] : AT_FDCWD);
	AUTO_CLOSE int root_fd = start_fd >= 0 && handles->engine_root_fd >= 0
					 ? notify_open_fd(call, handles, NOTIFY_ROOT)
					 : -1;
	const char *start =
		root_fd < 0 ? path_of_fd(pool, start_fd) : locate(pool, root_fd, start_fd);
	return start[0] ? path_join(pool, start, path) : "";
}

/* Links are resolved within the sandbox's root, so they can tell the command nothing of the host's.
 */
int renames_open_inside(int root_fd, const char *path, int flags)
{
	struct open_how how = { (unsigned)(flags | O_PATH | O_CLOEXEC),
				.resolve = RESOLVE_NO_MAGICLINKS | RESOLVE_IN_ROOT };
	int fd, tries = 0;

	/* A ".." fails while a rename is under way anywhere. */
	while ((fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how))) < 0 &&
	       errno == EAGAIN && ++tries < RESOLVE_TRIES_MAX)
		continue;
	return fd;
}

/* Spares the copy when the call would fail anyway, as a move to /tmp does. */
static int check_target(struct pool *pool, int root_fd, int from_fd, const char *to, uint64_t flags)
{
	struct stat from, folder;
	struct strings names = { 0 };
	AUTO_CLOSE int folder_fd = renames_open_inside(root_fd, path_parent(pool, to), O_DIRECTORY),
		       fd = renames_open_inside(root_fd, to, O_NOFOLLOW);
	if (fstat(from_fd, &from) < 0 || fstat(folder_fd, &folder) < 0 ||
	    from.st_dev != folder.st_dev ||
	    path_within(path_of_fd(pool, fd < 0 ? folder_fd : fd), path_of_fd(pool, from_fd)))
		return -EINVAL;
	if (fd < 0 || (flags & RENAME_EXCHANGE))
		return 0;
	if (flags & RENAME_NOREPLACE)
		return -EEXIST;
	int status = tree_list(pool, fd, &names);
	if (status < 0)
		return status;
	return names.count > 0 ? -ENOTEMPTY : 0;
}

void renames_answer(const struct seccomp_notif *call, const struct handles *handles,
		    const struct identity *identity, const struct layout *layout)
{
	AUTO_POOL struct pool pool = { 0 };
	uint64_t flags = call->data.nr == SYS_renameat2 ? call->data.args[4] : 0;
	int status = 0, root_fd = handles->root_fd;
	for (size_t i = 0; status == 0 && i < (flags & RENAME_EXCHANGE ? 2 : 1); i++) {
		AUTO_CLOSE int fd =
			renames_open_inside(root_fd, renames_read_operand(&pool, call, handles, i),
					    O_NOFOLLOW | O_DIRECTORY);
		const char *path =
			layout->has_guest ? locate(&pool, root_fd, fd) : path_of_fd(&pool, fd);
		if (path[0] && path_is_clean(path) && needs_rebuilding(&pool, layout, path) &&
		    notify_is_pending(handles->listener_fd, call))
			status = check_target(&pool, root_fd, fd,
					      renames_read_operand(&pool, call, handles, !i), flags)
					 ?: helper_run((struct helper){ rebuild,
									&(struct rebuilding){
										path, handles,
										identity } },
						       &(struct error){ 0 });
	}

	/* The kernel would report these as EXDEV. For any other failure, its answer is the better
	 * one. */
	bool is_ours = status == -ENOSPC || status == -EDQUOT || status == -ENOTEMPTY;
	struct seccomp_notif_resp answer = { .id = call->id,
					     .error = is_ours ? status : 0,
					     .flags = is_ours ? 0
							      : SECCOMP_USER_NOTIF_FLAG_CONTINUE };
	ioctl(handles->listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}
