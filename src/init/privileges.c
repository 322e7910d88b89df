#include "init/privileges.h"

#include <linux/capability.h>
#include <linux/securebits.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/fd.h"
#include "init/bpf.h"
#include "init/seccomp_filters.h"

#if defined(__x86_64__)
#define FILTERS FILTERS_X86_64
#elif defined(__aarch64__)
#define FILTERS FILTERS_ARM64
#else
#error "there is no seccomp table for this architecture"
#endif

#define STAT_FIELD_ARG_START 48
#define INIT_NAME "hutch-init"

int privileges_forbid_gain(struct error *err)
{
	int capability = 0;
	while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
		capability++;
	if (errno != EINVAL || capability <= CAP_SETFCAP)
		return fail(err, -errno, "empty the capability bounding set");

	unsigned long bits = SECBIT_NOROOT | SECBIT_NOROOT_LOCKED | SECBIT_NO_CAP_AMBIENT_RAISE |
			     SECBIT_NO_CAP_AMBIENT_RAISE_LOCKED;
	if (prctl(PR_SET_SECUREBITS, bits, 0, 0, 0) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return fail(err, -errno, "set no_new_privs");
	return 0;
}

int privileges_act_with(uint64_t capabilities)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	if (syscall(SYS_capget, &header, sets) < 0)
		return -errno;
	for (size_t i = 0; i < COUNT_OF(sets); i++)
		sets[i].effective = sets[i].permitted & (uint32_t)(capabilities >> 32 * i);
	return syscall(SYS_capset, &header, sets) < 0 ? -errno : 0;
}

int privileges_drop_capabilities(struct error *err)
{
	int status = capabilities_set(0, 0);
	return status < 0 ? fail(err, status, "drop capabilities") : 0;
}

int privileges_drop(struct error *err)
{
	if (privileges_drop_capabilities(err) < 0)
		return err->code;
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return fail(err, -errno, "shut debuggers out");
	return 0;
}

static struct sock_fprog complete_filter(unsigned purpose, struct sock_filter steps[BPF_LENGTH_MAX])
{
	const struct sock_fprog *model = &FILTERS[purpose & (FILTER_FOR_BROKER - 1)];
	uid_t uid = getuid();
	gid_t gid = getgid();
	memcpy(steps, model->filter, model->len * sizeof(*steps));
	for (struct sock_filter *step = steps; step < steps + model->len; step++) {
		if (BPF_CLASS(step->code) == BPF_RET && step->jt == FILTER_REPORT_MARK)
			*step = (struct sock_filter)BPF_STMT(
				step->code,
				purpose & FILTER_FOR_REPORTS ? SECCOMP_RET_USER_NOTIF : step->k);
		if (step->k == FILTER_REFUSED_LENGTH)
			step->k = purpose & FILTER_FOR_SMALL_FALLOCATE
					  ? FILTER_SMALL_FALLOCATE_BYTES + 1
					  : 0;
		if (step->k == FILTER_REFUSED_LISTENER)
			step->k = purpose & FILTER_FOR_LATER_LISTENER
					  ? 0
					  : SECCOMP_FILTER_FLAG_NEW_LISTENER;
		if (step->k == FILTER_REFUSED_NAMESPACES)
			step->k = purpose & FILTER_FOR_CGROUPS ? 0 : CLONE_NEWCGROUP;
		if (step->k == FILTER_CHECKED_FCNTL && (purpose & FILTER_FOR_TEMPLATE))
			step->k = 0;
		if (step->k != FILTER_OWN_UID && step->k != FILTER_OWN_GID)
			continue;
		step->k = step->k == FILTER_OWN_UID ? uid : gid;
		if (!(purpose & FILTER_FOR_ONE_USER))
			step->jf = step->jt;
	}
	return (struct sock_fprog){ model->len, steps };
}

int privileges_filter_syscalls(unsigned purpose, int *listener_fd, struct error *err)
{
	struct sock_filter steps[BPF_LENGTH_MAX];
	int status = -EBUSY;
	if (listener_fd) {
		const struct sock_fprog filter = complete_filter(purpose, steps);
		status = bpf_install(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER | BPF_WAIT_KILLABLE);
		if (status == -EINVAL)
			status = bpf_install(filter, SECCOMP_FILTER_FLAG_NEW_LISTENER);
		*listener_fd = status < 0 ? -1 : status;
	}

	/* A container's own filter may have the one listener. Then calls that would ask just fail.
	 */
	if (status == -EBUSY && (purpose & FILTER_FOR_SUDO))
		return refuse(
			err,
			"this container keeps hutch from seeing system calls, which --sudo needs");
	if (status == -EBUSY && (purpose & FILTER_FOR_OVERLAY))
		return refuse(
			err,
			"this container keeps hutch from seeing renames, which an overlay needs. Use --cow-copy");
	if (status == -EBUSY)
		status = bpf_install(complete_filter(purpose & ~FILTER_FOR_REPORTS, steps), 0);
	return status < 0 ? fail(err, status, "load the seccomp filter") : 0;
}

int privileges_forget_launcher(struct error *err)
{
	char text[1024];
	int status = read_small(AT_FDCWD, "/proc/self/stat", text, sizeof(text));
	char *at = stat_field(text, STAT_FIELD_ARG_START);

	/* The start and end of the arguments, then of the environment. */
	char *bounds[4] = { 0 };
	for (size_t i = 0; at && i < COUNT_OF(bounds); i++)
		bounds[i] = (char *)strtoull(at, &at, 10); /* NOLINT(performance-no-int-to-ptr) */
	if (!bounds[0] || !bounds[2] || bounds[1] < bounds[0] || bounds[3] < bounds[2])
		return fail(err, status < 0 ? status : -EINVAL, "read /proc/self/stat");

	size_t size = (size_t)(bounds[1] - bounds[0]);
	explicit_bzero(bounds[0], size);
	explicit_bzero(bounds[2], (size_t)(bounds[3] - bounds[2]));

	/* With a last byte that is not NUL, the kernel shows the first string alone. */
	if (size > sizeof(INIT_NAME)) {
		memcpy(bounds[0], INIT_NAME, sizeof(INIT_NAME));
		bounds[0][size - 1] = ' ';
	}
	prctl(PR_SET_NAME, INIT_NAME, 0, 0, 0);
	return 0;
}

int privileges_filter_broker(struct error *err)
{
	int status = bpf_install(FILTERS[FILTER_FOR_BROKER], 0);
	return status < 0 ? fail(err, status, "load the broker's seccomp filter") : 0;
}

int privileges_lower_limit(int resource, uint64_t most)
{
	struct rlimit limit;
	if (getrlimit(resource, &limit) < 0)
		return -errno;
	limit.rlim_cur = min_u64(limit.rlim_cur, most);
	limit.rlim_max = min_u64(limit.rlim_max, most);
	return setrlimit(resource, &limit) < 0 ? -errno : 0;
}
