#include "supervisor/saves.h"

#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/helper.h"
#include "base/path.h"
#include "changes/mount/renames.h"
#include "plan/shared_files.h"

#define SAVE_BYTES_MAX (64 * MIB) /* the supervisor waits meanwhile */
#define NAMES_MAX 4096
#define NOT_A_SAVE (-EBUSY)

struct save {
	const char *from, *to, *from_folder, *to_folder;
	const struct handles *handles;
	const struct identity *identity;
};

static struct statx inspect(int fd, const char *path)
{
	struct statx st = { 0 };
	statx(fd, path, AT_EMPTY_PATH, STATX_TYPE | STATX_NLINK | STATX_SIZE | STATX_MNT_ID, &st);
	return st;
}

/* If the host has replaced the file, the mount shows one that nobody would read. */
static bool is_mounted_file(int fd)
{
	struct statx st = inspect(fd, "");
	return S_ISREG(st.stx_mode) && (st.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
	       st.stx_nlink > 0;
}

/* Room is taken first, so that a full disk leaves the old content whole. */
static int overwrite(int from_fd, int to_fd, uint64_t size)
{
	if (size > 0 && fallocate(to_fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size) < 0 &&
	    errno != EOPNOTSUPP)
		return -errno;
	int64_t copied = copy_some(from_fd, to_fd, size);
	if (copied < 0)
		return (int)copied;
	return ftruncate(to_fd, copied) < 0 ? -errno : 0;
}

/* In a process of its own. The new file stays until its content is in place. */
static int save_inside(void *context, struct error *err)
{
	const struct save *save = context;
	(void)err;
	if (notify_imitate(save->handles, save->identity) < 0)
		return NOT_A_SAVE;

	/* A save that has begun must end, even if hutch is killed. */
	prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0);
	int flags = O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
	AUTO_CLOSE int from_fd = open_trusted(AT_FDCWD, save->from, O_RDONLY | flags);
	struct statx from = inspect(from_fd, "");
	if (setsid() < 0 || !S_ISREG(from.stx_mode) || from.stx_size > SAVE_BYTES_MAX ||
	    from.stx_mnt_id != inspect(AT_FDCWD, save->to_folder).stx_mnt_id ||
	    faccessat(AT_FDCWD, save->from_folder, W_OK, AT_EACCESS) < 0)
		return NOT_A_SAVE;
	AUTO_CLOSE int to_fd = open_trusted(AT_FDCWD, save->to, O_WRONLY | flags);
	if (!is_mounted_file(to_fd))
		return NOT_A_SAVE;
	return overwrite(from_fd, to_fd, from.stx_size) ?: (unlink(save->from) < 0 ? -errno : 0);
}

/* It may hold ".." after a link, so it is not cleaned. */
static const char *folder_of(struct pool *pool, const char *path)
{
	return pool_copy(pool, path, (size_t)(strrchr(path, '/') + 1 - path));
}

bool saves_answer(const struct seccomp_notif *call, const struct handles *handles,
		  const struct identity *identity)
{
	if (call->data.nr == SYS_renameat2 && call->data.args[4] != 0)
		return false;
	AUTO_POOL struct pool pool = { 0 };
	const char *to = renames_read_operand(&pool, call, handles, 1);
	AUTO_CLOSE int fd = renames_open_inside(handles->root_fd, to, O_NOFOLLOW);
	const char *from = is_mounted_file(fd) ? renames_read_operand(&pool, call, handles, 0) : "";
	if (from[0] != '/' || to[0] != '/' || !notify_is_pending(handles->listener_fd, call))
		return false;
	struct save save = { from,    to,      folder_of(&pool, from), folder_of(&pool, to),
			     handles, identity };
	int status = pool.failed ? NOT_A_SAVE
				 : helper_run((struct helper){ save_inside, &save },
					      &(struct error){ 0 });
	if (status == NOT_A_SAVE)
		return false;
	ioctl(handles->listener_fd, SECCOMP_IOCTL_NOTIF_SEND,
	      &(struct seccomp_notif_resp){ .id = call->id, .error = status });
	return true;
}

static const char *find_stray(struct pool *pool, const struct layout *layout, int root_fd,
			      const char *folder)
{
	AUTO_CLOSE int fd = open_beneath(root_fd, folder, O_PATH | O_DIRECTORY);
	AUTO_DIR struct dir dir;
	dir_open(&dir, fd, ".");
	const char *name;
	for (size_t count = 0; count < NAMES_MAX && (name = dir_next(&dir)); count++)
		if (!layout_has_step_within(layout, path_join(pool, folder, name)))
			return path_join(pool, folder, name);
	return NULL;
}

void saves_report(const struct layout *layout, const struct handles *handles, struct result *result)
{
	for (const struct step *step = layout->steps; step < layout->steps + layout->count;
	     step++) {
		const char *stray =
			step_holds_shared_file(step) && handles->root_fd >= 0
				? find_stray(&result->pool, layout, handles->root_fd, step->path)
				: NULL;
		if (stray)
			result_deny(
				result, ACTION_HELD_BACK, stray,
				"%s was not kept, since only single files are shared in its folder. To keep what is made there: --write %s",
				stray, step->path);
	}
}
