#include "supervisor/run.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/program.h"
#include "supervisor/diagnose.h"
#include "supervisor/supervisor.h"
#include "supervisor/write_back.h"
#include "tiers/wasm/plan.h"

/* When init is gone, so is every process in its namespace. */
static void await_init(struct supervisor *supervisor)
{
	if (supervisor->init.pidfd < 0)
		return;
	if (!supervisor->ending.has_status)
		syscall(SYS_pidfd_send_signal, supervisor->init.pidfd, SIGKILL, NULL, 0);

	siginfo_t info = { 0 };
	struct rusage usage = { 0 };
	int last_pidfd = supervisor->bare.outer_reaper_pidfd >= 0
				 ? supervisor->bare.outer_reaper_pidfd
				 : supervisor->init.pidfd;
	while (syscall(SYS_waitid, WAIT_FOR_PIDFD, last_pidfd, &info, WEXITED | WNOWAIT | __WALL,
		       &usage) < 0 &&
	       errno == EINTR)
		continue;

	/* The zombie holds the counts of what the sandbox wrote, which the watcher has yet to read.
	 */
	supervisor->zombie_pid = info.si_pid;
	close_fd(&supervisor->init.pidfd);

	struct result *result = supervisor->result;
	result->wall_ms = clock_now_ms() - supervisor->start_ms;
	result->cpu_ms = clock_cpu_ms(&usage);
	result->peak_memory_bytes = (uint64_t)usage.ru_maxrss * KIB;
}

/* The outcome, unless a limit or a fault has set it already. */
static void take_status(struct supervisor *supervisor)
{
	const struct plan *plan = &supervisor->plan;
	struct ending *ending = &supervisor->ending;
	if (supervisor->exec_error && !supervisor->result->message)
		ending_explain(plan, plan->command.items[0], plan->directory,
			       supervisor->exec_error, supervisor->result);
	if (ending->has_status && ending->wait_status == SIGKILL && supervisor->deadline_ms > 0 &&
	    clock_now_ms() >= supervisor->deadline_ms + SUPERVISOR_BACKSTOP_MS)
		supervisor_note_timeout(supervisor);
	ending->saw_interrupt_key = supervisor->terminal.saw_interrupt_key;
	ending_take(ending, supervisor->result);
}

static void take_wasm_failure(struct supervisor *supervisor)
{
	struct result *result = supervisor->result;
	if (result->message || !supervisor->ending.has_status)
		return;
	const char *failure = plan_wasm_failure(
		&supervisor->plan, supervisor->handles[READY_SCRATCH], &result->started);
	if (failure) {
		result_end(result, OUTCOME_ERROR, "%s", failure);
		result->exit_code = ending_exit_code(supervisor->ending.wait_status);
	}
}

void supervisor_inspect(struct supervisor *supervisor, bool saw_sudo, enum watcher_request request,
			const char *label, struct result *result)
{
	struct plan *plan = &supervisor->plan;
	int scratch_fd = supervisor->handles[READY_SCRATCH];
	watch_report(&supervisor->watch, result);
	if (saw_sudo)
		write_back_owners(plan, supervisor->handles, supervisor->started_at, result);
	for (size_t i = 0; i < plan->missing.count; i++)
		if (faccessat(AT_FDCWD, plan->missing.items[i], F_OK, AT_SYMLINK_NOFOLLOW) == 0 &&
		    !path_holder(plan->missing.items[i], &plan->layered))
			result_deny(
				result, "reported", plan->missing.items[i],
				"%s is new, so --protect did not cover it. Look at it before you work there",
				plan->missing.items[i]);

	for (size_t i = 0; scratch_fd >= 0 && i < plan->copy_count; i++)
		if (!path_holder(plan->copies[i].host_path, &plan->layered))
			write_back_config(&plan->copies[i], scratch_fd, result);
	if (scratch_fd >= 0)
		cow_keep_configs(&supervisor->cow, plan, scratch_fd, result);
	watching_write_back(supervisor, result);
	watching_ask(supervisor, request, label);
}

void supervisor_describe(const struct supervisor *supervisor, struct result *result)
{
	memcpy(result->limits, supervisor->limits.by, sizeof(result->limits));
	result->bounds_temp = supervisor->plan.layout.temp_bytes > 0;
	if (supervisor->handles[READY_ROOT] >= 0)
		layers_list(&result->pool, supervisor->plan.policy, supervisor->spec.landlock_abi,
			    supervisor->terminal.out_fd >= 0, &result->layers);
}

static void conclude(struct supervisor *supervisor)
{
	/* Init's last word means that it is the last process, and we need not wait for its exit. */
	if (!supervisor->ending.has_status)
		await_init(supervisor);
	brokers_dismiss(&supervisor->brokers);
	struct result *result = supervisor->result;
	if (supervisor->watch.plan && !supervisor->is_inspected)
		watch_check(&supervisor->watch, &(struct error){ 0 });
	if (!supervisor->is_inspected)
		supervisor_inspect(supervisor, supervisor->sudo_count > 0, WATCHER_FINISH, NULL,
				   result);
	cow_drop_if_unused(&supervisor->cow, supervisor->plan.policy);

	await_init(supervisor);
	streams_drain(&supervisor->streams);
	terminal_finish(&supervisor->terminal, supervisor->signal_fd);
	result->started &= !supervisor->engine.is_booting;
	take_status(supervisor);
	brokers_finish(&supervisor->brokers, result);
	monitor_finish(&supervisor->monitor, result);
	take_wasm_failure(supervisor);
	if (!result->message && !supervisor->ending.has_status && !supervisor->ending.cancelled_by)
		result_end(result, OUTCOME_ERROR, "the sandbox's init was killed");
	streams_report(&supervisor->streams, result);
	supervisor_describe(supervisor, result);
	result->scope_us = supervisor->limits.cgroup.scope_us;
}

static void release(struct supervisor *supervisor, const struct run_request *request)
{
	engine_close(&supervisor->engine);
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
	bare_close(supervisor);
	limits_close(&supervisor->limits);
	watching_wait(supervisor, supervisor->result);
	if (supervisor->zombie_pid > 0)
		waitpid(supervisor->zombie_pid, NULL, __WALL);

	cow_close(&supervisor->cow, supervisor->plan.policy, supervisor->result);
	kept_close(&supervisor->kept);
	roots_close(&supervisor->roots, &supervisor->plan, request, supervisor->result);
	watching_close(&supervisor->watching);
	plan_free(&supervisor->plan);
	pool_free(&supervisor->pool);
}

int supervisor_begin(struct supervisor *supervisor, const struct run_request *request,
		     struct result *result, struct error *err)
{
	*supervisor =
		(struct supervisor){ .result = result,
				     .notice = request->notice,
				     .bare = BARE_CLOSED,
				     .watching = WATCHING_CLOSED,
				     .start_ms = clock_now_ms(),
				     .init = { .pidfd = -1, .channel_fd = -1, .users_fd = -1 },
				     .engine = { -1, -1 } };
	for (size_t i = 0; i < CHANNEL_FDS_MAX; i++)
		supervisor->handles[i] = -1;
	brokers_init(&supervisor->brokers);
	cow_init(&supervisor->cow);
	terminal_init(&supervisor->terminal);
	streams_init(&supervisor->streams);
	if (request->lasting) {
		supervisor->cow.lasting = request->lasting;
		supervisor->brokers.label.name = request->lasting->name;
		supervisor->brokers.log_fd = request->log_fd;
	}
	clock_gettime(CLOCK_REALTIME_COARSE, &supervisor->started_at);
	supervisor->signal_fd = signals_take(&supervisor->mask_before);
	return supervisor->signal_fd < 0 ? fail(err, supervisor->signal_fd, "watch for signals")
					 : 0;
}

void supervisor_end(struct supervisor *supervisor, const struct run_request *request,
		    struct error *failure)
{
	if (failure && failure->code == -ECANCELED) {
		struct ending *ending = &supervisor->ending;
		await_init(supervisor);
		while ((ending->cancelled_by = signals_next(supervisor->signal_fd,
							    &ending->terminal_interrupted)) &&
		       !signal_asks_to_end(ending->cancelled_by))
			continue;
		ending_take(ending, supervisor->result);
	} else if (failure) {
		await_init(supervisor);
		diagnose_here(failure);
		result_end(supervisor->result, OUTCOME_ERROR, "%s", failure->text);
	} else {
		conclude(supervisor);
	}
	release(supervisor, request);
	signals_give_back(&supervisor->signal_fd, &supervisor->mask_before);
}

void sandbox_run(const struct run_request *request, struct result *result)
{
	struct supervisor supervisor;
	struct error err;
	int status = supervisor_begin(&supervisor, request, result, &err)
			     ?: supervisor_launch(&supervisor, request, &err);
	while (status == 0 && supervisor_turn(&supervisor, &(struct pollfd){ -1 }, UINT64_MAX))
		continue;
	supervisor_end(&supervisor, request, status < 0 ? &err : NULL);
}
