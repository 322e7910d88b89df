/*
 * What the supervisor and init tell each other. A reaper and an engine speak as init does, and a
 * lasting sandbox's server as the supervisor does. messages.c has the phase in which each may come.
 */
#pragma once

#include "base/channel.h"
#include "init/handles.h"
#include "init/session.h"

#define CGROUP_NAME_MAX 64

enum init_message_kind {
	TO_INIT_IDS_MAPPED,
	TO_INIT_BASE,   /* it is in the shared memory */
	TO_INIT_CONFIG, /* and so is this */
	TO_INIT_MOUNTS,
	TO_INIT_JOIN_CGROUP,
	TO_INIT_SHOW_CGROUP,
	TO_INIT_CGROUPS_DONE,
	TO_INIT_GO,
	TO_INIT_COMMAND, /* for a spare; it is in the shared memory */
	TO_INIT_SIGNAL,  /* for the command's process group */
	TO_INIT_SIGNAL_ALL,
	TO_INIT_EXEC,
	TO_INIT_END_EXEC,
	TO_INIT_DEADLINE,  /* replaces that of the config */
	TO_REAPER_HANG_UP, /* the sandbox is stopping */
	TO_REAPER_KEY,     /* a signal for its terminal's foreground job */
	TO_REAPER_LEFTOVERS,
	TO_ENGINE_CONFIG, /* a later one changes the published ports */

	FROM_INIT_FAILED,
	FROM_INIT_BORN, /* where init is not the supervisor's child */
	FROM_INIT_NETWORK,
	FROM_INIT_READY,
	FROM_INIT_STARTED, /* a guest is up, or a reaper has the command */
	FROM_INIT_EXEC_FAILED,
	FROM_INIT_STOPPED,
	FROM_INIT_EXITED,
	FROM_INIT_IDLE,
	FROM_ENGINE_COUNTERS,
};

enum init_phase {
	/* Of init, a reaper or an engine. */
	INIT_AWAITS_IDS = 1 << 0,
	INIT_AWAITS_BASE = 1 << 1,
	INIT_AWAITS_CONFIG = 1 << 2,
	INIT_MOUNTS = 1 << 3,
	INIT_JOINS_CGROUPS = 1 << 4,
	INIT_SHOWS_CGROUPS = 1 << 5,
	INIT_AWAITS_GO = 1 << 6,
	INIT_RUNS_COMMAND = 1 << 7,
	INIT_SERVES_EXECS = 1 << 8,
	ENGINE_AWAITS_CONFIG = 1 << 9,
	INIT_AWAITS_COMMAND = 1 << 15,

	/* Of the supervisor. */
	SANDBOX_UNBORN = 1 << 10, /* until init has sent itself, or its network */
	SANDBOX_STARTING = 1 << 11,
	SANDBOX_BOOTING = 1 << 12,
	SANDBOX_RUNNING = 1 << 13,
	EXEC_RUNNING = 1 << 14, /* on the channel of one command in a lasting sandbox */
};

/* The next mounts that root has cloned for init; -1 after the last. */
struct mounts_message {
	int fds[CHANNEL_FDS_MAX];
};

struct join_cgroup_message {
	int tasks_fd; /* of a v1 cgroup */
};

struct show_cgroup_message {
	char hierarchy[CGROUP_NAME_MAX];
};

struct command_message {
	int streams[3];
};

struct signal_message {
	int number;
};

struct exec_message {
	int streams[3]; /* negative for one that is the terminal */
	int lists_fd;   /* see enum exec_part */
	int channel_fd; /* for the reaper to answer on */
	int number;
	struct session session;
};

/* Ends all that a command has started. */
struct end_exec_message {
	int channel_fd; /* to answer on */
	int number;
};

struct deadline_message {
	uint64_t at_ms; /* or 0 */
};

/* The pipes that the caller has read the output from, for the reaper to drain. */
struct leftovers_message {
	int output_fd, error_fd;
};

struct engine_config_message {
	int lists_fd;
	int saved_boot_fd; /* a VM's memory, and after that QEMU's state */
	int disk_fd;
};

struct failed_message {
	struct error error;
	bool may_have_run; /* the command */
};

struct born_message {
	int pidfd;
	pid_t pid;
};

struct network_message {
	int fd; /* a new namespace, for the supervisor to set up */
};

struct ready_message {
	struct handles handles;
	int agent_fd;           /* see agent_socket.h */
	uint64_t scratch_bytes; /* that are in use */
};

struct started_message {
	int terminal_fd;
};

struct exec_failed_message {
	int error; /* an errno */
};

struct exec_usage {
	uint64_t cpu_ms, peak_memory_bytes;
	bool leaves_processes;
};

/* From init, it means that all processes are gone. */
struct exited_message {
	int wait_status;
	struct exec_usage usage; /* in a lasting sandbox */
};

/* No process is left of this command, or of any before it. */
struct idle_message {
	int number;
};

/* How often the guest's own limits have bitten. */
struct counters_message {
	uint32_t memory_kills, refused_tasks;
};

struct init_message {
	enum init_message_kind kind;
	MESSAGE_BODY union {
		struct mounts_message mounts;
		struct join_cgroup_message join_cgroup;
		struct show_cgroup_message show_cgroup;
		struct command_message command;
		struct signal_message signal;
		struct exec_message exec;
		struct end_exec_message end_exec;
		struct deadline_message deadline;
		struct leftovers_message leftovers;
		struct engine_config_message engine_config;
		struct failed_message failed;
		struct born_message born;
		struct network_message network;
		struct ready_message ready;
		struct started_message started;
		struct exec_failed_message exec_failed;
		struct exited_message exited;
		struct idle_message idle;
		struct counters_message counters;
	};
};

extern const struct protocol INIT_PROTOCOL;

/* These never wait: neither side may be held up by the other's not reading. */
int init_send(int channel_fd, struct init_message message);
int init_send_signal(int channel_fd, enum init_message_kind kind, int signal);
int init_send_failure(int channel_fd, const struct error *err);

int init_receive(int channel_fd, unsigned phase, struct init_message *message);
void init_close_fds(struct init_message *message);
