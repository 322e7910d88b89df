/* The loop that attends a running sandbox. It trusts init no further than the command. */
#include "supervisor/supervisor.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "changes/mount/cow.h"
#include "changes/mount/renames.h"
#include "net/brokers.h"
#include "plan/shared_files.h"
#include "supervisor/diagnose.h"
#include "supervisor/late_write.h"
#include "supervisor/lent_usr.h"
#include "supervisor/saves.h"
#include "supervisor/setgid.h"

/* Init is asked to kill, so that it can account for the dead. If it doesn't, it goes itself. */
#define INIT_TIMEOUT_MS 250
#define DISK_SYNC_MS 20000
#define IDLE_WAIT_MS 60000
#define SHED_MS 100 /* for the memory of killed processes to be freed */

enum wait_slot {
	WAIT_CHANNEL,
	WAIT_SIGNALS,
	WAIT_LISTENER,
	WAIT_DNS,
	WAIT_WATCHERS,
	WAIT_OTHER = WAIT_WATCHERS + 1 + LATE_WRITES_MAX,
	WAIT_BROKERS,
	WAIT_TERMINAL = WAIT_BROKERS + BROKER_KINDS,
	WAIT_STREAMS = WAIT_TERMINAL + TERMINAL_WAITS,
	WAIT_COUNT = WAIT_STREAMS + STREAMS_WAITS,
};

static void signal_all(const struct supervisor *supervisor, int signal)
{
	init_send_signal(supervisor->init.channel_fd, TO_INIT_SIGNAL_ALL, signal);
}

static void set_paused(struct supervisor *supervisor, bool paused)
{
	if (supervisor->schedule.is_paused != paused)
		signal_all(supervisor, paused ? SIGSTOP : SIGCONT);
	supervisor->schedule.is_paused = paused;
}

static void end_run(struct supervisor *supervisor, enum kill_stage stage)
{
	if (stage <= supervisor->schedule.kill_stage)
		return;
	supervisor->schedule.kill_stage = stage;
	supervisor->schedule.kill_at_ms =
		clock_now_ms() +
		(stage == KILL_ASKED_NICELY ? SUPERVISOR_GRACE_MS : INIT_TIMEOUT_MS);

	if (stage == KILL_DONE) {
		syscall(SYS_pidfd_send_signal, supervisor->init.pidfd, SIGKILL, NULL, 0);
		supervisor->schedule.kill_at_ms = 0;
	} else {
		signal_all(supervisor, stage == KILL_ASKED_NICELY ? SIGTERM : SIGKILL);
		set_paused(supervisor, false);
	}
}

static bool keeps_disk(const struct supervisor *supervisor)
{
	return supervisor->request->lasting && supervisor->plan->tier.disk_mounts.count > 0;
}

void supervisor_stop(struct supervisor *supervisor, uint64_t grace_ms)
{
	if (grace_ms >= SUPERVISOR_STOP_GRACE_MS && keeps_disk(supervisor))
		grace_ms += DISK_SYNC_MS;
	if (!supervisor_is_ending(supervisor)) {
		end_run(supervisor, KILL_ASKED_NICELY);
		supervisor->schedule.kill_at_ms = clock_now_ms() + grace_ms;
	}
	supervisor->schedule.wait_ms = 0;
}

void supervisor_hold(struct supervisor *supervisor, bool holds)
{
	supervisor->lasting.is_held = holds;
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
	if (supervisor->cover_watch.guards && cover_watch_check(&supervisor->cover_watch, &err) < 0)
		supervisor_abort(supervisor, &err);
}

/* Stops the sandbox, then ourselves, as the shell expects of a job; returns when we are resumed. */
static void suspend(struct supervisor *supervisor, bool whole_job)
{
	if (!supervisor->cover_watch.guards || supervisor->schedule.kill_stage != KILL_NOT_YET)
		return;
	set_paused(supervisor, true);
	terminal_drain(&supervisor->terminal);
	terminal_release(&supervisor->terminal);

	supervisor_stop_self(supervisor, whole_job);
	watcher_client_ask(&supervisor->watcher, WATCHER_LOOK, NULL);
	watcher_client_wait(&supervisor->watcher, supervisor->result);
	check_covers(supervisor);
	terminal_recheck(&supervisor->terminal);
	terminal_resize(&supervisor->terminal);
	set_paused(supervisor, false);
}

void supervisor_on_ready(struct supervisor *supervisor, const struct ready_message *ready)
{
	const struct handles *handles = &supervisor->handles;
	bool has_guest = supervisor->spec.has_guest;
	supervisor->handles = ready->handles;
	supervisor->phase = has_guest ? SANDBOX_BOOTING : SANDBOX_RUNNING;
	supervisor->result->started = true;

	struct error err;
	if (monitor_attach(
		    &supervisor->monitor, has_guest ? handles->engine_root_fd : handles->root_fd,
		    handles->scratch_fd, handles->sysv_memory_fd, ready->scratch_bytes, &err) < 0 ||
	    cover_watch_start(&supervisor->cover_watch, &supervisor->guards, handles, &err) < 0)
		supervisor_abort(supervisor, &err);
	watcher_client_lend_proc(&supervisor->watcher, supervisor->monitor.processes.proc_fd);
	terminal_attach(&supervisor->terminal, handles->terminal_fd);
	if (supervisor->parts.brokers &&
	    brokers_go(supervisor->parts.brokers, handles->scratch_fd, &err) < 0)
		supervisor_abort(supervisor, &err);
	if (ready->agent_fd >= 0 &&
	    brokers_lend_agent(supervisor->parts.brokers, ready->agent_fd, &err) < 0)
		supervisor_abort(supervisor, &err);
	if (supervisor->parts.cow || plan_takes_saves(supervisor->plan))
		notify_hasten(handles->listener_fd);
	debug_log_step(supervisor->spec.debug, "supervisor", "sandbox ready");
}

static void on_booted(struct supervisor *supervisor, const struct started_message *started)
{
	supervisor->phase = SANDBOX_RUNNING;
	supervisor->handles.terminal_fd = started->terminal_fd;
	supervisor_start_clock(supervisor);
	monitor_note_boot(&supervisor->monitor);
	terminal_attach(&supervisor->terminal, started->terminal_fd);
	debug_log_step(supervisor->spec.debug, "supervisor", "guest booted");
}

/* An engine that a limit has killed is no fault of its own. */
static void on_failed(struct supervisor *supervisor, struct failed_message *message)
{
	struct result *result = supervisor->result;
	result->started &= message->may_have_run;
	if (supervisor->spec.has_guest &&
	    (result->message || monitor_check_memory_kills(&supervisor->monitor, result)))
		return;
	diagnose_here(&message->error);
	result_fail(result, &message->error);
}

const char *supervisor_adapt_advice(const struct supervisor *supervisor, struct pool *pool,
				    const char *text)
{
	const struct layer *lasting = supervisor->request->lasting;
	if (!lasting)
		return text;
	AUTO_TEXT struct text adapted = { 0 };
	const char *when = strstr(text, "To allow it: --push") ? ", with the sandbox stopped" : "";
	text_put_replacing(
		&adapted, text, "To allow it: --",
		pool_printf(pool, "To allow it%s: hutch update %s --", when, lasting->name), 1);
	if (ends_with(text, ": hutch log"))
		text_printf(&adapted, " %s", lasting->name);
	return pool_text(pool, &adapted);
}

/* The flag is for the next run, so the command that helps this one follows it. It is only for
 * refusals: other news may have a file name that the sandbox chose. */
static const char *offer_update(const struct supervisor *supervisor, struct pool *pool,
				const char *news)
{
	const char *name = supervisor->request->name, *flag = strstr(news, ": --allow ");
	if (!name || !flag || supervisor->spec.has_guest)
		return news;
	flag += strlen(": ");
	const char *end = strstr(flag, ", or ") ?: flag + strlen(flag);
	return pool_printf(pool, "%s. While this run lasts: hutch update %s %.*s", news, name,
			   (int)(end - flag), flag);
}

void supervisor_tell(struct supervisor *supervisor, const char *news, bool is_minor)
{
	AUTO_POOL struct pool pool = { 0 };
	if (supervisor->lasting.tell)
		supervisor->lasting.tell(supervisor->lasting.context,
					 supervisor_adapt_advice(supervisor, &pool, news),
					 is_minor);
	if (supervisor->lasting.tell || (is_minor && !terminal_shows_lines(&supervisor->terminal)))
		return;
	terminal_release(&supervisor->terminal);
	supervisor->request->notice(is_minor ? offer_update(supervisor, &pool, news) : news);
	result_mark_told(supervisor->result, news);
	terminal_recheck(&supervisor->terminal);
}

/* `text` is NULL once no question waits. */
static void ask(struct supervisor *supervisor, const char *text)
{
	if (supervisor->lasting.ask)
		supervisor->lasting.ask(supervisor->lasting.context, text);
	else if (!text)
		terminal_end_question(&supervisor->terminal);
	else if (!terminal_show_question(&supervisor->terminal, text))
		supervisor_tell(supervisor, text, false);
	supervisor->question = text;
}

static void on_broker(struct supervisor *supervisor, enum broker_kind kind)
{
	bool is_minor;
	const char *news = brokers_receive(supervisor->parts.brokers, kind, &is_minor);
	if (news && news == brokers_open_question(supervisor->parts.brokers))
		ask(supervisor, news);
	else if (news)
		supervisor_tell(supervisor, news, is_minor);
}

/* Only the user's key suspends hutch. Were the command able to, it could stop its own guard. */
static void on_stopped(struct supervisor *supervisor, int signal)
{
	if (supervisor->schedule.is_paused)
		return;
	if (supervisor->terminal.saw_suspend_key)
		suspend(supervisor, true);
	else if (signal == SIGTSTP && supervisor->terminal.master_fd >= 0)
		init_send_signal(supervisor->init.channel_fd, TO_INIT_SIGNAL, SIGCONT);
}

/* Returns false when the run is over. init/messages.c says what may come in which phase. */
static bool on_message(struct supervisor *supervisor)
{
	struct init_message message;
	int status = init_receive(supervisor->init.channel_fd, supervisor->phase, &message);
	if (status < 0 && status != -EPIPE) {
		/* The lost word may be that the command starts. Then its layer must be kept. */
		struct error err;
		supervisor->result->started = true;
		fail(&err, status, "hear from the sandbox");
		supervisor_abort(supervisor, &err);
	}
	if (status < 0)
		return false;

	switch (message.kind) {
	case FROM_INIT_READY:
		supervisor_on_ready(supervisor, &message.ready);
		break;
	case FROM_INIT_STARTED:
		on_booted(supervisor, &message.started);
		break;
	case FROM_INIT_FAILED:
		on_failed(supervisor, &message.failed);
		break;
	case FROM_INIT_EXEC_FAILED:
		supervisor->ending.exec_error = message.exec_failed.error;
		break;
	case FROM_INIT_STOPPED:
		on_stopped(supervisor, message.signal.number);
		break;
	case FROM_INIT_EXITED:
		supervisor->ending.has_status = true;
		supervisor->ending.wait_status = message.exited.wait_status;
		break;
	case FROM_INIT_IDLE:
		if (message.idle.number > supervisor->lasting.idle_number)
			supervisor->lasting.idle_number = message.idle.number;
		break;
	case FROM_ENGINE_COUNTERS:
		supervisor->limits.guest.memory_kills = message.counters.memory_kills;
		supervisor->limits.guest.refused_tasks = message.counters.refused_tasks;
		break;
	default:
		init_close_fds(&message);
	}
	return !supervisor->ending.has_status;
}

/* Work that is done for the command lies outside its cgroup, so we hold it to the limits ourselves.
 */
static void charge(struct supervisor *supervisor, uint64_t start_us)
{
	uint64_t cost_us = clock_now_us() - start_us,
		 thousandths = supervisor->limits.values[LIMIT_CPUS];
	supervisor->monitor.charged_us += cost_us;
	if (thousandths > 0)
		supervisor->schedule.listen_at_us =
			max_u64(supervisor->schedule.listen_at_us, start_us) +
			cost_us * 1000 / thousandths;
}

static void answer_query(struct supervisor *supervisor)
{
	AUTO_POOL struct pool pool = { 0 };
	uint64_t start_us = clock_now_us();
	const char *news = offline_answer(&supervisor->offline, supervisor->network.dns_fd, &pool);
	charge(supervisor, start_us);
	if (news)
		supervisor_tell(supervisor, news, true);
}

static void tell_of_32_bit(struct supervisor *supervisor)
{
	if (!supervisor->told_of_32_bit)
		supervisor_tell(
			supervisor,
			"refused a 32-bit program's system calls, so it will fail or crash. Use a 64-bit build of it",
			false);
	supervisor->told_of_32_bit = true;
}

static void answer_call(struct supervisor *supervisor)
{
	uint64_t start_us = clock_now_us();
	const struct plan *plan = supervisor->plan;
	struct seccomp_notif call;
	if (!notify_receive(supervisor->handles.listener_fd, &call))
		return;
	if (notify_refuse_32_bit(supervisor->handles.listener_fd, &call)) {
		tell_of_32_bit(supervisor);
	} else if (call.data.nr == SYS_setns) {
		supervisor->sudo_count++;
		notify_let_pass(supervisor->handles.listener_fd, &call);
	} else if (!renames_is_call(&call)) {
		if (!refused_calls_answer(&supervisor->refused_calls, plan,
					  supervisor->handles.listener_fd, &call,
					  supervisor->lasting.exec_number))
			setgid_answer(&call, &supervisor->handles, &plan->identity);
	} else if (!plan_takes_saves(plan) ||
		   !saves_answer(&call, &supervisor->handles, &plan->identity)) {
		if (plan->root.usr_outline && plan->policy->sudo)
			lent_usr_prepare_rename(&call, &supervisor->handles, &plan->identity);
		renames_answer(&call, &supervisor->handles, &plan->identity,
			       &supervisor->guards.layout);
	}
	charge(supervisor, start_us);
}

static void on_signal(struct supervisor *supervisor, int signal)
{
	if (signal == WATCH_SIGNAL) {
		if (!supervisor_is_idle(supervisor))
			check_covers(supervisor);
	} else if (supervisor->plan->lasting.folder && supervisor_is_up(supervisor)) {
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
		if (signal_asks_to_end(signal))
			supervisor->ending.cancelled_by = signal;
		if (signal_asks_to_end(signal) && !supervisor_is_up(supervisor))
			end_run(supervisor, KILL_DONE);
		else
			init_send_signal(supervisor->init.channel_fd, TO_INIT_SIGNAL, signal);
	}
}

void supervisor_note_timeout(struct supervisor *supervisor)
{
	struct result *result = supervisor->result;
	if (!result->message)
		result_end(result, OUTCOME_TIMEOUT, "out of time: the run reached its limit, %s",
			   limits_flag_text(&supervisor->limits, LIMIT_TIMEOUT, &result->pool));
}

/* With no cgroup to pick a victim, a lasting sandbox gets one chance to fit without a process that
 * holds most of its memory, and one without its commands. */
static bool sheds(struct supervisor *supervisor)
{
	struct result *result = supervisor->result;
	if (!supervisor->plan->lasting.folder || result->outcome != OUTCOME_OUT_OF_MEMORY ||
	    supervisor->lasting.has_shed)
		return false;
	if (!supervisor->lasting.has_killed && !supervisor->spec.has_guest &&
	    processes_kill_larger(&supervisor->monitor.processes,
				  supervisor->limits.memory_bytes / 2)) {
		supervisor->lasting.has_killed = true;
		supervisor->limits.supervised_memory_kills++;
	} else {
		supervisor->lasting.must_shed = supervisor->lasting.has_shed = true;
	}
	supervisor->monitor.next_ms = clock_now_ms() + SHED_MS;
	result->outcome = OUTCOME_EXITED;
	result->exit_code = 0;
	result->message = NULL;
	return true;
}

static void sample(struct supervisor *supervisor)
{
	check_covers(supervisor);
	if (supervisor->schedule.kill_stage != KILL_NOT_YET) {
		supervisor->monitor.next_ms = clock_now_ms() + MONITOR_IDLE_MS;
	} else if (!monitor_sample(&supervisor->monitor, supervisor->result)) {
		supervisor->lasting.has_shed = supervisor->lasting.has_killed = false;
		set_paused(supervisor,
			   supervisor->monitor.wants_pause || supervisor->lasting.is_held);
	} else if (!sheds(supervisor)) {
		end_run(supervisor, KILL_ASKED_INIT);
	}
}

/* Does what is due, and returns how long it is until the next thing is. */
static int attend_clock(struct supervisor *supervisor)
{
	bool is_running =
		supervisor->result->started && supervisor->schedule.kill_stage != KILL_DONE;
	bool is_watched =
		is_running && (!supervisor_is_idle(supervisor) || supervisor->schedule.is_paused ||
			       supervisor->lasting.has_shed || supervisor->lasting.has_killed);
	if (is_watched && clock_now_ms() >= supervisor->monitor.next_ms)
		sample(supervisor);
	else if (is_watched && supervisor->cover_watch.must_poll)
		check_covers(supervisor);
	if (is_watched)
		ports_watch(supervisor);

	uint64_t now_ms = clock_now_ms(),
		 wait_ms = is_running && !is_watched ? IDLE_WAIT_MS : MONITOR_IDLE_MS;
	if (supervisor->schedule.kill_at_ms > 0 && now_ms >= supervisor->schedule.kill_at_ms) {
		if (supervisor->schedule.kill_stage == KILL_ASKED_NICELY && keeps_disk(supervisor))
			result_note(
				supervisor->result,
				"the VM did not finish writing to its disk, so its last changes may be lost");
		end_run(supervisor, supervisor->schedule.kill_stage + 1);
	}
	if (supervisor->schedule.deadline_ms > 0 &&
	    supervisor->schedule.kill_stage == KILL_NOT_YET) {
		wait_ms = min_u64(wait_ms, excess(supervisor->schedule.deadline_ms, now_ms));
		if (wait_ms == 0) {
			supervisor_note_timeout(supervisor);
			end_run(supervisor, is_running ? KILL_ASKED_NICELY : KILL_DONE);
		}
	}

	if (supervisor->schedule.kill_at_ms > 0)
		wait_ms = min_u64(wait_ms, excess(supervisor->schedule.kill_at_ms, now_ms));
	if (is_watched)
		wait_ms = min_u64(wait_ms, excess(supervisor->monitor.next_ms, now_ms));
	if (supervisor->schedule.listen_at_us > now_ms * 1000)
		wait_ms = min_u64(wait_ms, supervisor->schedule.listen_at_us / 1000 - now_ms + 1);
	if (supervisor->streams.bytes_per_second > 0)
		wait_ms = min_u64(wait_ms, MONITOR_SAMPLE_MS);
	if (is_watched && supervisor->cover_watch.must_poll)
		wait_ms = min_u64(wait_ms, WATCH_POLL_MS);
	if (supervisor->parts.cow)
		wait_ms = min_u64(wait_ms, cow_attend(supervisor->parts.cow));
	if (supervisor->parts.brokers && brokers_collect_answers(supervisor->parts.brokers))
		wait_ms = min_u64(wait_ms, BROKERS_POLL_MS);
	if (supervisor->question &&
	    !(supervisor->question = brokers_open_question(supervisor->parts.brokers)))
		ask(supervisor, NULL);
	if (terminal_recheck(&supervisor->terminal))
		wait_ms = min_u64(wait_ms, TERMINAL_RECHECK_MS);
	return (int)wait_ms;
}

bool supervisor_turn(struct supervisor *supervisor, struct pollfd *other, uint64_t most_ms)
{
	bool listens = clock_now_us() >= supervisor->schedule.listen_at_us;
	struct pollfd waits[WAIT_COUNT] = {
		[WAIT_CHANNEL] = { .fd = supervisor->init.channel_fd, .events = POLLIN },
		[WAIT_SIGNALS] = { .fd = supervisor->signal_fd, .events = POLLIN },
		[WAIT_LISTENER] = { .fd = listens ? supervisor->handles.listener_fd : -1,
				    .events = POLLIN },
		[WAIT_DNS] = { .fd = listens ? supervisor->network.dns_fd : -1, .events = POLLIN },
	};
	struct watcher_client *watcher = &supervisor->watcher;
	for (size_t i = WAIT_WATCHERS; i < WAIT_OTHER;
	     i++, watcher = watcher ? watcher->next : NULL)
		waits[i] = (struct pollfd){ watcher ? watcher->channel_fd : -1, POLLIN };
	const struct brokers *brokers = supervisor->parts.brokers;
	for (enum broker_kind kind = 0; kind < BROKER_KINDS; kind++)
		waits[WAIT_BROKERS + kind] =
			(struct pollfd){ brokers ? brokers_channel(brokers, kind) : -1, POLLIN };
	terminal_waits(&supervisor->terminal, &waits[WAIT_TERMINAL]);
	streams_waits(&supervisor->streams, &waits[WAIT_STREAMS]);
	waits[WAIT_OTHER] = *other;
	if (poll(waits, WAIT_COUNT, (int)min_u64((uint64_t)supervisor->schedule.wait_ms, most_ms)) <
		    0 &&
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
	watcher = &supervisor->watcher;
	for (size_t i = WAIT_WATCHERS; watcher; i++, watcher = watcher->next)
		if (waits[i].revents)
			watcher_client_receive(watcher);
	if (waits[WAIT_LISTENER].revents & POLLIN)
		answer_call(supervisor);
	if (waits[WAIT_DNS].revents)
		answer_query(supervisor);
	for (enum broker_kind kind = 0; kind < BROKER_KINDS; kind++)
		if (waits[WAIT_BROKERS + kind].revents)
			on_broker(supervisor, kind);
	terminal_relay(&supervisor->terminal, &waits[WAIT_TERMINAL]);
	streams_relay(&supervisor->streams, &waits[WAIT_STREAMS]);

	/* News of a command that ended in time goes before the clock. */
	bool more_news = waits[WAIT_CHANNEL].revents &&
			 supervisor->schedule.kill_stage == KILL_NOT_YET &&
			 supervisor->schedule.wait_ms > 0;
	*other = waits[WAIT_OTHER];
	supervisor->schedule.wait_ms = more_news ? 0 : attend_clock(supervisor);
	return true;
}
