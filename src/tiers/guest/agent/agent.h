/*
 * hutch-guest is a VM's init, and the first process under gVisor. It runs the process tier's own
 * init in a pid namespace, and carries that one's messages and streams over the link. The host does
 * not rely on it for any guard. Private to src/guest.
 */
#pragma once

#include <sys/queue.h>

#include "init/exec.h"
#include "tiers/guest/config.h"
#include "tiers/guest/ports.h"

#define GUEST_OWN_FOLDER "/dev/.hutch" /* for copies of programs, where setuid works */
#define GUEST_DAEMON 0                 /* in place of a command's number */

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
	bool is_vm;
	pid_t init;
	int init_fd;   /* its channel */
	int proc_fd;   /* a VM's own /proc */
	int cgroup_fd; /* the one that has the limits; or -1 */
	int disk_fd;   /* or -1 */
	int docker_fd; /* the socket that starts the Docker Engine; or -1 */
	bool has_docker;
	uint64_t own_inodes; /* the kernel's, before it knows any of the host's files */
	uint64_t kill_at_ms; /* once it is ending; else 0 */
};

/* boot.c. The first two are the time before and after a boot is saved. */
int boot_begin(struct guest *guest, struct error *err);
int boot_resume(const struct frame *seed, struct error *err);
void boot_set_clock(const struct frame *ping);

/* root.c */
int root_assemble(struct guest *guest, struct error *err);

/* Has the kernel forget files before the file servers run out of descriptors. */
void root_trim(const struct guest *guest);

/* network.c */
int network_configure(bool has_card, struct error *err);

/* modprobe.c. The kernel runs this when it lacks a module. */
int modprobe_main(const char *name);
int modprobe_load(const char *path);

/* inner.c */
int inner_start(struct guest *guest, struct error *err);
void inner_tell_counters(struct guest *guest);

/* tasks.c */
struct task *tasks_find(const struct guest *guest, uint32_t number);

/* Takes the descriptors in `order` over. */
int tasks_start(struct guest *guest, uint32_t number, struct message *order);
void tasks_obey(struct guest *guest, const struct frame *frame);
void task_listen(struct guest *guest, struct task *task);

/* For a link. The ptys of older gVisors turn no key into a signal. */
bool tasks_take_key(void *context, uint32_t number, char key);

/* Reports those that are done, and the terminals' modes. */
void tasks_settle(struct guest *guest);

/* docker.c */
int docker_listen(struct guest *guest, struct error *err);
bool docker_has_containers(void);
void docker_start(struct guest *guest);
void docker_note_end(struct guest *guest);
