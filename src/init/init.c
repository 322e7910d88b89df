/*
 * Builds the sandbox around its own process, so that the command inherits every layer and init
 * keeps no right that the command lacks. If any step fails, the command never starts. This is a
 * copy of a process that may have had threads: no heap, stdio or locks.
 */
#include "init/init.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/fd.h"
#include "init/apparmor.h"
#include "init/command.h"
#include "init/engine.h"
#include "init/exec.h"
#include "init/landlock.h"
#include "init/privileges.h"
#include "init/root.h"
#include "init/sudo.h"

/* Waits for a message of one of two kinds. */
static int wait_for(int channel_fd, enum message_kind kind, enum message_kind other,
		    struct message *message, struct error *err)
{
	int status = channel_receive(channel_fd, message);
	if (status == 0 && message->kind != kind && message->kind != other)
		status = -EPROTO;
	return status < 0 ? fail(err, status, "hear from the supervisor") : 0;
}

static int take_identity(const struct spec *spec, int channel_fd, struct error *err)
{
	struct message mapped;
	if (identity_is_mapped_from_outside(spec->identity)
		    ? wait_for(channel_fd, MESSAGE_MAPPED, MESSAGE_MAPPED, &mapped, err) < 0
		    : identity_map(spec->identity, 0, err) < 0)
		return err->code;
	if (identity_assume(spec->identity, err) < 0)
		return err->code;

	/* A change of ids clears this. A supervisor that died before it shows as a closed channel.
	 */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
		return fail(err, -errno, "tie the sandbox's life to hutch");
	if (sethostname(SPEC_HOSTNAME, strlen(SPEC_HOSTNAME)) < 0)
		return fail(err, -errno, "name the sandbox");
	return 0;
}

struct share_queue {
	int channel_fd;
	struct message batch;
	size_t next;
};

static int take_share(void *context, struct error *err)
{
	struct share_queue *queue = context;
	if (queue->next == CHANNEL_FDS_MAX || queue->batch.fds[queue->next] < 0) {
		queue->next = 0;
		if (wait_for(queue->channel_fd, MESSAGE_SHARES, MESSAGE_SHARES, &queue->batch,
			     err) < 0)
			return err->code;
	}
	return queue->batch.fds[queue->next++];
}

static int build_root(struct root *root, const struct spec *spec, const struct shared *shared,
		      int channel_fd, struct error *err)
{
	struct share_queue queue = { .channel_fd = channel_fd, .next = CHANNEL_FDS_MAX };
	struct root built = { -1, -1, take_share, &queue, spec->identity, .engine_root_fd = -1 };
	struct message message;
	if (wait_for(channel_fd, MESSAGE_BASE, MESSAGE_BASE, &message, err) < 0 ||
	    root_begin(&built, &shared->base, err) < 0 ||
	    wait_for(channel_fd, MESSAGE_CONFIG, MESSAGE_CONFIG, &message, err) < 0 ||
	    root_complete(&built, &shared->config.layout, err) < 0 ||
	    (spec->has_guest && root_enclose(&built, &shared->config.engine_root, err) < 0))
		return err->code;
	*root = (struct root){ built.scratch_fd, built.root_fd,
			       .engine_root_fd = built.engine_root_fd };
	return 0;
}

static int join_cgroups(const struct root *root, int channel_fd, struct error *err)
{
	struct message message;
	int status;
	while ((status = channel_receive(channel_fd, &message)) == 0 &&
	       message.kind == MESSAGE_JOIN) {
		/* "0" is this thread. Moving just that spares the kernel's costly global lock. */
		status = write_all(message.fds[0], "0", 1);
		message_close_fds(&message);
		if (status < 0)
			break;
	}
	if (status < 0)
		return fail(err, status, "join the sandbox's cgroup");
	if (unshare(CLONE_NEWCGROUP) < 0)
		return fail(err, -errno, "create a cgroup namespace");

	while (message.kind == MESSAGE_SHOW)
		if (root_show_cgroup(root, message.error.text, err) < 0 ||
		    wait_for(channel_fd, MESSAGE_SHOW, MESSAGE_JOINED, &message, err) < 0)
			return err->code;
	return 0;
}

static int join_network(int channel_fd, struct error *err)
{
	struct message go;
	if (wait_for(channel_fd, MESSAGE_GO, MESSAGE_GO, &go, err) < 0)
		return err->code;
	return setns(go.fds[0], CLONE_NEWNET) < 0 ? fail(err, -errno, "enter the network namespace")
						  : 0;
}

/* What the supervisor needs to watch the sandbox and to restore a cover. */
static int open_handles(const struct spec *spec, const struct root *root, struct message *ready,
			struct error *err)
{
	struct statvfs scratch;
	if (fstatvfs(root->scratch_fd, &scratch) < 0)
		return fail(err, -errno, "measure the sandbox's private space");
	ready->value = (int)((scratch.f_blocks - scratch.f_bfree) * scratch.f_frsize / KIB);
	ready->fds[READY_ROOT] = root->root_fd;
	ready->fds[READY_ENGINE_ROOT] = root->engine_root_fd;
	ready->fds[READY_SCRATCH] = root->scratch_fd;
	int user_fd = open_trusted(AT_FDCWD, "/proc/self/ns/user", O_RDONLY);
	int mount_fd = open_trusted(AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY);
	if (user_fd < 0 || mount_fd < 0)
		return fail(err, user_fd < 0 ? user_fd : mount_fd, "open the sandbox's namespaces");
	ready->fds[READY_USER_NAMESPACE] = user_fd;
	ready->fds[READY_MOUNT_NAMESPACE] = mount_fd;

	/* This file lists the segments of the namespace that opened it. Some kernels have none. */
	int fd = spec->counts_memory ? open_trusted(AT_FDCWD, "/proc/sysvipc/shm", O_RDONLY)
				     : -ENOENT;
	if (fd < 0 && fd != -ENOENT)
		return fail(err, fd, "open /proc/sysvipc/shm");
	ready->fds[READY_SYSV_MEMORY] = fd < 0 ? -1 : fd;
	return 0;
}

static int lock_down(const struct spec *spec, const struct init_config *config, int channel_fd,
		     int *listener_fd, struct error *err)
{
	/* The kernel counts RLIMIT_NPROC for each user namespace, so it bounds just this tree. */
	int status =
		spec->tasks_max > 0 ? privileges_lower_limit(RLIMIT_NPROC, spec->tasks_max) : 0;

	/* A limit of 1, unlike 0, also keeps core dumps from the host's handler. */
	struct rlimit core;
	if (status == 0 && getrlimit(RLIMIT_CORE, &core) == 0) {
		core.rlim_cur = core.rlim_max = min_u64(core.rlim_max, 1);
		status = setrlimit(RLIMIT_CORE, &core) < 0 ? -errno : 0;
	}
	if (status < 0)
		return fail(err, status, "set the sandbox's resource limits");

	if (spec->identity->has_sudo && sudo_create_namespace(spec->identity, err) < 0)
		return err->code;

	/* The network takes longest to make, so all that can go before it does. */
	if ((spec->landlock_abi > 0 && landlock_restrict(spec->landlock_abi, &config->layout,
							 &config->engine_root, err) < 0) ||
	    join_network(channel_fd, err) < 0 || privileges_drop(err) < 0)
		return err->code;
	if (!spec->has_guest && chdir(config->directory) < 0)
		return fail(err, -errno, "enter %s", config->directory);
	bool has_other_users =
		spec->identity->has_sudo || spec->identity->ids.has_range || spec->has_guest;
	return privileges_filter_syscalls(
		spec->disk_filter | (config->asks_about_renames ? FILTER_FOR_OVERLAY : 0) |
			(spec->identity->has_sudo ? FILTER_FOR_SUDO : 0) |
			(spec->has_guest ? FILTER_FOR_ENGINE : 0) |
			(has_other_users ? 0 : FILTER_FOR_ONE_USER),
		listener_fd, err);
}

static int confine(const struct spec *spec, const struct shared *shared, int channel_fd,
		   int *terminal_fd, struct error *err)
{
	struct root root = { -1, -1 };
	struct message ready = message_new(MESSAGE_READY, 0);
	if (apparmor_stack_on_exec(spec->apparmor_label, err) < 0 ||
	    take_identity(spec, channel_fd, err) < 0 || privileges_forget_launcher(err) < 0 ||
	    privileges_forbid_gain(err) < 0 ||
	    build_root(&root, spec, shared, channel_fd, err) < 0 ||
	    join_cgroups(&root, channel_fd, err) < 0 || root_enter(&root, err) < 0 ||
	    session_start(&spec->session, &ready.fds[READY_TERMINAL], terminal_fd, err) < 0 ||
	    open_handles(spec, &root, &ready, err) < 0 ||
	    lock_down(spec, &shared->config, channel_fd, &ready.fds[READY_LISTENER], err) < 0)
		return err->code;

	int status = channel_send(channel_fd, &ready);
	if (status == 0)
		status = close_others((int[]){ channel_fd, *terminal_fd }, 2);
	return status < 0 ? fail(err, status, "hand the sandbox over") : 0;
}

void init_run(const struct spec *spec, const struct shared *shared, int channel_fd)
{
	/* The launcher's handlers must not run here, whatever the command sends. */
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);

	struct message failed = message_new(MESSAGE_FAILED, 0);
	int terminal_fd = -1;
	const struct init_config *config = &shared->config;
	int status = confine(spec, shared, channel_fd, &terminal_fd, &failed.error);
	if (status == 0 && spec->has_guest)
		status = engine_exec(channel_fd, &failed.error);
	else if (status == 0 && config->layout.is_lasting)
		status = exec_serve(config, channel_fd, &failed.error);
	else if (status == 0)
		status = command_run(config, channel_fd, terminal_fd, &failed.error);

	/* The kernel would end them when we exit, but then their processor time would be lost. */
	kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		continue;
	if (status < 0)
		channel_send(channel_fd, &failed);
	else
		channel_tell(channel_fd, MESSAGE_EXITED,
			     status == COMMAND_ABANDONED ? SIGKILL : status);
	_exit(0);
}
