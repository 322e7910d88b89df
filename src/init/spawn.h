#pragma once

#include "init/spec.h"

struct spawned {
	pid_t pid;
	int pidfd;
	int last_pidfd;   /* of a process that outlasts init, and ends all the others; or -1 */
	pid_t zombie_pid; /* of the last process, once it has ended */
	int channel_fd;
	int users_fd; /* its user namespace, with --sudo or a guest; or -1 */
	struct shared_writer writer;
};

/* The pidfd that tells when all of the sandbox's processes have gone. */
static inline int spawned_last(const struct spawned *init)
{
	return init->last_pidfd >= 0 ? init->last_pidfd : init->pidfd;
}

/* What to give setns() for init's user namespace. */
static inline int spawned_users(const struct spawned *init)
{
	return init->users_fd >= 0 ? init->users_fd : init->pidfd;
}

/*
 * Starts the sandbox's init in new namespaces, and in the v2 cgroup `cgroup_fd` unless that is -1.
 * Init then waits for TO_INIT_BASE. It sends no SIGCHLD: wait on the pidfd, with
 * __WALL. If `init->pidfd` is set when this fails, the caller must still end that process.
 */
int spawn_init(const struct spec *spec, int cgroup_fd, struct spawned *init, struct error *err);
