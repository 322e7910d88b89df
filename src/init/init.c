/*
 * Builds the sandbox around its own process, so that the command inherits every layer and init
 * keeps no right that the command lacks. STEPS lists how. If any step fails, the command never
 * starts.
 *
 * This is a copy of a process that may have had threads: no heap, stdio or locks.
 */
#include "init/init.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/agent_socket.h"
#include "init/apparmor.h"
#include "init/command.h"
#include "init/engine.h"
#include "init/exec.h"
#include "init/landlock.h"
#include "init/messages.h"
#include "init/nested.h"
#include "init/privileges.h"
#include "init/root.h"
#include "init/spare.h"
#include "init/sudo.h"

struct init {
	const struct spec *spec;
	const struct layout *base;
	const struct init_config *config; /* empty until TO_INIT_CONFIG */
	int channel_fd;
	int terminal_fd; /* the command's side of the pty; or -1 */
	struct root root;
	struct init_message mounts;
	size_t mounts_taken;
	struct ready_message ready;
	unsigned nested_filter; /* FILTER_FOR_ bits */
};

static int await(const struct init *init, enum init_phase phase, struct init_message *message,
		 struct error *err)
{
	int status = init_receive(init->channel_fd, phase, message);
	return status < 0 ? fail(err, status, "hear from the supervisor") : 0;
}

static int take_apparmor(struct init *init, struct error *err)
{
	return apparmor_stack_on_exec(init->spec->apparmor_label, err);
}

static int take_identity(struct init *init, struct error *err)
{
	const struct identity *identity = init->spec->identity;
	struct init_message mapped;
	int status = identity_is_mapped_from_outside(identity)
			     ? await(init, INIT_AWAITS_IDS, &mapped, err)
			     : identity_map(identity, 0, err);
	if (status < 0 || identity_assume(identity, err) < 0)
		return err->code;

	/* A change of ids clears this. A supervisor that died before it shows as a closed channel.
	 */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
		return fail(err, -errno, "tie the sandbox's life to hutch");
	if (sethostname(SPEC_HOSTNAME, strlen(SPEC_HOSTNAME)) < 0)
		return fail(err, -errno, "name the sandbox");
	return privileges_forget_launcher(err) ?: privileges_forbid_gain(err);
}

/* This is the kernel's slowest step, and init has time for it while the plan is made. */
static int make_network(struct init *init, struct error *err)
{
	if (unshare(CLONE_NEWNET) < 0)
		return fail_namespace(err, -errno, "create a network namespace");
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, "/proc/self/ns/net", O_RDONLY);
	int status =
		fd < 0 ? fd
		       : init_send(init->channel_fd,
				   (struct init_message){ FROM_INIT_NETWORK, .network = { fd } });
	return status < 0 ? fail(err, status, "hand the network namespace over") : 0;
}

static int take_share(void *context, struct error *err)
{
	struct init *init = context;
	const int *fds = init->mounts.mounts.fds;
	if (init->mounts_taken == CHANNEL_FDS_MAX || fds[init->mounts_taken] < 0) {
		init->mounts_taken = 0;
		if (await(init, INIT_MOUNTS, &init->mounts, err) < 0)
			return err->code;
	}
	return fds[init->mounts_taken++];
}

static int mount_base(struct init *init, struct error *err)
{
	struct init_message message;
	return await(init, INIT_AWAITS_BASE, &message, err)
		       ?: root_begin(&init->root, init->base, err);
}

static int mount_rest(struct init *init, struct error *err)
{
	struct init_message message;
	if (await(init, INIT_AWAITS_CONFIG, &message, err) < 0 ||
	    root_complete(&init->root, &init->config->layout, err) < 0)
		return err->code;
	return init->spec->has_guest ? root_enclose(&init->root, &init->config->engine_root, err)
				     : 0;
}

static int join_cgroups(struct init *init, struct error *err)
{
	struct init_message message;
	for (;;) {
		if (await(init, INIT_JOINS_CGROUPS, &message, err) < 0)
			return err->code;
		if (message.kind != TO_INIT_JOIN_CGROUP)
			break;

		/* "0" is this thread. Moving just that spares the kernel's costly global lock. */
		int status = write_all(message.join_cgroup.tasks_fd, "0", 1);
		init_close_fds(&message);
		if (status < 0)
			return fail(err, status, "join the sandbox's cgroup");
	}
	if (unshare(CLONE_NEWCGROUP) < 0 && !(errno == EPERM && nested_cgroups_are_hidden()))
		return fail_namespace(err, -errno, "create a cgroup namespace");

	while (message.kind == TO_INIT_SHOW_CGROUP)
		if (root_show_cgroup(&init->root, message.show_cgroup.hierarchy, err) < 0 ||
		    await(init, INIT_SHOWS_CGROUPS, &message, err) < 0)
			return err->code;
	return 0;
}

static int enter_root(struct init *init, struct error *err)
{
	if (init->config->layout.holds_pins)
		return root_enter(&init->root, err) ?: root_share_mounts(&init->root, err);
	if (!init->config->layout.is_nested)
		return root_enter(&init->root, err);
	init->nested_filter =
		FILTER_FOR_NESTED | (nested_cgroups_are_read_only() ? FILTER_FOR_CGROUPS : 0);
	if (nested_add_proc(init->root.scratch_fd, err) < 0 || root_enter(&init->root, err) < 0)
		return err->code;
	return nested_share_mounts(init->root.scratch_fd, init->root.root_fd, err);
}

static int start_session(struct init *init, struct error *err)
{
	return session_start(&init->spec->session, &init->ready.handles.terminal_fd,
			     &init->terminal_fd, err);
}

/* What the supervisor needs to watch the sandbox and to restore a cover. */
static int open_handles(struct init *init, struct error *err)
{
	struct handles *handles = &init->ready.handles;
	struct statvfs scratch;
	if (fstatvfs(init->root.scratch_fd, &scratch) < 0)
		return fail(err, -errno, "measure the sandbox's private space");
	init->ready.scratch_bytes = (scratch.f_blocks - scratch.f_bfree) * scratch.f_frsize;
	handles->root_fd = init->root.root_fd;
	handles->engine_root_fd = init->root.engine_root_fd;
	handles->scratch_fd = init->root.scratch_fd;

	int user_fd = handles->user_namespace_fd =
		open_trusted(AT_FDCWD, "/proc/self/ns/user", O_RDONLY);
	int mount_fd = handles->mount_namespace_fd =
		open_trusted(AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY);
	if (user_fd < 0 || mount_fd < 0)
		return fail(err, user_fd < 0 ? user_fd : mount_fd, "open the sandbox's namespaces");
	if (!init->spec->counts_memory)
		return 0;

	/* This file lists the segments of the namespace that opened it. Some kernels have none. */
	int fd = open_trusted(AT_FDCWD, "/proc/sysvipc/shm", O_RDONLY);
	handles->sysv_memory_fd = fd < 0 ? -1 : fd;
	return fd < 0 && fd != -ENOENT ? fail(err, fd, "open /proc/sysvipc/shm") : 0;
}

static int lower_limits(struct init *init, struct error *err)
{
	/* The kernel counts RLIMIT_NPROC for each user namespace, so it bounds just this tree. */
	uint64_t tasks_max = init->spec->tasks_max;
	int status = tasks_max > 0 ? privileges_lower_limit(RLIMIT_NPROC, tasks_max) : 0;

	/* A limit of 1, unlike 0, also keeps core dumps from the host's handler. */
	struct rlimit core;
	if (status == 0 && getrlimit(RLIMIT_CORE, &core) == 0) {
		core.rlim_cur = core.rlim_max = min_u64(core.rlim_max, 1);
		status = setrlimit(RLIMIT_CORE, &core) < 0 ? -errno : 0;
	}
	return status < 0 ? fail(err, status, "set the sandbox's resource limits") : 0;
}

static int prepare_sudo(struct init *init, struct error *err)
{
	const struct identity *identity = init->spec->identity;
	return identity->has_sudo ? sudo_create_namespace(identity, err) : 0;
}

static int apply_landlock(struct init *init, struct error *err)
{
	int abi = init->spec->landlock_abi;
	return abi > 0 ? landlock_restrict(abi, &init->config->layout, &init->config->engine_root,
					   err)
		       : 0;
}

/* By then the supervisor has set the network up. */
static int await_go(struct init *init, struct error *err)
{
	struct init_message message;
	return await(init, INIT_AWAITS_GO, &message, err);
}

static int listen_as_agent(struct init *init, struct error *err)
{
	init->ready.agent_fd = -1;
	return init->spec->lends_agent ? agent_socket_listen(&init->ready.agent_fd, err) : 0;
}

static int drop_privileges(struct init *init, struct error *err)
{
	if (privileges_drop(err) < 0)
		return err->code;
	if (!init->spec->has_guest && chdir(init->config->directory) < 0)
		return fail(err, -errno, "enter %s", init->config->directory);
	return 0;
}

static int filter_calls(struct init *init, struct error *err)
{
	const struct spec *spec = init->spec;
	unsigned purpose = spec->disk_filter | init->nested_filter;
	if (init->config->asks_about_renames)
		purpose |= FILTER_FOR_OVERLAY;
	if (spec->identity->has_sudo)
		purpose |= FILTER_FOR_SUDO;
	if (spec->template.kind == TEMPLATE_COPY)
		purpose |= FILTER_FOR_TEMPLATE;
	purpose |= spec->has_guest ? FILTER_FOR_ENGINE : FILTER_FOR_REPORTS;
	if (!spec->identity->has_sudo && !spec->identity->ids.has_range && !spec->has_guest &&
	    !init->nested_filter)
		purpose |= FILTER_FOR_ONE_USER;
	return privileges_filter_syscalls(purpose, &init->ready.handles.listener_fd, err);
}

static int hand_over(struct init *init, struct error *err)
{
	int status = init_send(init->channel_fd,
			       (struct init_message){ FROM_INIT_READY, .ready = init->ready });
	if (status == 0)
		status = close_others((int[]){ init->channel_fd, init->terminal_fd }, 2);
	return status < 0 ? fail(err, status, "hand the sandbox over") : 0;
}

static int end_with_template(struct init *init, struct error *err)
{
	if (init->spec->template.kind != TEMPLATE_MAKE)
		return 0;
	init->ready.agent_fd = -1;
	init->ready.handles.root_fd = template_make(init->root.root_fd, err);
	if (init->ready.handles.root_fd < 0 || await_go(init, err) < 0 || hand_over(init, err) < 0)
		return err->code;
	_exit(0);
}

static const struct {
	const char *name;
	int (*take)(struct init *init, struct error *err);
} STEPS[] = {
	{ "AppArmor", take_apparmor },
	{ "ids, and no_new_privs", take_identity },
	{ "network namespace", make_network },
	{ "the system's mounts", mount_base },
	{ "the other mounts, and the covers", mount_rest },
	{ "cgroups", join_cgroups },
	{ "template", end_with_template },
	{ "pivot_root", enter_root },
	{ "session", start_session },
	{ "handles", open_handles },
	{ "rlimits", lower_limits },
	{ "sudo", prepare_sudo },
	{ "Landlock", apply_landlock },
	{ "go", await_go },
	{ "ssh-agent", listen_as_agent },
	{ "capabilities", drop_privileges },
	{ "seccomp", filter_calls },
	{ "ready", hand_over },
};

/* Returns the command's wait status. */
static int confine_and_run(struct init *init, struct error *err)
{
	for (size_t i = 0; i < COUNT_OF(STEPS); i++) {
		if (STEPS[i].take(init, err) < 0)
			return err->code;
		debug_log_step(init->spec->debug, "init", STEPS[i].name);
	}
	if (init->spec->has_guest)
		return engine_exec(init->channel_fd, err);
	if (init->config->layout.is_lasting)
		return exec_serve(init->config, init->channel_fd, err);
	if (init->spec->is_spare && spare_await_command(init->channel_fd, err) < 0)
		return err->code;
	if (init->spec->is_spare && chdir(init->config->directory) < 0)
		return fail(err, -errno, "enter %s", init->config->directory);
	return command_run(init->config, init->channel_fd, init->terminal_fd, err);
}

void init_run(const struct spec *spec, const struct shared *shared, int channel_fd)
{
	/* The launcher's handlers must not run here, whatever the command sends. */
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);

	struct error err;
	struct init init = {
		.spec = spec,
		.base = &shared->base,
		.config = &shared->config,
		.channel_fd = channel_fd,
		.terminal_fd = -1,
		.root = { -1, -1, take_share, &init, spec->identity, .engine_root_fd = -1,
			  .template = spec->template },
		.mounts_taken = CHANNEL_FDS_MAX,
		.ready.handles = HANDLES_NONE,
	};
	int status = confine_and_run(&init, &err);

	/* The kernel would end them when we exit, but then their processor time would be lost. */
	kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		continue;
	command_report_end(channel_fd, status, &err);
	_exit(0);
}
