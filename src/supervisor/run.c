#include "supervisor/run.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "changes/mount/cow.h"
#include "changes/mount/passing.h"
#include "net/brokers.h"
#include "plan/core/tier.h"
#include "supervisor/blame.h"
#include "supervisor/caches.h"
#include "supervisor/diagnose.h"
#include "supervisor/kept.h"
#include "supervisor/late_write.h"
#include "supervisor/rootfs.h"
#include "supervisor/saves.h"
#include "supervisor/supervisor.h"

/* When init is gone, so is every process in its namespace. */
static void await_init(struct supervisor *supervisor)
{
	if (supervisor->init.pidfd < 0)
		return;
	if (!supervisor->ending.has_status)
		syscall(SYS_pidfd_send_signal, supervisor->init.pidfd, SIGKILL, NULL, 0);

	siginfo_t info = { 0 };
	struct rusage usage = { 0 };
	int last_pidfd = spawned_last(&supervisor->init);
	while (syscall(SYS_waitid, WAIT_FOR_PIDFD, last_pidfd, &info, WEXITED | WNOWAIT | __WALL,
		       &usage) < 0 &&
	       errno == EINTR)
		continue;

	/* The zombie holds the counts of what the sandbox wrote, which the watcher has yet to read.
	 */
	supervisor->init.zombie_pid = info.si_pid;
	close_fd(&supervisor->init.pidfd);

	struct result *result = supervisor->result;
	result->wall_ms = clock_now_ms() - supervisor->schedule.start_ms;
	result->cpu_ms = clock_cpu_ms(&usage);
	result->peak_memory_bytes = (uint64_t)usage.ru_maxrss * KIB;
}

/* The outcome, unless a limit or a fault has set it already. */
static void take_status(struct supervisor *supervisor)
{
	const struct plan *plan = supervisor->plan;
	struct ending *ending = &supervisor->ending;
	if (ending->exec_error && !supervisor->result->message)
		ending_explain(plan, &supervisor->guards.layout, plan->command.items[0],
			       plan->directory, ending->exec_error, supervisor->result);
	if (ending->has_status && ending->wait_status == SIGKILL &&
	    supervisor->schedule.deadline_ms > 0 &&
	    clock_now_ms() >= supervisor->schedule.deadline_ms + SUPERVISOR_BACKSTOP_MS)
		supervisor_note_timeout(supervisor);
	ending->saw_interrupt_key = supervisor->terminal.saw_interrupt_key;
	ending_take(ending, supervisor->result);
}

void supervisor_describe(const struct supervisor *supervisor, struct result *result)
{
	memcpy(result->limits, supervisor->limits.by, sizeof(result->limits));
	result->bounds_temp = supervisor->plan->layout.temp_bytes > 0;
	if (supervisor->handles.root_fd >= 0)
		result->layers = plan_list_layers(&result->pool, supervisor->plan,
						  supervisor->spec.landlock_abi,
						  supervisor->terminal.out_fd >= 0);
}

static void conclude(struct supervisor *supervisor)
{
	/* Init's last word means that it is the last process, and we need not wait for its exit. */
	if (!supervisor->ending.has_status)
		await_init(supervisor);
	const struct optional_parts *parts = &supervisor->parts;
	if (parts->brokers)
		brokers_dismiss(parts->brokers);
	struct result *result = supervisor->result;
	if (supervisor->cover_watch.guards && !supervisor->lasting.is_inspected)
		cover_watch_check(&supervisor->cover_watch, &(struct error){ 0 });
	if (!supervisor->lasting.is_inspected)
		supervisor_inspect(supervisor, supervisor->sudo_count > 0, WATCHER_FINISH, NULL,
				   result);
	if (parts->cow)
		cow_drop_if_unused(parts->cow);

	await_init(supervisor);
	streams_drain(&supervisor->streams);
	terminal_finish(&supervisor->terminal, supervisor->signal_fd);
	result->started &= !supervisor->spec.has_guest || supervisor_is_up(supervisor);
	take_status(supervisor);
	if (parts->brokers)
		brokers_finish(parts->brokers, result);
	offline_report(&supervisor->offline, result);
	monitor_finish(&supervisor->monitor, result);
	if (supervisor->plan->tier.operations->conclude)
		supervisor->plan->tier.operations->conclude(supervisor);
	if (!result->message && !supervisor->ending.has_status && !supervisor->ending.cancelled_by)
		result_end(result, OUTCOME_ERROR, "the sandbox's init was killed");
	streams_report(&supervisor->streams, result);
	saves_report(&supervisor->plan->layout, &supervisor->handles, result);
	blame_run(supervisor, result);
	supervisor_describe(supervisor, result);
	result->scope_us = supervisor->limits.cgroup.scope_us;
	debug_log_step(supervisor->spec.debug, "supervisor", "run concluded");
}

static void release(struct supervisor *supervisor)
{
	const struct optional_parts *parts = &supervisor->parts;
	if (parts->brokers)
		brokers_close(parts->brokers);
	close_fd(&supervisor->ports.diag_fd);
	close_fd(&supervisor->network.dns_fd);
	close_fd(&supervisor->network.fd);
	terminal_close(&supervisor->terminal);
	streams_close(&supervisor->streams);
	cover_watch_close(&supervisor->cover_watch);
	monitor_close(&supervisor->monitor);
	init_close_fds(
		&(struct init_message){ FROM_INIT_READY, .ready = { supervisor->handles, -1 } });
	close_fd(&supervisor->init.channel_fd);
	close_fd(&supervisor->init.users_fd);
	shared_unmap(&supervisor->init.writer);
	if (parts->tier)
		supervisor->plan->tier.operations->close(supervisor);
	limits_close(&supervisor->limits);

	/* The mounts are gone now. */
	watcher_client_wait(&supervisor->watcher, supervisor->result);
	if (supervisor->init.zombie_pid > 0)
		waitpid(supervisor->init.zombie_pid, NULL, __WALL);
	if (parts->cow)
		cow_close(parts->cow, supervisor->result);
	if (parts->caches)
		caches_close(parts->caches);
	if (parts->kept)
		kept_close(parts->kept);
	if (parts->rootfs)
		rootfs_close(parts->rootfs, supervisor->result);
	if (parts->passing && !supervisor->result->started)
		passing_unname(parts->passing);
	if (parts->passing)
		passing_close(parts->passing);
	watcher_client_close(&supervisor->watcher);
	live_guards_close(&supervisor->guards);
	late_writes_close(parts->writes);
	if (supervisor->plan)
		plan_free(supervisor->plan);
	pool_free(&supervisor->pool);
}

int supervisor_begin(struct supervisor *supervisor, const struct run_request *request,
		     struct result *result, struct error *err)
{
	*supervisor = (struct supervisor){
		.request = request,
		.result = result,
		.spec.debug = debug_log_open(),
		.init = { .pidfd = -1, .last_pidfd = -1, .channel_fd = -1, .users_fd = -1 },
		.phase = SANDBOX_STARTING,
		.handles = HANDLES_NONE,
		.network = { -1, -1 },
		.ports.diag_fd = -1,
		.watcher = WATCHER_CLIENT_CLOSED,
		.schedule.start_ms = clock_now_ms(),
	};
	terminal_init(&supervisor->terminal);
	streams_init(&supervisor->streams);
	clock_gettime(CLOCK_REALTIME_COARSE, &supervisor->schedule.started_at);
	struct optional_parts *parts = &supervisor->parts;
	if (request->policy->from &&
	    (parts->passing = pool_alloc(&supervisor->pool, sizeof(*parts->passing))))
		*parts->passing = PASSING_CLOSED;
	supervisor->layer = parts->passing ? &parts->passing->layer : request->lasting;
	if (request->policy->cow)
		parts->cow = cow_new(&supervisor->pool, request->policy, supervisor->layer);
	supervisor->signal_fd = signals_take(&supervisor->mask_before);
	if (supervisor->signal_fd < 0)
		return fail(err, supervisor->signal_fd, "watch for signals");
	return pool_check(&supervisor->pool, err);
}

void supervisor_end(struct supervisor *supervisor, struct error *failure)
{
	if (failure && failure->code == -ECANCELED) {
		struct ending *ending = &supervisor->ending;
		await_init(supervisor);
		while ((ending->cancelled_by = signals_next(supervisor->signal_fd,
							    &ending->terminal_interrupted)) &&
		       !signal_asks_to_end(ending->cancelled_by))
			continue;
		if (ending->cancelled_by == SIGNAL_CANCEL)
			ending->cancelled_by = SIGKILL;
		ending_take(ending, supervisor->result);
	} else if (failure) {
		await_init(supervisor);
		diagnose_here(failure);
		result_fail(supervisor->result, failure);
	} else {
		conclude(supervisor);
	}
	release(supervisor);
	signals_give_back(&supervisor->signal_fd, &supervisor->mask_before);
}

void sandbox_run(const struct run_request *request, struct result *result)
{
	struct supervisor supervisor;
	struct error err;
	int status = supervisor_begin(&supervisor, request, result, &err)
			     ?: supervisor_launch(&supervisor, &err);
	while (status == 0 && supervisor_turn(&supervisor, &(struct pollfd){ -1 }, UINT64_MAX))
		continue;
	supervisor_end(&supervisor, status < 0 ? &err : NULL);
}
