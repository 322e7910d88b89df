/*
 * A call that is not named here gets ENOSYS. That is deliberate for clone3 and openat2, whose
 * arguments lie in memory that a filter can't read. A name that an architecture lacks is passed
 * over there.
 */
#include "init/syscalls.h"

const struct syscall_group SYSCALL_GROUPS[] = {
	{ VERDICT_ALLOW,
	  "read write pread64 pwrite64 readv writev preadv pwritev preadv2 pwritev2 lseek close "
	  "close_range dup dup2 dup3 flock pipe pipe2 sendfile splice tee vmsplice "
	  "copy_file_range fsync fdatasync sync syncfs sync_file_range readahead fadvise64 truncate "
	  "ftruncate io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents" },
	{ VERDICT_ALLOW,
	  "stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents "
	  "getdents64 getcwd chdir fchdir mkdir mkdirat rmdir link linkat "
	  "symlink symlinkat unlink unlinkat readlink readlinkat umask "
	  "utime utimes futimesat utimensat getxattr lgetxattr fgetxattr listxattr llistxattr "
	  "flistxattr removexattr lremovexattr fremovexattr "
	  "name_to_handle_at inotify_init inotify_init1 inotify_add_watch inotify_rm_watch" },
	{ VERDICT_ALLOW,
	  "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall "
	  "munlockall membarrier memfd_create pkey_alloc pkey_free pkey_mprotect get_mempolicy "
	  "set_mempolicy mbind" },
	{ VERDICT_ALLOW,
	  "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid "
	  "getpgrp setpgid getsid setsid set_tid_address set_robust_list get_robust_list rseq futex "
	  "prctl arch_prctl getrlimit setrlimit prlimit64 getrusage times getpriority "
	  "setpriority ioprio_get ioprio_set sched_yield sched_getaffinity sched_setaffinity "
	  "sched_getparam sched_setparam sched_getscheduler sched_setscheduler sched_getattr "
	  "sched_setattr sched_get_priority_max sched_get_priority_min sched_rr_get_interval getcpu "
	  "pidfd_open restart_syscall uname sysinfo getrandom" },
	{ VERDICT_ALLOW,
	  "getuid geteuid getgid getegid getresuid getresgid getgroups setfsuid setfsgid "
	  "setgroups capget capset" },
	{ VERDICT_ALLOW,
	  "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigreturn "
	  "rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo "
	  "sigaltstack signalfd signalfd4 pause" },
	{ VERDICT_ALLOW,
	  "time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer "
	  "setitimer timer_create timer_delete timer_gettime timer_settime timer_getoverrun "
	  "timerfd_create timerfd_gettime timerfd_settime poll ppoll select pselect6 epoll_create "
	  "epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2" },
	{ VERDICT_ALLOW,
	  "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt "
	  "sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg shmget shmat shmdt shmctl semget semop "
	  "semtimedop semctl msgget msgsnd msgrcv msgctl mq_unlink mq_timedsend "
	  "mq_timedreceive mq_notify mq_getsetattr" },

	/* Debuggers and sanitizers. They reach only the sandbox's processes, and not its init. */
	{ VERDICT_ALLOW, "ptrace process_vm_readv process_vm_writev" },

	/* A program may confine itself further. */
	{ VERDICT_SECCOMP, "seccomp" },
	{ VERDICT_ALLOW, "landlock_create_ruleset landlock_add_rule landlock_restrict_self" },

	/* These are for namespaces that an engine, or a command under --nested, has made. */
	{ VERDICT_MOUNT, "mount umount2 pivot_root chroot" },
	{ VERDICT_ONLY_NESTED, "fsopen fsconfig fspick move_mount mount_setattr" },
	{ VERDICT_OPEN_TREE, "open_tree" },
	{ VERDICT_FSMOUNT, "fsmount" },
	{ VERDICT_HOST_NAME, "sethostname setdomainname" },

	/* Bubblewrap and hutch can't do without it. It can make a setuid file, but only an empty
	 * one: the kernel clears the bit when the file grows. */
	{ VERDICT_ONLY_NESTED, "openat2" },

	{ VERDICT_FORBID,
	  "reboot swapon swapoff "
	  "settimeofday clock_settime adjtimex clock_adjtime syslog acct init_module finit_module "
	  "delete_module kexec_load kexec_file_load open_by_handle_at" },

	{ VERDICT_UNKNOWN_AND_REPORTED,
	  "io_uring_setup bpf perf_event_open userfaultfd add_key request_key keyctl" },

	{ VERDICT_NO_NAMESPACES, "clone" },
	{ VERDICT_UNSHARE, "unshare" },
	{ VERDICT_CHMOD_IN_1, "chmod fchmod" },
	{ VERDICT_CHMOD_IN_2, "fchmodat" },
	{ VERDICT_NO_SETID_IN_1, "creat mknod" },
	{ VERDICT_NO_SETID_IN_2, "open mknodat mq_open" },
	{ VERDICT_NO_SETID_IN_3, "openat" },
	{ VERDICT_FCNTL, "fcntl" },
	{ VERDICT_IOCTL, "ioctl" },
	{ VERDICT_SOCKET, "socket socketpair" },
	{ VERDICT_PERSONALITY, "personality" },
	{ VERDICT_FALLOCATE, "fallocate" },
	{ VERDICT_RENAME, "rename renameat renameat2" },
	{ VERDICT_SETNS, "setns" },
	{ VERDICT_SETXATTR, "setxattr lsetxattr fsetxattr" },
	{ VERDICT_ONE_UID, "setuid" },
	{ VERDICT_TWO_UIDS, "setreuid" },
	{ VERDICT_THREE_UIDS, "setresuid" },
	{ VERDICT_ONE_GID, "setgid" },
	{ VERDICT_TWO_GIDS, "setregid" },
	{ VERDICT_THREE_GIDS, "setresgid" },
	{ VERDICT_OWNER_IN_1, "chown fchown lchown" },
	{ VERDICT_OWNER_IN_2, "fchownat" },
	{ 0 },
};

const struct syscall_group BROKER_SYSCALL_GROUPS[] = {
	{ VERDICT_ALLOW,
	  "read write pread64 writev lseek close pipe2 splice fstat stat newfstatat "
	  "access faccessat getdents64 poll ppoll epoll_ctl epoll_wait epoll_pwait epoll_pwait2" },
	{ VERDICT_ALLOW,
	  "accept4 connect shutdown getsockname getsockopt setsockopt sendto sendmsg sendmmsg "
	  "recvfrom recvmsg" },
	{ VERDICT_ALLOW,
	  "brk mmap munmap mremap mprotect madvise futex set_robust_list rseq sched_yield "
	  "sched_getaffinity rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall "
	  "exit exit_group getpid gettid uname getrandom time gettimeofday clock_gettime" },
	{ VERDICT_ONLY_THREADS, "clone" },
	{ VERDICT_ONLY_READING, "openat" },
	{ VERDICT_ONLY_TCP_AND_UDP, "socket" },
	{ VERDICT_ONLY_FIONREAD, "ioctl" },
	{ VERDICT_ONLY_FLAGS, "fcntl" },
	{ 0 },
};
