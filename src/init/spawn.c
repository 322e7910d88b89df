#include "init/spawn.h"

#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/init.h"
#include "init/messages.h"

/* The network and cgroup namespaces come later. */
#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS)

/* Like fork(). Container runtimes often block clone3, so it is used only when it is needed. */
static pid_t clone_init(int cgroup_fd, int *pidfd)
{
	if (cgroup_fd < 0)
		return (pid_t)syscall(SYS_clone, NAMESPACES | CLONE_PIDFD, NULL, pidfd, NULL, NULL);

	struct clone_args arguments = {
		.flags = NAMESPACES | CLONE_PIDFD | CLONE_INTO_CGROUP,
		.pidfd = (uintptr_t)pidfd,
		.cgroup = (uint64_t)cgroup_fd,
	};
	return (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
}

/*
 * The scheduler often queues a child behind its parent, above all in a virtual machine, whose idle
 * cores look busy. Init and the supervisor are meant to work side by side, so we move it once.
 */
static int move_to_another_core(pid_t pid)
{
	cpu_set_t allowed, others;
	int own = sched_getcpu();
	if (own < 0 || sched_getaffinity(0, sizeof(allowed), &allowed) < 0 ||
	    CPU_COUNT(&allowed) < 2)
		return 0;
	others = allowed;
	CPU_CLR(own, &others);
	if (sched_setaffinity(pid, sizeof(others), &others) < 0)
		return 0;
	return sched_setaffinity(pid, sizeof(allowed), &allowed) < 0 ? -errno : 0;
}

int spawn_init(const struct spec *spec, int cgroup_fd, struct spawned *init, struct error *err)
{
	*init = (struct spawned){ .pidfd = -1, .last_pidfd = -1, .channel_fd = -1, .users_fd = -1 };
	if (shared_map(&init->writer, err) < 0)
		return err->code;
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, -errno, "create a channel to the sandbox");
	init->channel_fd = ends[0];
	AUTO_CLOSE int far_end = ends[1];

	init->pid = clone_init(cgroup_fd, &init->pidfd);
	bool must_move = init->pid < 0 && errno == ENOSYS && cgroup_fd >= 0;
	if (must_move)
		init->pid = clone_init(-1, &init->pidfd);
	if (init->pid < 0) {
		init->pidfd = -1;
		return fail_namespace(err, -errno, "create the sandbox's namespaces");
	}
	if (init->pid == 0) {
		close(init->channel_fd);
		init_run(spec, init->writer.shared, far_end);
	}
	int status = must_move ? write_setting(cgroup_fd, "cgroup.procs", "%d", init->pid) : 0;
	if (status < 0)
		return fail(err, status, "move the sandbox into its cgroup");
	status = move_to_another_core(init->pid);
	if (status < 0)
		return fail(err, status, "give the sandbox all processor cores");

	/* Once init has made files under another id, its pidfd no longer lets an ordinary user in.
	 */
	if (spec->identity->has_sudo || spec->has_guest) {
		AUTO_CLOSE int process_fd = identity_open_process(init->pid);
		init->users_fd =
			process_fd < 0 ? process_fd : open_trusted(process_fd, "ns/user", O_RDONLY);
		if (init->users_fd < 0)
			return fail(err, init->users_fd, "open the sandbox's user namespace");
	}
	if (!identity_is_mapped_from_outside(spec->identity))
		return 0;

	/* Only a process outside the namespace may map ids other than its own. */
	if (identity_map(spec->identity, init->pid, err) < 0)
		return err->code;
	init_send(init->channel_fd, (struct init_message){ TO_INIT_IDS_MAPPED });
	return 0;
}
