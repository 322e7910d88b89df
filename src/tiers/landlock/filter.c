/* The usual filter's refusals outrank this one's questions. It turns away other ABIs as well. */
#include "tiers/landlock/filter.h"

#include <errno.h>
#include <linux/audit.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init/bpf.h"
#include "init/landlock.h"

#define IOPRIO_OF_PROCESS 1
#define SOCKET_TYPE_BITS 0xf
#define IOCTL_GROUP_BITS 0xff00

#define REFUSE(code) (SECCOMP_RET_ERRNO | (code))

static const struct asked_call ASKED[] = {
#ifdef SYS_chmod
	{ SYS_chmod, CHANGE_MODE, BY_PATH },
	{ SYS_chown, CHANGE_OWNER, BY_PATH },
	{ SYS_lchown, CHANGE_OWNER, BY_LINK },
	{ SYS_utime, CHANGE_SECONDS, BY_PATH },
	{ SYS_utimes, CHANGE_MICROSECONDS, BY_PATH },
	{ SYS_futimesat, CHANGE_MICROSECONDS, BY_FD_AND_PATH },
#endif
	{ SYS_fchmod, CHANGE_MODE, BY_FD },
	{ SYS_fchmodat, CHANGE_MODE, BY_FD_AND_PATH },
	{ SYS_fchown, CHANGE_OWNER, BY_FD },
	{ SYS_fchownat, CHANGE_OWNER, BY_FD_AND_PATH, .flags_at = 4 },
	{ SYS_utimensat, CHANGE_NANOSECONDS, BY_FD_AND_PATH, .flags_at = 3 },
	{ SYS_setxattr, CHANGE_SET_ATTRIBUTE, BY_PATH },
	{ SYS_lsetxattr, CHANGE_SET_ATTRIBUTE, BY_LINK },
	{ SYS_fsetxattr, CHANGE_SET_ATTRIBUTE, BY_FD },
	{ SYS_removexattr, CHANGE_REMOVE_ATTRIBUTE, BY_PATH },
	{ SYS_lremovexattr, CHANGE_REMOVE_ATTRIBUTE, BY_LINK },
	{ SYS_fremovexattr, CHANGE_REMOVE_ATTRIBUTE, BY_FD },
	{ SYS_prlimit64, CHANGE_PROCESS, BY_PID },
	{ SYS_sched_setaffinity, CHANGE_PROCESS, BY_PID },
	{ SYS_sched_setattr, CHANGE_PROCESS, BY_PID },
	{ SYS_sched_setparam, CHANGE_PROCESS, BY_PID },
	{ SYS_sched_setscheduler, CHANGE_PROCESS, BY_PID },
	{ SYS_setpriority, CHANGE_PROCESS, BY_KIND_AND_PID, .one_process = PRIO_PROCESS },
	{ SYS_ioprio_set, CHANGE_PROCESS, BY_KIND_AND_PID, .one_process = IOPRIO_OF_PROCESS },
};

/* clang-format off */
static const int MISSING[] = {
	SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
	SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink,

	/* fchmodat2, setxattrat, removexattrat and file_setattr, should the usual filter learn them. */
	452, 463, 466, 469,
};
/* clang-format on */

/*
 * File systems take many orders on a descriptor that is open only for reading: to set flags, seal a
 * file, make a snapshot. These only read, or need it open for writing: FS_IOC_GETFLAGS, _FIEMAP and
 * _FSGETXATTR, FICLONE and FICLONERANGE.
 */
static const uint32_t FILE_IOCTLS[] = { 0x80086601, 0xc020660b, 0x801c581f, 0x40049409,
					0x4020940d };

/* Those of terminals, which include FIONREAD and its kin, and of sockets. */
static const uint32_t IOCTL_GROUPS[] = { 0x5400, 0x8900 };

const struct asked_call *landlock_filter_find(int number)
{
	for (size_t i = 0; i < COUNT_OF(ASKED); i++)
		if (ASKED[i].number == number)
			return &ASKED[i];
	return NULL;
}

/* Where Landlock can't refuse a socket by its path, there are only pairs that stay connected. */
static unsigned check_socket_pair(struct bpf *program, unsigned allow, unsigned refuse)
{
	unsigned other = bpf_jump(program, BPF_JEQ, SOCK_SEQPACKET, allow, refuse);
	bpf_jump(program, BPF_JEQ, SOCK_STREAM, allow, other);
	bpf_mask(program, SOCKET_TYPE_BITS);
	return bpf_load_argument(program, 1);
}

static unsigned check_ioctl(struct bpf *program, unsigned allow)
{
	unsigned next = bpf_return(program, REFUSE(ENOTTY));
	for (size_t i = 0; i < COUNT_OF(IOCTL_GROUPS); i++)
		next = bpf_jump(program, BPF_JEQ, IOCTL_GROUPS[i], allow, next);
	return bpf_if_one_of(program, 1, FILE_IOCTLS, COUNT_OF(FILE_IOCTLS), allow,
			     bpf_mask(program, IOCTL_GROUP_BITS));
}

int landlock_filter_load(int abi)
{
	struct bpf program = { 0 };
	bool guards_paths = abi >= LANDLOCK_ABI_SOCKETS;
	unsigned allow = bpf_return(&program, SECCOMP_RET_ALLOW);
	unsigned ask = bpf_return(&program, SECCOMP_RET_USER_NOTIF);
	unsigned missing = bpf_return(&program, REFUSE(ENOSYS));
	unsigned no_socket = bpf_return(&program, REFUSE(EACCES));
	unsigned ask_unless_own = bpf_if_one_of(&program, 0, &(uint32_t){ 0 }, 1, allow, ask);
	unsigned socket = guards_paths ? bpf_if_one_of(&program, 0, &(uint32_t){ AF_UNIX }, 1,
						       allow, no_socket)
				       : no_socket;
	unsigned pair = guards_paths ? allow : check_socket_pair(&program, allow, no_socket);
	unsigned ioctl = check_ioctl(&program, allow);

	/* Once init has died, a listener of the command's own could replace ours, and let calls
	 * pass. */
	unsigned busy = bpf_return(&program, REFUSE(EBUSY));
	unsigned seccomp =
		bpf_if_any_bit(&program, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER, busy, allow);

	unsigned next = allow;
	for (size_t i = 0; i < COUNT_OF(MISSING); i++)
		next = bpf_jump(&program, BPF_JEQ, (uint32_t)MISSING[i], missing, next);
	for (const struct asked_call *call = ASKED; call < ASKED + COUNT_OF(ASKED); call++)
		next = bpf_jump(&program, BPF_JEQ, (uint32_t)call->number,
				call->naming == BY_PID ? ask_unless_own : ask, next);
	next = bpf_jump(&program, BPF_JEQ, SYS_seccomp, seccomp, next);
	next = bpf_jump(&program, BPF_JEQ, SYS_socketpair, pair, next);
	next = bpf_jump(&program, BPF_JEQ, SYS_socket, socket, next);
	bpf_jump(&program, BPF_JEQ, SYS_ioctl, ioctl, next);
	unsigned native = bpf_load(&program, offsetof(struct seccomp_data, nr));
	bpf_jump(&program, BPF_JSET, __AUDIT_ARCH_64BIT, native, missing);
	bpf_load(&program, offsetof(struct seccomp_data, arch));
	return bpf_install(bpf_finish(&program),
			   SECCOMP_FILTER_FLAG_NEW_LISTENER | BPF_WAIT_KILLABLE);
}
