#include "supervisor/setgid.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/helper.h"

struct request {
	const struct handles *handles;
	const struct identity *identity;
	int start_fd; /* what `path` is relative to, or stands for if it is empty */
	bool starts_at_root;
	char path[PATH_MAX];
	mode_t mode;
};

static int change_from_inside(void *context, struct error *err)
{
	const struct request *request = context;
	AUTO_CLOSE int own_fds = open_trusted(AT_FDCWD, "/proc/self/fd", O_PATH);
	(void)err;
	if (own_fds < 0 || notify_imitate(request->handles, request->identity) < 0)
		return -EPERM;

	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS };
	if (request->starts_at_root)
		how.resolve |= RESOLVE_IN_ROOT;
	AUTO_CLOSE int fd = request->path[0] ? (int)syscall(SYS_openat2, request->start_fd,
							    request->path, &how, sizeof(how))
					     : fcntl(request->start_fd, F_DUPFD_CLOEXEC, 0);
	struct stat st;
	if (fd < 0 && errno == ENOENT)
		return -ENOENT;
	if (fd < 0 || fstat(fd, &st) < 0 || !(S_ISDIR(st.st_mode) || request->identity->has_sudo))
		return -EPERM;
	mode_t mode = S_ISDIR(st.st_mode) ? request->mode : request->mode & ~(mode_t)S_ISGID;

	/* The folder may be unreadable, and fchmod() doesn't take an O_PATH descriptor. */
	char name[16];
	snprintf(name, sizeof(name), "%d", fd);
	return fchmodat(own_fds, name, mode, 0) < 0 ? -errno : 0;
}

/* An engine's file server keeps /proc/self/fd open, and names files by their numbers there. */
static bool is_in_proc(const struct seccomp_notif *call, const struct handles *handles, int start)
{
	struct statfs fs;
	AUTO_CLOSE int fd = notify_open_fd(call, handles, start);
	return fstatfs(fd, &fs) == 0 && fs.f_type == PROC_SUPER_MAGIC;
}

static int read_request(const struct seccomp_notif *call, struct request *request)
{
	const struct handles *handles = request->handles;

	/* The calls are chmod(path, mode), fchmod(fd, mode) and fchmodat(fd, path, mode). */
	const __u64 *arguments = call->data.args;
	bool is_at = call->data.nr == SYS_fchmodat, has_path = call->data.nr != SYS_fchmod;
	int start = is_at || !has_path ? (int)arguments[0] : AT_FDCWD;
	request->mode = (mode_t)arguments[is_at ? 2 : 1] & (S_ISGID | S_ISVTX | 0777);
	if (has_path && notify_read_path(call, arguments[is_at], request->path) < 0)
		return -EPERM;

	/* This is how the C library changes a file without following a link. */
	const char *number = after_prefix(request->path, "/proc/self/fd/");
	if (!number && handles->engine_root_fd >= 0 && is_at && is_in_proc(call, handles, start))
		number = request->path;
	if (number && !strchr(number, '/'))
		start = (int)strtol(number, NULL, 10);
	if (!has_path || (number && !strchr(number, '/')))
		request->path[0] = '\0';

	/* Under --nested, the caller may have a root of its own. */
	request->starts_at_root = request->path[0] == '/' && handles->engine_root_fd < 0;
	request->start_fd =
		notify_open_fd(call, handles, request->starts_at_root ? NOTIFY_ROOT : start);
	return request->start_fd < 0 ? -EPERM : 0;
}

void setgid_answer(const struct seccomp_notif *call, const struct handles *handles,
		   const struct identity *identity)
{
	struct request request = { .handles = handles, .identity = identity, .start_fd = -1 };
	struct seccomp_notif_resp answer = { .id = call->id,
					     .error = read_request(call, &request) };
	if (answer.error == 0 && notify_is_pending(handles->listener_fd, call))
		answer.error = helper_run(
			(struct helper){ change_from_inside, &request, .is_vfork = true },
			&(struct error){ 0 });
	close_fd(&request.start_fd);
	ioctl(handles->listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}
