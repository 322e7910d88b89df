/* The loop that attends a running sandbox. It trusts init no further than the command. */
#include "supervisor/supervisor.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "changes/mount/renames.h"
#include "supervisor/diagnose.h"
#include "supervisor/setgid.h"

/* Init is asked to kill, so that it can account for the dead. If it doesn't, it goes itself. */
#define INIT_TIMEOUT_MS 250
#define DISK_SYNC_MS 20000
#define IDLE_WAIT_MS 60000
#define SHED_MS 100 /* for the memory of killed processes to be freed */

enum kill_stage {
	KILL_NOT_YET,
	KILL_ASKED_NICELY,
	KILL_ASKED_INIT,
	KILL_DONE,
};

enum wait_slot {
	WAIT_CHANNEL,
	WAIT_SIGNALS,
	WAIT_LISTENER,
	WAIT_WATCHER,
	WAIT_OTHER,
	WAIT_BROKERS,
	WAIT_TERMINAL = WAIT_BROKERS + BROKER_KINDS,
	WAIT_STREAMS = WAIT_TERMINAL + TERMINAL_WAITS,
	WAIT_COUNT = WAIT_STREAMS + STREAMS_WAITS,
};

static void signal_all(const struct supervisor *supervisor, int signal)
{
	channel_tell(supervisor->init.channel_fd, MESSAGE_SIGNAL_ALL, signal);
}

static void set_paused(struct supervisor *supervisor, bool paused)
{
	if (supervisor->is_paused != paused)
		signal_all(supervisor, paused ? SIGSTOP : SIGCONT);
	supervisor->is_paused = paused;
}

static void end_run(struct supervisor *supervisor, enum kill_stage stage)
{
	if ((int)stage <= supervisor->kill_stage)
		return;
	supervisor->kill_stage = stage;
	supervisor->kill_at_ms = clock_now_ms() + (stage == KILL_ASKED_NICELY ? SUPERVISOR_GRACE_MS
									      : INIT_TIMEOUT_MS);

	if (stage == KILL_DONE) {
		syscall(SYS_pidfd_send_signal, supervisor->init.pidfd, SIGKILL, NULL, 0);
		supervisor->kill_at_ms = 0;
	} else {
		signal_all(supervisor, stage == KILL_ASKED_NICELY ? SIGTERM : SIGKILL);
		set_paused(supervisor, false);
	}
}

static bool keeps_disk(const struct supervisor *supervisor)
{
	const struct plan *plan = &supervisor->plan;
	return plan->lasting_folder && plan->policy->tier == TIER_VM && plan->policy->sudo;
}

void supervisor_stop(struct supervisor *supervisor, uint64_t grace_ms)
{
	if (grace_ms >= SUPERVISOR_STOP_GRACE_MS && keeps_disk(supervisor))
		grace_ms += DISK_SYNC_MS;
	if (!supervisor_is_ending(supervisor)) {
		end_run(supervisor, KILL_ASKED_NICELY);
		supervisor->kill_at_ms = clock_now_ms() + grace_ms;
	}
	supervisor->wait_ms = 0;
}

bool supervisor_is_ending(const struct supervisor *supervisor)
{
	return supervisor->kill_stage != KILL_NOT_YET;
}

void supervisor_hold(struct supervisor *supervisor, bool holds)
{
	supervisor->is_held = holds;
	if (!supervisor_is_ending(supervisor))
		set_paused(supervisor, holds);
}

bool supervisor_check_disk(struct supervisor *supervisor)
{
	if (monitor_check_disk(&supervisor->monitor, true, supervisor->result))
		end_run(supervisor, KILL_ASKED_INIT);
	return supervisor_is_ending(supervisor);
}

/* A guard has failed, so the command gets no further instruction that we can deny it. */
void supervisor_abort(struct supervisor *supervisor, const struct error *err)
{
	end_run(supervisor, KILL_DONE);
	if (!supervisor->result->message)
		result_end(supervisor->result, OUTCOME_ERROR, "ended the run: %s", err->text);
}

static void check_covers(struct supervisor *supervisor)
{
	struct error err;
	if (supervisor->watch.plan && watch_check(&supervisor->watch, &err) < 0)
		supervisor_abort(supervisor, &err);
}

/* Stops the sandbox, then ourselves, as the shell expects of a job; returns when we are resumed. */
static void suspend(struct supervisor *supervisor, bool whole_job)
{
	if (!supervisor->watch.plan || supervisor->kill_stage != KILL_NOT_YET)
		return;
	set_paused(supervisor, true);
	terminal_drain(&supervisor->terminal);
	terminal_release(&supervisor->terminal);

	supervisor_stop_self(supervisor, whole_job);
	watching_ask(supervisor, WATCHER_LOOK, NULL);
	watching_wait(supervisor, supervisor->result);
	check_covers(supervisor);
	terminal_recheck(&supervisor->terminal);
	terminal_resize(&supervisor->terminal);
	set_paused(supervisor, false);
}

static void on_ready(struct supervisor *supervisor, struct message *message)
{
	int *handles = supervisor->handles;
	for (size_t i = 0; i < CHANNEL_FDS_MAX; i++)
		handles[i] = take_fd(&message->fds[i]);
	supervisor->result->started = true;

	struct error err;
	if (monitor_attach(&supervisor->monitor,
			   handles[supervisor->spec.has_guest ? READY_ENGINE_ROOT : READY_ROOT],
			   handles[READY_SCRATCH], handles[READY_SYSV_MEMORY],
			   (uint64_t)message->value * KIB, &err) < 0 ||
	    watch_start(&supervisor->watch, &supervisor->plan, handles, &err) < 0)
		supervisor_abort(supervisor, &err);
	watching_lend_proc(&supervisor->watching, supervisor->monitor.processes.proc_fd);
	terminal_attach(&supervisor->terminal, handles[READY_TERMINAL]);
	brokers_go(&supervisor->brokers, handles[READY_SCRATCH]);
	if (supervisor->plan.policy->cow)
		notify_hasten(handles[READY_LISTENER]);
}

static void on_booted(struct supervisor *supervisor, struct message *message)
{
	supervisor->engine.is_booting = false;
	supervisor_start_clock(supervisor);
	monitor_note_boot(&supervisor->monitor);
	terminal_attach(&supervisor->terminal, supervisor->handles[READY_TERMINAL] =
						       take_fd(&message->fds[READY_TERMINAL]));
}

/* An engine that a limit has killed is no fault of its own. */
static void on_failed(struct supervisor *supervisor, struct message *message)
{
	struct result *result = supervisor->result;
	result->started &= message->value != 0;
	if (supervisor->spec.has_guest &&
	    (result->message || monitor_check_memory_kills(&supervisor->monitor, result)))
		return;
	diagnose_here(&message->error);
	result_end(result, OUTCOME_ERROR, "%s", message->error.text);
}

void supervisor_tell(struct supervisor *supervisor, const char *news, bool is_minor)
{
	if (supervisor->hear)
		supervisor->hear(supervisor->context, news, is_minor);
	if (supervisor->hear || (is_minor && !terminal_shows_lines(&supervisor->terminal)))
		return;
	terminal_release(&supervisor->terminal);
	supervisor->notice(news);
	terminal_recheck(&supervisor->terminal);
}

static void hear_broker(struct supervisor *supervisor, enum broker_kind kind)
{
	bool is_minor;
	const char *news = brokers_hear(&supervisor->brokers, kind, &supervisor->plan, &is_minor);
	if (news)
		supervisor_tell(supervisor, news, is_minor);
}

/* Only the user's key suspends hutch. Were the command able to, it could stop its own guard. */
static void on_stopped(struct supervisor *supervisor, int signal)
{
	if (supervisor->is_paused)
		return;
	if (supervisor->terminal.saw_suspend_key)
		suspend(supervisor, true);
	else if (signal == SIGTSTP && supervisor->terminal.master_fd >= 0)
		channel_tell(supervisor->init.channel_fd, MESSAGE_SIGNAL, SIGCONT);
}

/* Returns false when the run is over. */
static bool on_message(struct supervisor *supervisor)
{
	struct message message;
	int status = channel_receive(supervisor->init.channel_fd, &message);
	if (status < 0) {
		if (status != -EPIPE) {
			/* The lost word may be that the command starts. Then its layer must be
			 * kept. */
			supervisor->result->started = true;
			fail(&message.error, status, "hear from the sandbox");
			supervisor_abort(supervisor, &message.error);
		}
		return false;
	}

	if (message.kind == MESSAGE_READY && !supervisor->result->started) {
		on_ready(supervisor, &message);
	} else if (message.kind == MESSAGE_FAILED) {
		on_failed(supervisor, &message);
	} else if (message.kind == MESSAGE_BOOTED && supervisor->engine.is_booting) {
		on_booted(supervisor, &message);
	} else if (message.kind == MESSAGE_COUNTERS) {
		supervisor->limits.guest.memory_kills = (unsigned)message.value;
		supervisor->limits.guest.refused_tasks = (unsigned)message.error.code;
	} else if (message.kind == MESSAGE_EXEC_FAILED) {
		supervisor->exec_error = message.value;
	} else if (message.kind == MESSAGE_STOPPED) {
		on_stopped(supervisor, message.value);
	} else if (message.kind == MESSAGE_IDLE) {
		if (message.value > supervisor->idle_number)
			supervisor->idle_number = message.value;
	} else if (message.kind == MESSAGE_EXITED) {
		supervisor->ending.has_status = true;
		supervisor->ending.wait_status = message.value;
	}
	message_close_fds(&message);
	return !supervisor->ending.has_status;
}

/* This work is done for the command, outside its cgroup, so we hold it to the limits ourselves. */
static void answer_call(struct supervisor *supervisor)
{
	uint64_t start_us = clock_now_us(), thousandths = supervisor->limits.values[LIMIT_CPUS];
	const struct plan *plan = &supervisor->plan;
	struct seccomp_notif call;
	if (!notify_receive(supervisor->handles[READY_LISTENER], &call))
		return;
	supervisor->sudo_count += call.data.nr == SYS_setns;
	if (call.data.nr == SYS_setns)
		notify_let_pass(supervisor->handles[READY_LISTENER], &call);
	else if (renames_is_call(&call))
		renames_answer(&call, supervisor->handles, &plan->identity, &plan->layout);
	else
		setgid_answer(&call, supervisor->handles, &plan->identity);
	uint64_t cost_us = clock_now_us() - start_us;
	supervisor->monitor.charged_us += cost_us;
	if (thousandths > 0)
		supervisor->listen_at_us = start_us + cost_us * 1000 / thousandths;
}

static void on_signal(struct supervisor *supervisor, int signal)
{
	if (signal == WATCH_SIGNAL) {
		if (!supervisor_is_idle(supervisor))
			check_covers(supervisor);
	} else if (supervisor->plan.lasting_folder && supervisor_is_up(supervisor)) {
		if (signal_asks_to_end(signal))
			supervisor_stop(supervisor, SUPERVISOR_STOP_GRACE_MS);
	} else if (signal == SIGWINCH || signal == SIGCONT) {
		terminal_resize(&supervisor->terminal);
	} else if (signal == SIGTSTP) {
		suspend(supervisor, false);
	} else if (signal == SIGNAL_CANCEL) {
		supervisor->ending.cancelled_by = SIGKILL;
		end_run(supervisor, supervisor_is_up(supervisor) ? KILL_ASKED_INIT : KILL_DONE);
	} else if (signal_asks_to_end(signal) || signal == SIGUSR1 || signal == SIGUSR2) {
		supervisor->ending.cancelled_by =
			signal_asks_to_end(signal) ? signal : supervisor->ending.cancelled_by;
		if (signal_asks_to_end(signal) && !supervisor_is_up(supervisor))
			end_run(supervisor, KILL_DONE);
		else
			channel_tell(supervisor->init.channel_fd, MESSAGE_SIGNAL, signal);
	}
}

void supervisor_note_timeout(struct supervisor *supervisor)
{
	struct result *result = supervisor->result;
	if (!result->message)
		result_end(result, OUTCOME_TIMEOUT, "out of time: the run reached its limit, %s",
			   limits_flag_text(&supervisor->limits, LIMIT_TIMEOUT, &result->pool));
}

/* With no cgroup to pick a victim, a lasting sandbox gets one chance to fit without its commands.
 */
static bool sheds(struct supervisor *supervisor)
{
	struct result *result = supervisor->result;
	if (!supervisor->plan.lasting_folder || result->outcome != OUTCOME_OUT_OF_MEMORY ||
	    supervisor->has_shed)
		return false;
	supervisor->must_shed = supervisor->has_shed = true;
	supervisor->monitor.next_ms = clock_now_ms() + SHED_MS;
	result->outcome = OUTCOME_EXITED;
	result->exit_code = 0;
	result->message = NULL;
	return true;
}

static void sample(struct supervisor *supervisor)
{
	check_covers(supervisor);
	if (supervisor->kill_stage != KILL_NOT_YET) {
		supervisor->monitor.next_ms = clock_now_ms() + MONITOR_IDLE_MS;
	} else if (!monitor_sample(&supervisor->monitor, supervisor->result)) {
		supervisor->has_shed = false;
		set_paused(supervisor, supervisor->monitor.wants_pause || supervisor->is_held);
	} else if (!sheds(supervisor)) {
		end_run(supervisor, KILL_ASKED_INIT);
	}
}

/* Does what is due, and returns how long it is until the next thing is. */
static int attend_clock(struct supervisor *supervisor)
{
	bool is_running = supervisor->result->started && supervisor->kill_stage != KILL_DONE;
	bool is_watched = is_running && (!supervisor_is_idle(supervisor) || supervisor->is_paused ||
					 supervisor->has_shed);
	if (is_watched && clock_now_ms() >= supervisor->monitor.next_ms)
		sample(supervisor);
	else if (is_watched && supervisor->watch.must_poll)
		check_covers(supervisor);

	uint64_t now_ms = clock_now_ms(),
		 wait_ms = is_running && !is_watched ? IDLE_WAIT_MS : MONITOR_IDLE_MS;
	if (supervisor->kill_at_ms > 0 && now_ms >= supervisor->kill_at_ms) {
		if (supervisor->kill_stage == KILL_ASKED_NICELY && keeps_disk(supervisor))
			result_note(
				supervisor->result,
				"the VM did not finish writing to its disk, so its last changes may be lost");
		end_run(supervisor, supervisor->kill_stage + 1);
	}
	if (supervisor->deadline_ms > 0 && supervisor->kill_stage == KILL_NOT_YET) {
		wait_ms = min_u64(wait_ms, excess(supervisor->deadline_ms, now_ms));
		if (wait_ms == 0) {
			supervisor_note_timeout(supervisor);
			end_run(supervisor, is_running ? KILL_ASKED_NICELY : KILL_DONE);
		}
	}

	if (supervisor->kill_at_ms > 0)
		wait_ms = min_u64(wait_ms, excess(supervisor->kill_at_ms, now_ms));
	if (is_watched)
		wait_ms = min_u64(wait_ms, excess(supervisor->monitor.next_ms, now_ms));
	if (supervisor->listen_at_us > now_ms * 1000)
		wait_ms = min_u64(wait_ms, supervisor->listen_at_us / 1000 - now_ms + 1);
	if (supervisor->streams.bytes_per_second > 0)
		wait_ms = min_u64(wait_ms, MONITOR_SAMPLE_MS);
	if (is_watched && supervisor->watch.must_poll)
		wait_ms = min_u64(wait_ms, WATCH_POLL_MS);
	if (asking_collect(&supervisor->brokers.asking,
			   supervisor->brokers.all[BROKER_OUTWARD].channel_fd))
		wait_ms = min_u64(wait_ms, ASKING_POLL_MS);
	if (terminal_recheck(&supervisor->terminal))
		wait_ms = min_u64(wait_ms, TERMINAL_RECHECK_MS);
	return (int)wait_ms;
}

bool supervisor_turn(struct supervisor *supervisor, struct pollfd *other, uint64_t most_ms)
{
	struct pollfd waits[WAIT_COUNT] = {
		[WAIT_CHANNEL] = { .fd = supervisor->init.channel_fd, .events = POLLIN },
		[WAIT_WATCHER] = { .fd = supervisor->watching.channel_fd, .events = POLLIN },
		[WAIT_SIGNALS] = { .fd = supervisor->signal_fd, .events = POLLIN },
		[WAIT_LISTENER] = { .fd = clock_now_us() >= supervisor->listen_at_us
						  ? supervisor->handles[READY_LISTENER]
						  : -1,
				    .events = POLLIN },
	};
	for (enum broker_kind kind = 0; kind < BROKER_KINDS; kind++)
		waits[WAIT_BROKERS + kind] =
			(struct pollfd){ supervisor->brokers.all[kind].channel_fd, POLLIN };
	terminal_waits(&supervisor->terminal, &waits[WAIT_TERMINAL]);
	streams_waits(&supervisor->streams, &waits[WAIT_STREAMS]);
	waits[WAIT_OTHER] = *other;
	if (poll(waits, WAIT_COUNT, (int)min_u64((uint64_t)supervisor->wait_ms, most_ms)) < 0 &&
	    errno != EINTR) {
		struct error err;
		fail(&err, -errno, "wait for the sandbox");
		supervisor_abort(supervisor, &err);
		return false;
	}

	if (waits[WAIT_CHANNEL].revents && !on_message(supervisor))
		return false;
	if (waits[WAIT_SIGNALS].revents)
		on_signal(supervisor, signals_next(supervisor->signal_fd,
						   &supervisor->ending.terminal_interrupted));
	if (waits[WAIT_WATCHER].revents)
		watching_hear(supervisor);
	if (waits[WAIT_LISTENER].revents & POLLIN)
		answer_call(supervisor);
	for (enum broker_kind kind = 0; kind < BROKER_KINDS; kind++)
		if (waits[WAIT_BROKERS + kind].revents)
			hear_broker(supervisor, kind);
	terminal_relay(&supervisor->terminal, &waits[WAIT_TERMINAL]);
	streams_relay(&supervisor->streams, &waits[WAIT_STREAMS]);

	/* News of a command that ended in time goes before the clock. */
	bool more_news = waits[WAIT_CHANNEL].revents && supervisor->kill_stage == KILL_NOT_YET &&
			 supervisor->wait_ms > 0;
	*other = waits[WAIT_OTHER];
	supervisor->wait_ms = more_news ? 0 : attend_clock(supervisor);
	return true;
}
