#include "init/notify.h"

#include <linux/audit.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/helper.h"
#include "init/privileges.h"

#define SET_LISTENER_FLAGS SECCOMP_IOW(4, __u64)
#define FLAG_SYNC_WAKE_UP 1UL

void notify_hasten(int listener_fd)
{
	ioctl(listener_fd, SET_LISTENER_FLAGS, FLAG_SYNC_WAKE_UP);
}

bool notify_receive(int listener_fd, struct seccomp_notif *call)
{
	*call = (struct seccomp_notif){ 0 };
	return ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_RECV, call) == 0;
}

bool notify_is_pending(int listener_fd, const struct seccomp_notif *call)
{
	return ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

int notify_read_path(const struct seccomp_notif *call, uint64_t address, char path[PATH_MAX])
{
	void *start = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
	struct iovec ours = { path, PATH_MAX }, theirs = { start, PATH_MAX };
	ssize_t size = process_vm_readv((pid_t)call->pid, &ours, 1, &theirs, 1, 0);
	return size > 0 && path[0] && memchr(path, '\0', (size_t)size) ? 0 : -EPERM;
}

struct opening {
	int namespace_fd;
	const char *path;
};

static int open_from_inside(void *argument, struct error *err)
{
	const struct opening *opening = argument;
	(void)err;
	return setns(opening->namespace_fd, CLONE_NEWUSER) < 0
		       ? -errno
		       : open_trusted(AT_FDCWD, opening->path, O_PATH);
}

int notify_open_fd(const struct seccomp_notif *call, const struct handles *handles, int fd)
{
	char path[48];
	if (fd == AT_FDCWD || fd == NOTIFY_ROOT)
		snprintf(path, sizeof(path), "/proc/%u/%s", call->pid,
			 fd == AT_FDCWD ? "cwd" : "root");
	else
		snprintf(path, sizeof(path), "/proc/%u/fd/%d", call->pid, fd);
	int opened = open_trusted(AT_FDCWD, path, O_PATH);

	/* The caller may be another of the sandbox's users. */
	return opened != -EACCES
		       ? opened
		       : helper_run((struct helper){ open_from_inside,
						     &(struct opening){ handles->user_namespace_fd,
									path },
						     .is_vfork = true },
				    &(struct error){ 0 });
}

bool notify_refuse_32_bit(int listener_fd, const struct seccomp_notif *call)
{
	if (call->data.arch & __AUDIT_ARCH_64BIT)
		return false;
	ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND,
	      &(struct seccomp_notif_resp){ .id = call->id, .error = -ENOSYS });
	return true;
}

void notify_let_pass(int listener_fd, const struct seccomp_notif *call)
{
	ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND,
	      &(struct seccomp_notif_resp){ .id = call->id,
					    .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE });
}

int notify_imitate(const struct handles *handles, const struct identity *identity)
{
	struct error ignored;
	return setns(handles->user_namespace_fd, CLONE_NEWUSER) < 0 ||
			       setns(handles->mount_namespace_fd, CLONE_NEWNS) < 0 ||
			       identity_assume(identity, &ignored) < 0 ||
			       fchdir(handles->root_fd) < 0 || chroot(".") < 0 ||
			       (identity->has_sudo ? privileges_act_with(PRIVILEGES_OVER_FILES)
						   : privileges_drop_capabilities(&ignored)) < 0
		       ? -EPERM
		       : 0;
}
