/* What init hands the supervisor once the sandbox stands. Each is -1 if there is none. */
#pragma once

struct handles {
	int root_fd;
	int scratch_fd;
	int user_namespace_fd;
	int mount_namespace_fd;
	int sysv_memory_fd; /* /proc/sysvipc/shm, if asked for */
	int terminal_fd;    /* the pty's master, if asked for */
	int listener_fd; /* for the calls that the seccomp filter asks about, if there can be one */
	int engine_root_fd; /* init's own root, if that is not `root_fd` */
};

#define HANDLE_COUNT (sizeof(struct handles) / sizeof(int))
#define HANDLES_NONE ((struct handles){ -1, -1, -1, -1, -1, -1, -1, -1 })
