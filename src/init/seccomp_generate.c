/*
 * Build-time program: prints the seccomp filters as C. libseccomp supplies the system call numbers.
 * The program is laid out here, as a search tree over runs of numbers with one verdict, because the
 * kernel's time to load a filter grows with its length, and libseccomp spends a test on each call.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "init/bpf.h"
#include "init/mounts.h"
#include "init/syscalls.h"

/* Higher numbers, those of the x32 ABI among them, fall into the last run, which is unknown. */
#define NUMBERS 1024
#define SOCKET_TYPES_ABOVE_RAW 0xc

#define NAMESPACE_FLAGS                                                                            \
	(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | \
	 CLONE_NEWCGROUP | CLONE_NEWTIME)

struct run {
	unsigned first, label;
};

_Noreturn static void stop(const char *why, const char *detail)
{
	fprintf(stderr, "seccomp_generate: %s%s\n", why, detail);
	exit(EXIT_FAILURE);
}

static unsigned refuse_and_report(struct bpf *program, uint32_t error)
{
	unsigned label = bpf_return(program, SECCOMP_RET_ERRNO | error);
	program->steps[BPF_LENGTH_MAX - label].jt = FILTER_REPORT_MARK;
	return label;
}

/* Other families either ignore network namespaces (vsock) or are rarely audited kernel code. */
static unsigned check_socket(struct bpf *program, unsigned allow)
{
	static const uint32_t IP[] = { 0, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP, IPPROTO_ICMPV6 };
	static const uint32_t NETLINK[] = { NETLINK_ROUTE, NETLINK_SOCK_DIAG };

	unsigned no_family = bpf_return(program, SECCOMP_RET_ERRNO | EAFNOSUPPORT);
	unsigned no_protocol = bpf_return(program, SECCOMP_RET_ERRNO | EPROTONOSUPPORT);
	unsigned ip = bpf_if_one_of(program, 2, IP, COUNT_OF(IP), allow, no_protocol);
	/* The higher types bring in SCTP or DCCP, even with protocol 0. */
	ip = bpf_if_any_bit(program, 1, SOCKET_TYPES_ABOVE_RAW, no_protocol, ip);
	unsigned netlink =
		bpf_if_one_of(program, 2, NETLINK, COUNT_OF(NETLINK), allow, no_protocol);
	unsigned next = bpf_jump(program, BPF_JEQ, AF_NETLINK, netlink, no_family);
	next = bpf_jump(program, BPF_JEQ, AF_INET6, ip, next);
	next = bpf_jump(program, BPF_JEQ, AF_INET, ip, next);
	bpf_jump(program, BPF_JEQ, AF_UNIX, allow, next);
	return bpf_load_argument(program, 0);
}

static void write_broker_verdicts(struct bpf *program, unsigned labels[VERDICT_COUNT])
{
	static const uint32_t FAMILIES[] = { AF_INET, AF_INET6 };
	static const uint32_t PROTOCOLS[] = { 0, IPPROTO_TCP, IPPROTO_UDP };

	/* F_SETOWN would be a way to send a signal. */
	static const uint32_t CONTROLS[] = { F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_SETPIPE_SZ };

	unsigned allow = labels[VERDICT_ALLOW], forbid = labels[VERDICT_FORBID];
	labels[VERDICT_ONLY_THREADS] = bpf_if_any_bit(program, 0, CLONE_THREAD, allow, forbid);
	labels[VERDICT_ONLY_READING] =
		bpf_if_any_bit(program, 2, O_ACCMODE | O_CREAT | O_TRUNC, forbid, allow);
	labels[VERDICT_ONLY_FIONREAD] =
		bpf_if_one_of(program, 1, &(uint32_t){ FIONREAD }, 1, allow, forbid);
	labels[VERDICT_ONLY_FLAGS] =
		bpf_if_one_of(program, 1, CONTROLS, COUNT_OF(CONTROLS), allow, forbid);
	unsigned ip = bpf_if_one_of(program, 2, PROTOCOLS, COUNT_OF(PROTOCOLS), allow, forbid);
	ip = bpf_if_any_bit(program, 1, SOCKET_TYPES_ABOVE_RAW, forbid, ip);
	labels[VERDICT_ONLY_TCP_AND_UDP] =
		bpf_if_one_of(program, 0, FAMILIES, COUNT_OF(FAMILIES), ip, forbid);
}

/* A file's capabilities are an attribute of one of two sizes, and could take effect on the host. */
static void write_sudo_verdicts(struct bpf *program, unsigned purpose, unsigned ask,
				unsigned labels[VERDICT_COUNT])
{
	static const uint32_t SIZES[] = { XATTR_CAPS_SZ_2, XATTR_CAPS_SZ_3 };
	unsigned allow = labels[VERDICT_ALLOW],
		 unsupported = bpf_return(program, SECCOMP_RET_ERRNO | EOPNOTSUPP);
	labels[VERDICT_SETXATTR] =
		bpf_if_one_of(program, 3, SIZES, COUNT_OF(SIZES), unsupported, allow);
	labels[VERDICT_SETNS] = bpf_if_one_of(program, 1, &(uint32_t){ CLONE_NEWUSER }, 1, ask,
					      labels[VERDICT_FORBID]);
	for (unsigned argument = 1; (purpose & FILTER_FOR_SUDO) && argument <= 2; argument++)
		labels[VERDICT_CHMOD_IN_1 + argument - 1] =
			bpf_if_any_bit(program, argument, S_ISUID | S_ISGID, ask, allow);
}

/* An id of -1 asks for no change. */
static unsigned check_id(struct bpf *program, unsigned argument, uint32_t own, unsigned yes,
			 unsigned no)
{
	return bpf_if_one_of(program, argument, (uint32_t[]){ UINT32_MAX, own }, 2, yes, no);
}

/* For an id that a user namespace lacks, the kernel says EINVAL. Programs expect EPERM. */
static void write_id_verdicts(struct bpf *program, unsigned labels[VERDICT_COUNT])
{
	unsigned allow = labels[VERDICT_ALLOW], forbid = labels[VERDICT_FORBID];
	unsigned uids = allow, gids = allow;
	for (unsigned argument = 0; argument <= 2; argument++) {
		uids = check_id(program, argument, FILTER_OWN_UID, uids, forbid);
		gids = check_id(program, argument, FILTER_OWN_GID, gids, forbid);
		labels[VERDICT_ONE_UID + argument] = uids;
		labels[VERDICT_ONE_GID + argument] = gids;
	}
	for (unsigned argument = 1; argument <= 2; argument++) {
		unsigned group = check_id(program, argument + 1, FILTER_OWN_GID, allow, forbid);
		labels[VERDICT_OWNER_IN_1 + argument - 1] =
			check_id(program, argument, FILTER_OWN_UID, group, forbid);
	}
}

/* The kernel reads both halves of this argument. */
static unsigned check_fallocate_length(struct bpf *program, unsigned yes, unsigned no)
{
	bpf_jump(program, BPF_JGE, FILTER_REFUSED_LENGTH, no, yes);
	unsigned by_lower_half = bpf_load_argument(program, 3);
	bpf_jump(program, BPF_JEQ, 0, by_lower_half, no);
	return bpf_load(program, offsetof(struct seccomp_data, args[3]) + sizeof(uint32_t));
}

/* A write lease or a delegation holds up whoever opens the file, and a write hint stays with it. */
static unsigned check_fcntl(struct bpf *program, unsigned allow)
{
	static const uint32_t REFUSED[] = { 1036 /* F_SET_RW_HINT */, 1040 /* F_SETDELEG */ };
	unsigned invalid = bpf_return(program, SECCOMP_RET_ERRNO | EINVAL);
	unsigned lease = bpf_if_one_of(program, 2, &(uint32_t){ F_WRLCK }, 1, invalid, allow);
	unsigned next = bpf_jump(program, BPF_JEQ, F_SETLEASE, lease, allow);
	for (size_t i = 0; i < COUNT_OF(REFUSED); i++)
		next = bpf_jump(program, BPF_JEQ, REFUSED[i], invalid, next);
	bpf_jump(program, BPF_JGE, FILTER_CHECKED_FCNTL, next, allow);
	return bpf_load_argument(program, 1);
}

/*
 * A mount namespace must begin as a copy of the whole of ours, pins included. Newer kernels have
 * flags that make one with less in it, so only the flags that we know pass.
 */
static void write_nested_verdicts(struct bpf *program, unsigned report,
				  unsigned labels[VERDICT_COUNT])
{
	const uint32_t unshare_flags = NAMESPACE_FLAGS | CLONE_FILES | CLONE_FS | CLONE_SYSVSEM |
				       CLONE_THREAD | CLONE_SIGHAND | CLONE_VM;
	const uint32_t tree_flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH |
				    AT_NO_AUTOMOUNT | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW;
	unsigned allow = labels[VERDICT_ALLOW];
	unsigned invalid = bpf_return(program, SECCOMP_RET_ERRNO | EINVAL);
	labels[VERDICT_MOUNT] = labels[VERDICT_ONLY_NESTED] = labels[VERDICT_HOST_NAME] = allow;
	labels[VERDICT_NO_NAMESPACES] =
		bpf_if_any_bit(program, 0, FILTER_REFUSED_NAMESPACES, report, allow);
	labels[VERDICT_UNSHARE] =
		bpf_if_any_bit(program, 0, ~unshare_flags, invalid, labels[VERDICT_NO_NAMESPACES]);
	labels[VERDICT_OPEN_TREE] = bpf_if_any_bit(program, 2, ~tree_flags, invalid, allow);
	labels[VERDICT_FSMOUNT] =
		bpf_if_one_of(program, 1, (uint32_t[]){ 0, FSMOUNT_CLOEXEC }, 2, allow, invalid);
}

static void write_sandbox_verdicts(struct bpf *program, unsigned purpose,
				   unsigned labels[VERDICT_COUNT])
{
	/* Typing into a terminal, pasting on a console, and loading line disciplines. */
	static const uint32_t IOCTLS[] = { TIOCSTI, TIOCLINUX, TIOCSETD };

	/* These reserve disk space without writing it: FS_IOC_RESVSP, _RESVSP64 and _ZERO_RANGE. */
	static const uint32_t RESERVING[] = { 0x40305828, 0x4030582a, 0x40305839 };
	static const uint32_t PERSONAS[] = { PER_LINUX, PER_LINUX32, ADDR_NO_RANDOMIZE,
					     UINT32_MAX };

	unsigned allow = labels[VERDICT_ALLOW], forbid = labels[VERDICT_FORBID];
	unsigned report = refuse_and_report(program, EPERM);
	labels[VERDICT_UNKNOWN_AND_REPORTED] = refuse_and_report(program, ENOSYS);
	labels[VERDICT_NO_NAMESPACES] = bpf_if_any_bit(program, 0, NAMESPACE_FLAGS, report, allow);
	for (unsigned argument = 1; argument <= 3; argument++)
		labels[VERDICT_NO_SETID_IN_1 + argument - 1] =
			bpf_if_any_bit(program, argument, S_ISUID | S_ISGID, forbid, allow);
	/* Setgid is harmless on a folder, but only the supervisor can tell one from a file. */
	unsigned ask = bpf_return(program, SECCOMP_RET_USER_NOTIF);
	for (unsigned argument = 1; argument <= 2; argument++)
		labels[VERDICT_CHMOD_IN_1 + argument - 1] =
			bpf_if_any_bit(program, argument, S_ISUID, report,
				       bpf_jump(program, BPF_JSET, S_ISGID, ask, allow));
	write_id_verdicts(program, labels);
	labels[VERDICT_SETNS] = forbid;
	labels[VERDICT_SETXATTR] = allow;
	if (purpose & (FILTER_FOR_SUDO | FILTER_FOR_ENGINE | FILTER_FOR_NESTED))
		write_sudo_verdicts(program, purpose, ask, labels);
	labels[VERDICT_MOUNT] = report;
	labels[VERDICT_HOST_NAME] = forbid;
	labels[VERDICT_ONLY_NESTED] = labels[VERDICT_OPEN_TREE] = labels[VERDICT_FSMOUNT] =
		labels[VERDICT_UNKNOWN];

	/* With a cgroup namespace of its own, an engine could mount and raise its limits. */
	if (purpose & FILTER_FOR_ENGINE) {
		labels[VERDICT_MOUNT] = labels[VERDICT_SETNS] = allow;
		labels[VERDICT_NO_NAMESPACES] =
			bpf_if_any_bit(program, 0, CLONE_NEWCGROUP, forbid, allow);
	}
	labels[VERDICT_UNSHARE] = labels[VERDICT_NO_NAMESPACES];

	/* The supervisor must hear of each call that may lead to sudo's namespace. */
	if (purpose & FILTER_FOR_NESTED) {
		write_nested_verdicts(program, report, labels);
		labels[VERDICT_SETNS] = purpose & FILTER_FOR_SUDO ? ask : allow;
	}
	labels[VERDICT_RENAME] = purpose & FILTER_FOR_OVERLAY ? ask : allow;

	/* runsc does without a listener only if the kernel seems not to know of them. */
	unsigned taken = bpf_return(
		program, SECCOMP_RET_ERRNO | (purpose & FILTER_FOR_ENGINE ? EINVAL : EBUSY));
	labels[VERDICT_SECCOMP] = bpf_if_any_bit(program, 1, FILTER_REFUSED_LISTENER, taken, allow);
	labels[VERDICT_FCNTL] = check_fcntl(program, allow);
	labels[VERDICT_SOCKET] = check_socket(program, allow);
	labels[VERDICT_PERSONALITY] =
		bpf_if_one_of(program, 0, PERSONAS, COUNT_OF(PERSONAS), allow, forbid);

	unsigned other_ioctl = labels[VERDICT_FALLOCATE] = allow;
	if (purpose & FILTER_FOR_DISK_LIMIT) {
		unsigned unsupported = bpf_return(program, SECCOMP_RET_ERRNO | EOPNOTSUPP);
		unsigned by_length = check_fallocate_length(program, allow, unsupported);
		labels[VERDICT_FALLOCATE] =
			bpf_if_any_bit(program, 1, FALLOC_FL_PUNCH_HOLE, allow, by_length);
		other_ioctl = bpf_if_one_of(program, 1, RESERVING, COUNT_OF(RESERVING), unsupported,
					    allow);
	}
	labels[VERDICT_IOCTL] =
		bpf_if_one_of(program, 1, IOCTLS, COUNT_OF(IOCTLS), forbid, other_ioctl);
}

static void look_up(const struct syscall_group *groups, uint32_t arch,
		    enum verdict verdicts[NUMBERS])
{
	for (const struct syscall_group *group = groups; group->names; group++) {
		for (const char *at = group->names; *at; at += strspn(at, " ")) {
			char name[64];
			int size = (int)strcspn(at, " ");
			snprintf(name, sizeof(name), "%.*s", size, at);
			at += size;

			int number = seccomp_syscall_resolve_name_arch(arch, name);
			if (number == __NR_SCMP_ERROR || number >= NUMBERS - 1)
				stop("libseccomp does not know ", name);
			if (number >= 0)
				verdicts[number] = group->verdict;
		}
	}
}

static unsigned write_tree(struct bpf *program, const struct run *runs, size_t count)
{
	if (count == 1)
		return runs[0].label;
	size_t half = count / 2;
	unsigned upper = write_tree(program, runs + half, count - half);
	unsigned lower = write_tree(program, runs, half);
	return bpf_jump(program, BPF_JGE, runs[half].first, upper, lower);
}

static void print_filter(const char *name, uint32_t arch, unsigned purpose)
{
	struct bpf program = { 0 };
	unsigned labels[VERDICT_COUNT] = { 0 };
	labels[VERDICT_ALLOW] = bpf_return(&program, SECCOMP_RET_ALLOW);
	labels[VERDICT_FORBID] = bpf_return(&program, SECCOMP_RET_ERRNO | EPERM);
	labels[VERDICT_UNKNOWN] = bpf_return(&program, SECCOMP_RET_ERRNO | ENOSYS);
	if (purpose == FILTER_FOR_BROKER)
		write_broker_verdicts(&program, labels);
	else
		write_sandbox_verdicts(&program, purpose, labels);

	enum verdict verdicts[NUMBERS] = { VERDICT_UNKNOWN };
	struct run runs[NUMBERS];
	size_t count = 0;
	look_up(purpose == FILTER_FOR_BROKER ? BROKER_SYSCALL_GROUPS : SYSCALL_GROUPS, arch,
		verdicts);
	for (unsigned number = 0; number < NUMBERS; number++)
		if (count == 0 || runs[count - 1].label != labels[verdicts[number]])
			runs[count++] = (struct run){ number, labels[verdicts[number]] };

	/* The supervisor refuses each call of a 32-bit ABI, and tells the user why. */
	unsigned foreign = purpose == FILTER_FOR_BROKER
				   ? labels[VERDICT_UNKNOWN]
				   : bpf_return(&program, SECCOMP_RET_USER_NOTIF);
	write_tree(&program, runs, count);
	unsigned native = bpf_load(&program, offsetof(struct seccomp_data, nr));
	bpf_jump(&program, BPF_JEQ, arch, native, foreign);
	bpf_load(&program, offsetof(struct seccomp_data, arch));

	printf("static const struct sock_filter FILTER_%s_%u[] = {\n", name, purpose);
	const struct sock_fprog filter = bpf_finish(&program);
	if (filter.len == 0)
		stop("the filter is too long", "");
	for (size_t i = 0; i < filter.len; i++) {
		struct sock_filter step = filter.filter[i];
		printf("\t{ 0x%02x, %u, %u, 0x%x },\n", step.code, step.jt, step.jf, step.k);
	}
	printf("};\n");
}

/* The table is indexed by purpose. */
static void print_filters(const char *name, uint32_t arch)
{
	for (unsigned purpose = 0; purpose <= FILTER_FOR_BROKER; purpose++)
		print_filter(name, arch, purpose);
	printf("static const struct sock_fprog FILTERS_%s[] __attribute__((unused)) = {\n", name);
	for (unsigned purpose = 0; purpose <= FILTER_FOR_BROKER; purpose++)
		printf("\t{ sizeof(FILTER_%s_%u) / sizeof(struct sock_filter), (void *)FILTER_%s_%u },\n",
		       name, purpose, name, purpose);
	printf("};\n");
}

int main(void)
{
	printf("/* Generated from src/init/syscalls.c. */\n#include <linux/filter.h>\n");
	print_filters("X86_64", SCMP_ARCH_X86_64);
	print_filters("ARM64", SCMP_ARCH_AARCH64);
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
