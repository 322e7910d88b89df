#include "supervisor/refused_calls.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>

static const struct {
	int error;
	struct call_description description;
} KINDS[] = {
	[REFUSED_NAMESPACE] = { EPERM,
				{ "to make a namespace, as an inner sandbox or a container does",
				  "--nested" } },
	[REFUSED_CGROUP_NAMESPACE] = { EPERM,
				       { "to make a cgroup namespace, in which the command could raise its own limits. Ask only for the other namespaces" } },
	[REFUSED_MOUNT] = { EPERM,
			    { "a mount or a chroot, which needs a user namespace", "--nested" } },
	[REFUSED_SETUID] = { EPERM,
			     { "to set a setuid bit, which would take effect outside the sandbox" } },
	[REFUSED_IO_URING] = { ENOSYS,
			       { "io_uring. Have the program use ordinary I/O",
				 .word = "io_uring" } },
	[REFUSED_BPF] = { ENOSYS, { "the system call bpf" } },
	[REFUSED_PERF] = { ENOSYS, { "the system call perf_event_open, which profilers use" } },
	[REFUSED_USERFAULTFD] = { ENOSYS, { "the system call userfaultfd" } },
	[REFUSED_KEYRING] = { ENOSYS, { "the kernel's keyrings, which hold your keys" } },
};

/* With sudo, the bit is dropped in silence; see setgid.h. */
static enum refused_call classify_chmod(const struct plan *plan, uint64_t mode)
{
	return mode & S_ISUID && !plan->identity.has_sudo ? REFUSED_SETUID : REFUSED_COUNT;
}

/* But for chmod, the filter asks about these only when they are to be refused. */
static enum refused_call classify(const struct plan *plan, const struct seccomp_data *data)
{
	switch (data->nr) {
	case SYS_clone:
	case SYS_unshare:
		return plan->policy->nested ? REFUSED_CGROUP_NAMESPACE : REFUSED_NAMESPACE;
	case SYS_mount:
	case SYS_umount2:
	case SYS_pivot_root:
	case SYS_chroot:
		return REFUSED_MOUNT;
#ifdef SYS_chmod
	case SYS_chmod:
#endif
	case SYS_fchmod:
		return classify_chmod(plan, data->args[1]);
	case SYS_fchmodat:
		return classify_chmod(plan, data->args[2]);
	case SYS_io_uring_setup:
		return REFUSED_IO_URING;
	case SYS_bpf:
		return REFUSED_BPF;
	case SYS_perf_event_open:
		return REFUSED_PERF;
	case SYS_userfaultfd:
		return REFUSED_USERFAULTFD;
	case SYS_add_key:
	case SYS_request_key:
	case SYS_keyctl:
		return REFUSED_KEYRING;
	default:
		return REFUSED_COUNT;
	}
}

bool refused_calls_answer(struct refused_calls *refused, const struct plan *plan, int listener_fd,
			  const struct seccomp_notif *call, int exec_number)
{
	enum refused_call kind = classify(plan, &call->data);
	if (kind == REFUSED_COUNT)
		return false;
	refused->marks[kind] = exec_number + 1;
	ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND,
	      &(struct seccomp_notif_resp){ .id = call->id, .error = -KINDS[kind].error });
	return true;
}

const struct call_description *refused_calls_since(const struct refused_calls *refused,
						   enum refused_call kind, int exec_number)
{
	return refused->marks[kind] > exec_number ? &KINDS[kind].description : NULL;
}
