/* The usual filter's refusals outrank this one's questions. It turns away other ABIs as well. */
#include "tiers/landlock/filter.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init/landlock.h"

#define PROGRAM_MAX 256
#define FLAG_WAIT_KILLABLE (1U << 5)
#define IOPRIO_OF_PROCESS 1
#define SOCKET_TYPE_BITS 0xf
#define IOCTL_GROUP_BITS 0xff00

#define ALLOW SECCOMP_RET_ALLOW
#define ASK SECCOMP_RET_USER_NOTIF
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

struct program {
	struct sock_filter steps[PROGRAM_MAX];
	unsigned short size;
};

const struct asked_call *landlock_filter_find(int number)
{
	for (size_t i = 0; i < COUNT_OF(ASKED); i++)
		if (ASKED[i].number == number)
			return &ASKED[i];
	return NULL;
}

static void emit(struct program *program, uint16_t code, uint32_t value)
{
	program->steps[program->size++] = (struct sock_filter)BPF_STMT(code, value);
}

/* The kernel ignores the upper half of each argument tested. */
static void load_argument(struct program *program, unsigned index)
{
	emit(program, BPF_LD | BPF_W | BPF_ABS,
	     (uint32_t)(offsetof(struct seccomp_data, args) + index * sizeof(uint64_t)));
}

/* What is emitted up to end_case() applies only if the value that was loaded is this one. */
static unsigned begin_case(struct program *program, uint32_t value)
{
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, value);
	return program->size;
}

static void end_case(struct program *program, unsigned start, uint32_t action)
{
	emit(program, BPF_RET | BPF_K, action);
	program->steps[start - 1].jf = (uint8_t)(program->size - start);
}

static void give_if(struct program *program, uint32_t value, uint32_t action)
{
	end_case(program, begin_case(program, value), action);
}

static void ask_about(struct program *program, const struct asked_call *call)
{
	unsigned start = begin_case(program, (uint32_t)call->number);
	if (call->naming == BY_PID) {
		load_argument(program, 0);
		give_if(program, 0, ALLOW);
	}
	end_case(program, start, ASK);
}

/* Where Landlock can't refuse a socket by its path, there are only pairs that stay connected. */
static void check_sockets(struct program *program, bool guards_paths)
{
	unsigned start = begin_case(program, SYS_socket);
	load_argument(program, 0);
	if (guards_paths)
		give_if(program, AF_UNIX, ALLOW);
	end_case(program, start, REFUSE(EACCES));
	if (guards_paths)
		return;

	start = begin_case(program, SYS_socketpair);
	load_argument(program, 1);
	emit(program, BPF_ALU | BPF_AND | BPF_K, SOCKET_TYPE_BITS);
	give_if(program, SOCK_STREAM, ALLOW);
	give_if(program, SOCK_SEQPACKET, ALLOW);
	end_case(program, start, REFUSE(EACCES));
}

static void check_ioctls(struct program *program)
{
	unsigned start = begin_case(program, SYS_ioctl);
	load_argument(program, 1);
	for (size_t i = 0; i < COUNT_OF(FILE_IOCTLS); i++)
		give_if(program, FILE_IOCTLS[i], ALLOW);
	emit(program, BPF_ALU | BPF_AND | BPF_K, IOCTL_GROUP_BITS);
	for (size_t i = 0; i < COUNT_OF(IOCTL_GROUPS); i++)
		give_if(program, IOCTL_GROUPS[i], ALLOW);
	end_case(program, start, REFUSE(ENOTTY));
}

/* Once init has died, a listener of the command's own could replace ours, and let calls pass. */
static void check_listeners(struct program *program)
{
	unsigned start = begin_case(program, SYS_seccomp);
	load_argument(program, 1);
	emit(program, BPF_ALU | BPF_AND | BPF_K, SECCOMP_FILTER_FLAG_NEW_LISTENER);
	give_if(program, 0, ALLOW);
	end_case(program, start, REFUSE(EBUSY));
}

int landlock_filter_load(int abi)
{
	struct program program = { 0 };
	emit(&program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
	check_ioctls(&program);
	check_sockets(&program, abi >= LANDLOCK_ABI_SOCKETS);
	check_listeners(&program);
	for (size_t i = 0; i < COUNT_OF(ASKED); i++)
		ask_about(&program, &ASKED[i]);
	for (size_t i = 0; i < COUNT_OF(MISSING); i++)
		give_if(&program, (uint32_t)MISSING[i], REFUSE(ENOSYS));
	emit(&program, BPF_RET | BPF_K, ALLOW);

	int fd = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
			      SECCOMP_FILTER_FLAG_NEW_LISTENER | FLAG_WAIT_KILLABLE,
			      &(struct sock_fprog){ program.size, program.steps });
	return fd < 0 ? -errno : fd;
}
