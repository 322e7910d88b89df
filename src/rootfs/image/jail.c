#include "rootfs/image/jail.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/helper.h"
#include "base/signals.h"
#include "init/mounts.h"
#include "init/privileges.h"

#define MEMORY_BYTES_MAX (2 * KIB * MIB)
#define FILE_RIGHTS                                                                                \
	(CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_FOWNER) |           \
	 CAPABILITY(CAP_FSETID))

/* The mounts are attached nowhere, so ".." leads out of none of them. */
static int open_stack(const struct jail *jail, struct stack *stack, struct error *err)
{
	for (size_t i = 0; i <= jail->lowers.count; i++) {
		const char *path = i == 0 ? jail->target : jail->lowers.items[i - 1];
		int fd = mount_clone(AT_FDCWD, path,
				     MOUNT_ATTR_NOEXEC |
					     (i == 0 ? MOUNT_WRITABLE : MOUNT_READ_ONLY));
		if (fd < 0)
			return fail(err, fd, "mount %s for the unpacker", path);
		stack->fds[stack->count++] = fd;
	}
	return 0;
}

static int confine_and_work(void *context, struct error *err)
{
	const struct jail *jail = context;
	struct stack stack = { 0 };
	if (open_stack(jail, &stack, err) < 0 || privileges_forget_launcher(err) < 0 ||
	    privileges_forbid_gain(err) < 0)
		return err->code;

	int kept[COUNT_OF(stack.fds) + 1] = { jail->input_fd };
	memcpy(kept + 1, stack.fds, sizeof(stack.fds));
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	int status = setsid() < 0 || fchdir(stack.fds[0]) < 0 || chroot(".") < 0 ? -errno : 0;
	status = status ?: close_others(kept, stack.count + 1);
	status = status ?: capabilities_set(FILE_RIGHTS, 0);

	/* A sanitizer's shadow memory would count against it. */
	if (status == 0 && !IS_SANITIZED)
		status = privileges_lower_limit(RLIMIT_DATA, MEMORY_BYTES_MAX);
	return status < 0 ? fail(err, status, "confine the unpacker")
			  : jail->job(jail->context, &stack, err);
}

/* Of all that is open, only the current folder moves along into a new mount namespace. */
static int enter_namespaces(void *context, struct error *err)
{
	const struct jail *jail = context;
	if (fchdir(jail->folder_fd) < 0 ||
	    unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWPID) < 0)
		return fail(err, -errno, "make namespaces for the unpacker");
	return helper_run(
		(struct helper){ confine_and_work, context, .is_cancelled = signals_ask_to_end },
		err);
}

int jail_run(struct jail *jail, struct error *err)
{
	return ids_run(jail->ids, enter_namespaces, jail, err);
}
