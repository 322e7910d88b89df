#include "sandbox/run.h"

#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "confine/landlock.h"
#include "confine/network.h"
#include "sandbox/aftermath.h"
#include "sandbox/diagnose.h"
#include "sandbox/supervisor.h"

/* Init ends the run by itself this long after the supervisor should have. */
#define BACKSTOP_MS (2 * SUPERVISOR_GRACE_MS)

static int prepare(struct supervisor *supervisor, struct error *err)
{
	struct plan *plan = supervisor->plan;
	const struct policy *policy = plan->policy;
	limits_init(&supervisor->limits, policy, plan->writable.count > 0);
	uint64_t pids = supervisor->limits.values[LIMIT_PIDS];
	supervisor->spec = (struct spec){
		.layout = &plan->layout,
		.identity = &plan->identity,
		.argv = policy->command.items,
		.envp = plan->env.items,
		.directory = plan->directory,
		.landlock_abi = landlock_abi(),
		.tasks_max = pids > 0 ? pids + 1 : 0,
		.counts_disk = supervisor->limits.by[LIMIT_DISK] == ENFORCED_BY_SUPERVISION,
		.counts_memory = policy_limits(policy, LIMIT_MEMORY),
	};

	/* Both are opened whatever happens, since that is what makes them safe to close. */
	struct error second;
	int status =
		terminal_open(&supervisor->terminal, &supervisor->pool, &supervisor->spec, err);
	if (streams_open(&supervisor->streams, &supervisor->pool, &supervisor->spec,
			 status < 0 ? &second : err) < 0 ||
	    status < 0)
		return err->code;
	if (supervisor->spec.landlock_abi < 0)
		return fail(err, supervisor->spec.landlock_abi, "ask the kernel about Landlock");
	if (monitor_open(&supervisor->monitor, &supervisor->limits, &plan->layout, err) < 0)
		return err->code;
	return plan->identity.by_root ? identity_clone_shares(&plan->identity, &plan->layout, err)
				      : 0;
}

static int start_init(struct supervisor *supervisor, int cgroup_fd, struct error *err)
{
	uint64_t timeout_ms = supervisor->limits.values[LIMIT_TIMEOUT];
	supervisor->start_ms = clock_now_ms();
	if (timeout_ms > 0) {
		supervisor->deadline_ms = supervisor->start_ms + timeout_ms;
		supervisor->spec.deadline_ms = supervisor->deadline_ms + BACKSTOP_MS;
	}
	int status = spawn_init(&supervisor->spec, cgroup_fd, &supervisor->init, err);
	streams_close_theirs(&supervisor->streams);
	struct layout *layout = &supervisor->plan->layout;
	for (size_t i = 0; i < layout->count; i++)
		close_fd(&layout->steps[i].tree_fd);
	return status;
}

/* If init is gone, the reason is waiting in the channel. */
static int send_to_init(const struct supervisor *supervisor, const struct message *message,
			struct error *err)
{
	int status = channel_send(supervisor->init.channel_fd, message);
	return status < 0 && status != -EPIPE && status != -ECONNRESET
		       ? fail(err, status, "start the command")
		       : 0;
}

static int hand_over_cgroups(const struct supervisor *supervisor, struct error *err)
{
	const struct cgroup *cgroup = &supervisor->limits.cgroup;
	int status = 0;
	for (size_t i = 0; status == 0 && cgroup->version == 1 && i < cgroup->count; i++) {
		AUTO_CLOSE int fd = open_exact(cgroup->hierarchies[i].fd, "tasks", O_WRONLY);
		if (fd < 0)
			return fail(err, fd, "open the sandbox's cgroup");
		struct message join = message_new(MESSAGE_JOIN, 0);
		join.fds[0] = fd;
		status = send_to_init(supervisor, &join, err);
	}

	/* Where the user has shared /sys themselves, there is no place for it. */
	const struct policy *policy = supervisor->plan->policy;
	bool shows = (policy_limits(policy, LIMIT_MEMORY) || policy_limits(policy, LIMIT_CPUS)) &&
		     plan_step_at(supervisor->plan, "/sys/fs/cgroup")->kind == STEP_SEALED;
	for (size_t i = 0; status == 0 && shows && i < cgroup->count; i++) {
		struct message show = message_new(MESSAGE_SHOW, 0);
		memcpy(show.error.text, cgroup->hierarchies[i].name, CGROUP_NAME_MAX);
		status = send_to_init(supervisor, &show, err);
	}
	return status;
}

/* If init has failed, that is why we did, and its reason is the one to give. */
static int take_init_failure(const struct supervisor *supervisor, struct error *err)
{
	struct message message;
	struct pollfd channel = { .fd = supervisor->init.channel_fd, .events = POLLIN };
	if (poll(&channel, 1, 0) > 0 && channel_receive(channel.fd, &message) == 0 && message.kind == MESSAGE_FAILED)
		*err = message.error;
	return err->code;
}

static int launch(struct supervisor *supervisor, notice_fn *notice, struct error *err)
{
	/* Init is born into a v2 cgroup. It joins v1 ones later, so they are made while it works.
	 */
	struct limits *limits = &supervisor->limits;
	bool failed =
		cgroup_is_unified()
			? limits_open(limits, err) < 0 ||
				  start_init(supervisor,
					     cgroup_folder(&limits->cgroup, CONTROLLER_CPU_TIME),
					     err) < 0
			: start_init(supervisor, -1, err) < 0 || limits_open(limits, err) < 0;
	if (failed || hand_over_cgroups(supervisor, err) < 0)
		return err->code;

	const char *supervised = limits_supervision_notice(limits, &supervisor->pool);
	if (supervised)
		notice(supervised);
	if (supervisor->spec.landlock_abi == 0)
		notice("this kernel has no usable Landlock, so that layer is off ('hutch doctor' says more)");

	struct message go = message_new(MESSAGE_GO, 0);
	AUTO_CLOSE int network_fd = go.fds[0] = network_create(supervisor->init.pidfd, err);
	if (network_fd < 0)
		return take_init_failure(supervisor, err);
	int status = send_to_init(supervisor, &go, err);
	cgroup_sweep(&limits->cgroup);
	return status;
}

/* When init is gone, so is every process in its namespace. */
static void reap_init(struct supervisor *supervisor)
{
	if (supervisor->init.pidfd < 0)
		return;
	if (!supervisor->has_status)
		syscall(SYS_pidfd_send_signal, supervisor->init.pidfd, SIGKILL, NULL, 0);

	siginfo_t info;
	struct rusage usage = { 0 };
	while (syscall(SYS_waitid, P_PIDFD, supervisor->init.pidfd, &info, WEXITED | __WALL,
		       &usage) < 0 &&
	       errno == EINTR)
		continue;

	struct result *result = supervisor->result;
	result->wall_ms = clock_now_ms() - supervisor->start_ms;
	result->cpu_ms = (uint64_t)((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
				    (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000);
	result->peak_memory_bytes = (uint64_t)usage.ru_maxrss * KIB;
}

static void explain_exec_failure(const struct supervisor *supervisor)
{
	const struct plan *plan = supervisor->plan;
	struct result *result = supervisor->result;
	const char *name = plan->policy->command.items[0];
	const char *path =
		path_clean(&result->pool, path_join(&result->pool, plan->directory, name));
	bool is_missing = supervisor->exec_error == ENOENT || supervisor->exec_error == ENOTDIR;
	bool is_on_host = strchr(name, '/') && access(path, F_OK) == 0;
	const struct step *holder = plan_step_at(plan, path);

	if (!is_missing)
		result_end(result, OUTCOME_ERROR, "cannot run %s: %s", name,
			   error_reason(-supervisor->exec_error));
	else if (is_on_host && holder->kind != STEP_SHARE && !step_is_cover(holder))
		result_end(result, OUTCOME_ERROR,
			   "%s is not in the sandbox. To share it: --read %s", name, path);
	else if (is_on_host)
		result_end(
			result, OUTCOME_ERROR,
			"cannot run %s: its interpreter, or what it links to, is not in the sandbox. "
			"Share that with --read",
			name);
	else
		result_end(result, OUTCOME_ERROR, "%s: command not found%s", name,
			   strchr(name, ' ') ? ". For a shell line: hutch run -- sh -c '...'" : "");
	result->exit_code = is_missing ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
	result->started = false;
}

/* The outcome, unless a limit or a fault has set it already. */
static void take_status(struct supervisor *supervisor)
{
	struct result *result = supervisor->result;
	int status = supervisor->wait_status;
	if (result->message)
		return;
	if (supervisor->exec_error) {
		explain_exec_failure(supervisor);
	} else if (!supervisor->has_status) {
		result->outcome = OUTCOME_CANCELLED;
		result->exit_code = EXIT_SIGNAL_BASE + supervisor->cancelled_by;
	} else if (WIFEXITED(status)) {
		result->exit_code = WEXITSTATUS(status);
	} else if (WTERMSIG(status) == SIGKILL && supervisor->deadline_ms > 0 &&
		   clock_now_ms() >= supervisor->spec.deadline_ms) {
		supervisor_note_timeout(supervisor);
	} else {
		bool was_asked = WTERMSIG(status) == supervisor->cancelled_by;
		result->outcome = was_asked ? OUTCOME_CANCELLED : OUTCOME_SIGNALED;
		result->exit_code = EXIT_SIGNAL_BASE + WTERMSIG(status);
	}
}

static void conclude(struct supervisor *supervisor, struct timespec started_at)
{
	struct result *result = supervisor->result;
	struct error ignored;
	if (supervisor->watch.plan)
		watch_check(&supervisor->watch, &ignored);
	watch_report(&supervisor->watch, result);

	const struct plan *plan = supervisor->plan;
	int stage_fd = supervisor->handles[READY_STAGE];
	aftermath_inspect(plan, started_at, result);
	for (size_t i = 0; stage_fd >= 0 && i < plan->copy_count; i++)
		aftermath_carry_config(&plan->copies[i], stage_fd, result);

	supervisor_drain(supervisor);
	take_status(supervisor);
	monitor_finish(&supervisor->monitor, result);

	if (!result->message && !supervisor->has_status && !supervisor->cancelled_by)
		result_end(result, OUTCOME_ERROR, "the sandbox's init was killed");
	if (!result->message && supervisor->streams.write_error < 0)
		result_end(result, OUTCOME_ERROR, "cannot write the command's output: %s",
			   error_reason(supervisor->streams.write_error));

	memcpy(result->limits, supervisor->limits.by, sizeof(result->limits));
	result->bounds_temp = supervisor->plan->layout.temp_bytes > 0;
	result->scope_us = supervisor->limits.cgroup.scope_us;
	if (supervisor->handles[READY_ROOT] >= 0)
		layers_list(&result->pool, supervisor->spec.landlock_abi,
			    supervisor->spec.has_terminal, &result->layers);
}

static void release(struct supervisor *supervisor)
{
	terminal_close(&supervisor->terminal);
	streams_close(&supervisor->streams);
	watch_close(&supervisor->watch);
	monitor_close(&supervisor->monitor);
	for (size_t i = 0; i < CHANNEL_FDS_MAX; i++)
		close_fd(&supervisor->handles[i]);
	close_fd(&supervisor->init.pidfd);
	close_fd(&supervisor->init.channel_fd);
	limits_close(&supervisor->limits);
	pool_free(&supervisor->pool);

	/* What is pending was meant for a run that is over. */
	struct signalfd_siginfo info[8];
	while (supervisor->signal_fd >= 0 && read(supervisor->signal_fd, info, sizeof(info)) > 0)
		continue;
	close_fd(&supervisor->signal_fd);
}

void sandbox_run(struct plan *plan, notice_fn *notice, struct result *result)
{
	struct supervisor supervisor = {
		.plan = plan,
		.result = result,
		.init = { .pidfd = -1, .channel_fd = -1 },
	};
	for (size_t i = 0; i < CHANNEL_FDS_MAX; i++)
		supervisor.handles[i] = -1;
	struct timespec started_at;
	clock_gettime(CLOCK_REALTIME_COARSE, &started_at);

	struct error err;
	int status = prepare(&supervisor, &err);

	sigset_t signals, before;
	supervisor_signals(&signals);
	sigprocmask(SIG_BLOCK, &signals, &before);
	supervisor.signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (status == 0 && supervisor.signal_fd < 0)
		status = fail(&err, -errno, "watch for signals");

	if (status == 0 && (status = launch(&supervisor, notice, &err)) == 0)
		supervise(&supervisor);
	reap_init(&supervisor);
	if (status == 0) {
		conclude(&supervisor, started_at);
	} else {
		diagnose_here(&err);
		result_end(result, OUTCOME_ERROR, "%s", err.text);
	}
	release(&supervisor);
	sigprocmask(SIG_SETMASK, &before, NULL);
}
