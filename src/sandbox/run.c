#include "sandbox/run.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/program.h"
#include "sandbox/aftermath.h"
#include "sandbox/diagnose.h"
#include "sandbox/supervisor.h"

/* When init is gone, so is every process in its namespace. */
static void reap_init(struct supervisor *supervisor)
{
	if (supervisor->init.pidfd < 0)
		return;
	if (!supervisor->has_status)
		syscall(SYS_pidfd_send_signal, supervisor->init.pidfd, SIGKILL, NULL, 0);

	siginfo_t info;
	struct rusage usage = { 0 };
	while (syscall(SYS_waitid, WAIT_FOR_PIDFD, supervisor->init.pidfd, &info, WEXITED | __WALL,
		       &usage) < 0 &&
	       errno == EINTR)
		continue;

	close_fd(&supervisor->init.pidfd);

	struct result *result = supervisor->result;
	result->wall_ms = clock_now_ms() - supervisor->start_ms;
	result->cpu_ms = (uint64_t)((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
				    (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000);
	result->peak_memory_bytes = (uint64_t)usage.ru_maxrss * KIB;
}

static void explain_exec_failure(const struct supervisor *supervisor)
{
	const struct plan *plan = &supervisor->plan;
	struct result *result = supervisor->result;
	const char *name = plan->command.items[0];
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
			   strchr(name, ' ')   ? ". For a shell line: hutch run -- sh -c '...'"
			   : strchr(name, '=') ? ". To set a variable: --env NAME=VALUE"
					       : "");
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
		   clock_now_ms() >= supervisor->deadline_ms + SUPERVISOR_BACKSTOP_MS) {
		supervisor_note_timeout(supervisor);
	} else {
		if (WTERMSIG(status) == SIGINT && supervisor->terminal.saw_interrupt_key)
			result->interruption = INTERRUPTED_ALONE;
		bool was_asked =
			WTERMSIG(status) == supervisor->cancelled_by || result->interruption;
		result->outcome = was_asked ? OUTCOME_CANCELLED : OUTCOME_SIGNALED;
		result->exit_code = EXIT_SIGNAL_BASE + WTERMSIG(status);
	}
}

static void conclude(struct supervisor *supervisor, struct timespec started_at)
{
	/* Init's last word means that it is the last process, and we need not wait for its exit. */
	if (!supervisor->has_status)
		reap_init(supervisor);
	brokers_dismiss(&supervisor->brokers);
	struct result *result = supervisor->result;
	struct error ignored;
	if (supervisor->watch.plan)
		watch_check(&supervisor->watch, &ignored);
	watch_report(&supervisor->watch, result);

	const struct plan *plan = &supervisor->plan;
	int stage_fd = supervisor->handles[READY_STAGE];
	if (supervisor->saw_sudo)
		aftermath_give_back(plan, supervisor->handles, started_at, result);
	aftermath_inspect(plan, started_at, result);
	for (size_t i = 0; stage_fd >= 0 && i < plan->copy_count; i++)
		if (!path_holder(plan->copies[i].host_path, &plan->layered))
			aftermath_carry_config(&plan->copies[i], stage_fd, result);
	if (stage_fd >= 0)
		cow_keep_configs(&supervisor->cow, plan, stage_fd, result);
	cow_drop_if_unused(&supervisor->cow, plan->policy);

	reap_init(supervisor);
	supervisor_drain(supervisor);
	take_status(supervisor);
	brokers_finish(&supervisor->brokers, result);
	if (result->exit_code == EXIT_SIGNAL_BASE + SIGINT &&
	    result->outcome == OUTCOME_CANCELLED && supervisor->terminal_interrupted)
		result->interruption = INTERRUPTED_WITH_JOB;
	monitor_finish(&supervisor->monitor, result);

	if (!result->message && !supervisor->has_status && !supervisor->cancelled_by)
		result_end(result, OUTCOME_ERROR, "the sandbox's init was killed");
	if (!result->message && supervisor->streams.write_error < 0)
		result_end(result, OUTCOME_ERROR, "cannot write the command's output: %s",
			   error_reason(supervisor->streams.write_error));

	memcpy(result->limits, supervisor->limits.by, sizeof(result->limits));
	result->bounds_temp = supervisor->plan.layout.temp_bytes > 0;
	result->scope_us = supervisor->limits.cgroup.scope_us;
	if (supervisor->handles[READY_ROOT] >= 0)
		layers_list(&result->pool, supervisor->spec.landlock_abi,
			    supervisor->spec.has_terminal, &result->layers);
}

static void release(struct supervisor *supervisor, const struct run_request *request)
{
	brokers_close(&supervisor->brokers);
	terminal_close(&supervisor->terminal);
	streams_close(&supervisor->streams);
	watch_close(&supervisor->watch);
	monitor_close(&supervisor->monitor);
	for (size_t i = 0; i < CHANNEL_FDS_MAX; i++)
		close_fd(&supervisor->handles[i]);
	close_fd(&supervisor->init.channel_fd);
	close_fd(&supervisor->init.users_fd);
	shared_unmap(&supervisor->init.writer);
	limits_close(&supervisor->limits);
	cow_close(&supervisor->cow, supervisor->plan.policy, supervisor->result);
	roots_close(&supervisor->roots, &supervisor->plan, request, supervisor->result);
	plan_free(&supervisor->plan);
	pool_free(&supervisor->pool);
}

void sandbox_run(const struct run_request *request, struct result *result)
{
	struct supervisor supervisor = { .result = result,
					 .notice = request->notice,
					 .start_ms = clock_now_ms(),
					 .init = {
						 .pidfd = -1, .channel_fd = -1, .users_fd = -1 } };
	for (size_t i = 0; i < CHANNEL_FDS_MAX; i++)
		supervisor.handles[i] = -1;
	brokers_init(&supervisor.brokers);
	cow_init(&supervisor.cow);
	terminal_init(&supervisor.terminal);
	streams_init(&supervisor.streams);
	struct timespec started_at;
	clock_gettime(CLOCK_REALTIME_COARSE, &started_at);

	sigset_t before;
	supervisor.signal_fd = signals_take(&before);

	struct error err;
	int status = supervisor.signal_fd < 0
			     ? fail(&err, supervisor.signal_fd, "watch for signals")
			     : supervisor_launch(&supervisor, request, &err);
	if (status == 0) {
		supervise(&supervisor);
		conclude(&supervisor, started_at);
	} else {
		reap_init(&supervisor);
		diagnose_here(&err);
		result_end(result, OUTCOME_ERROR, "%s", err.text);
	}
	release(&supervisor, request);
	signals_give_back(&supervisor.signal_fd, &before);
}
