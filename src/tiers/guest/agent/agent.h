/*
 * The agent is a VM's init, and the first process under gVisor. It runs the process tier's own
 * init in a pid namespace, and carries that one's messages and streams over the link. The host does
 * not rely on it for any guard. Private to src/guest.
 */
#pragma once

#include <sys/queue.h>

#include "init/exec.h"
#include "tiers/guest/config.h"
#include "tiers/guest/ports.h"

#define GUEST_DAEMON 0 /* in place of a command's number */

struct task {
	LIST_ENTRY(task) link;
	uint32_t number;
	int channel_fd;  /* to its reaper; or to init, once it is being swept */
	int terminal_fd; /* the master; or -1 */
	uint32_t mode;
	bool is_swept, is_gone, has_status;
	int status;
	struct frame_usage usage;
	pid_t sync_pid; /* the process that it waits for before it is reported; or 0 */
};

struct guest {
	struct pool pool;
	struct guest_config config;
	struct link link;
	struct text lists;
	struct ports ports;
	LIST_HEAD(, task) tasks;
	const struct guest_kernel *kernel;
	pid_t init;
	int init_fd;   /* its channel */
	int proc_fd;   /* a VM's own /proc */
	int cgroup_fd; /* the one that has the limits; or -1 */
	int disk_fd;   /* or -1 */
	int daemon_fd; /* the socket that starts a daemon; or -1 */
	bool has_daemon;
	uint64_t own_inodes; /* the kernel's, before it knows any of the host's files */
	uint64_t kill_at_ms; /* once it is ending; else 0 */
};

/* What differs between the kernels. Any but `become_user` may be NULL. */
struct guest_kernel {
	int (*boot)(struct guest *guest, struct error *err); /* before the config has come */
	int (*configure)(struct guest *guest, const struct frame *seed, struct error *err);
	int (*become_user)(const struct guest *guest, uid_t uid, gid_t gid);
	void (*on_ping)(const struct guest *guest, const struct frame *ping);
	void (*prepare_terminal)(void); /* before a command that has one */
	bool (*take_key)(void *guest, uint32_t number, char key); /* for the link */

	/* A daemon that starts on first use. The first returns 1 if it should start at once. */
	int (*open_daemon)(struct guest *guest, struct error *err);
	void (*start_daemon)(struct guest *guest);
	void (*note_daemon_end)(struct guest *guest);
};

/* agent.c. The whole of a tier's agent program. */
int agent_main(const struct guest_kernel *kernel);

/* init.c */

int inner_start(struct guest *guest, struct error *err);
void inner_tell_counters(struct guest *guest);

/* tasks.c */
struct task *tasks_find(const struct guest *guest, uint32_t number);

/* Takes the descriptors in `request` over. */
int tasks_start(struct guest *guest, struct exec_message request);
void tasks_obey(struct guest *guest, const struct frame *frame);
void task_listen(struct guest *guest, struct task *task);

/* Reports those that are done, and the terminals' modes. */
void tasks_settle(struct guest *guest);
