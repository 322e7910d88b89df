#include "lasting/caller.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/lists.h"
#include "base/signals.h"
#include "init/exec.h"
#include "lasting/closing_lines.h"
#include "lasting/control.h"
#include "policy/paths.h"
#include "store/recipe.h"
#include "supervisor/exit_status.h"
#include "supervisor/limits/disk.h"
#include "supervisor/terminal/backlog.h"
#include "supervisor/terminal/streams.h"
#include "supervisor/terminal/terminal.h"

enum wait_slot {
	WAIT_SERVER,
	WAIT_SIGNALS,
	WAIT_HANG_UP,
	WAIT_TERMINAL,
	WAIT_STREAMS = WAIT_TERMINAL + TERMINAL_WAITS,
	WAIT_COUNT = WAIT_STREAMS + STREAMS_WAITS,
};

struct caller {
	struct layer *layer;
	struct result *result;
	void (*notice)(const char *text);
	int server_fd, signal_fd, master_fd;
	struct terminal terminal;
	struct streams streams;
	uint64_t output_bytes_max;
	uint64_t reserves[STREAMS_WAITS]; /* what each output file's disk keeps free */
	uint64_t checked_bytes, lost_reserve_bytes;
	bool is_over_limit;
	int number;       /* the command's */
	bool must_detach; /* its terminal has gone, or another wants it */
	struct ending ending;
};

static int write_lists(struct caller *caller, const struct policy *policy)
{
	struct pool *pool = &caller->result->pool;
	struct strings parts[EXEC_PART_COUNT] = { [EXEC_ARGUMENTS] = policy->command };
	for (size_t i = 0; i < policy->env.count; i++) {
		const char *item = policy->env.items[i],
			   *value = strchr(item, '=') ? NULL : getenv(item);
		if (strchr(item, '=') || value)
			strings_add(pool, &parts[EXEC_VARIABLES],
				    value ? pool_printf(pool, "%s=%s", item, value) : item);
		else
			caller->notice(pool_printf(
				pool, "--env %s: it is not set here, so it is not passed on",
				item));
	}
	static const char *const AMBIENT[] = { "TERM", "COLORTERM", "NO_COLOR", "LANG" };
	for (size_t i = 0; i < COUNT_OF(AMBIENT); i++)
		if (getenv(AMBIENT[i]))
			strings_add(pool, &parts[EXEC_AMBIENT],
				    pool_printf(pool, "%s=%s", AMBIENT[i], getenv(AMBIENT[i])));
	strings_add(pool, &parts[EXEC_DIRECTORY], paths_cwd(pool) ?: "/");
	if (policy->cwd)
		strings_add(pool, &parts[EXEC_CWD], policy->cwd);
	if (policy_limits(policy, LIMIT_TIMEOUT))
		strings_add(pool, &parts[EXEC_TIMEOUT],
			    pool_printf(pool, "%" PRIu64, policy->limits[LIMIT_TIMEOUT]));
	return pool->failed ? -ENOMEM : lists_write(parts, EXEC_PART_COUNT);
}

static int ask_to_attach(const struct caller *caller, struct error *err)
{
	if (!caller->terminal.is_detachable)
		return refuse_as(
			err, ERROR_USAGE,
			"attach needs a terminal for its input, its output and its errors");
	int status = server_send(
		caller->server_fd,
		(struct server_message){ TO_SERVER_ATTACH, .attach = { caller->number } });
	return status < 0 && status != -EPIPE ? fail(err, status, "reach the sandbox") : 0;
}

/* With no policy, it attaches. */
static int send_request(struct caller *caller, const struct policy *policy, struct error *err)
{
	struct pool *pool = &caller->result->pool;
	struct session session = { 0 };
	if ((caller->server_fd = control_connect(caller->layer, err)) < 0) {
		struct error why;
		if (recipe_load(caller->layer, &(struct recipe){ 0 }, &why) < 0)
			*err = why;
		return err->code;
	}
	caller->streams.relays_output = true;
	if (terminal_open(&caller->terminal, pool, &session, err) < 0 ||
	    streams_open(&caller->streams, pool, &(struct identity){ .by_root = geteuid() == 0 },
			 &session, err) < 0)
		return err->code;
	caller->terminal.is_detachable = true;
	for (size_t i = 0; i < COUNT_OF(session.streams); i++)
		caller->terminal.is_detachable &= session.streams[i] == STREAM_TERMINAL;
	if (!policy)
		return ask_to_attach(caller, err);

	AUTO_CLOSE int lists_fd = write_lists(caller, policy);
	struct exec_message request = { .lists_fd = lists_fd,
					.channel_fd = -1,
					.session = session };
	memcpy(request.streams, session.streams, sizeof(session.streams));
	int status =
		lists_fd < 0
			? lists_fd
			: server_send(caller->server_fd,
				      (struct server_message){ TO_SERVER_EXEC, .exec = request });
	streams_close_theirs(&caller->streams);
	return status < 0 && status != -EPIPE ? fail(err, status, "send the command to the sandbox")
					      : 0;
}

static void send_signal(const struct caller *caller, int signal)
{
	server_send(caller->server_fd,
		    (struct server_message){ TO_SERVER_SIGNAL, .signal = { signal } });
}

/* Only the command stops. The server goes on guarding the sandbox. */
static void suspend(struct caller *caller, bool whole_job)
{
	send_signal(caller, SIGSTOP);
	terminal_drain(&caller->terminal);
	terminal_release(&caller->terminal);
	signals_stop_self(whole_job);
	terminal_recheck(&caller->terminal);
	terminal_resize(&caller->terminal);
	send_signal(caller, SIGCONT);
}

static void on_started(struct caller *caller, struct command_started_message started)
{
	caller->streams.bytes_per_second = started.bytes_per_second;
	caller->output_bytes_max = started.bytes == LIMIT_DEFAULT ? LIMIT_NONE : started.bytes;
	for (int fd = STDOUT_FILENO; started.bytes != LIMIT_NONE && fd <= STDERR_FILENO; fd++) {
		struct disk_space space;
		if (caller->streams.is_file[fd] && disk_space(fd, &space) == 0)
			caller->reserves[fd] = disk_reserve_bytes(&space);
	}
	caller->result->started = true;
	caller->master_fd = started.terminal_fd;
	caller->number = started.number;
	if (started.has_lost_output)
		caller->notice(pool_printf(&caller->result->pool,
					   "only the last %s of its output was kept",
					   units_format(UNIT_BYTES, BACKLOG_BYTES).text));
	terminal_attach(&caller->terminal, caller->master_fd);

	AUTO_CLOSE int backlog_fd = started.backlog_fd;
	AUTO_TEXT struct text backlog = { 0 };
	if (backlog_fd < 0)
		return;
	lseek(backlog_fd, 0, SEEK_SET);
	read_all(backlog_fd, BACKLOG_BYTES + ESCAPE_MODES_BYTES_MAX, &backlog);
	terminal_replay(&caller->terminal, cursor_over(backlog.data, backlog.size));
	terminal_redraw(&caller->terminal);
}

static void tell(struct caller *caller, const char *text)
{
	terminal_release(&caller->terminal);
	caller->notice(text);
	result_mark_told(caller->result, text);
}

static void on_question(struct caller *caller, const char *text)
{
	if (!text[0])
		terminal_end_question(&caller->terminal);
	else if (!terminal_show_question(&caller->terminal, text))
		tell(caller, text);
}

/* Returns 1 when the command is over. */
static int on_message(struct caller *caller, struct error *err)
{
	struct server_message message;
	int status = control_ask(caller->layer, caller->server_fd, NULL, CLIENT_AWAITS_COMMAND,
				 &message, err);
	if (status == -ECONNREFUSED && caller->result->started)
		return refuse_as(err, ERROR_STOPPED, "the sandbox was killed");
	if (status == -ECONNREFUSED)
		return control_explain_silence(caller->layer, err);
	if (status < 0)
		return status;

	if (message.kind == FROM_SERVER_STARTED) {
		on_started(caller, message.started);
	} else if (message.kind == FROM_SERVER_STOPPED && caller->terminal.saw_suspend_key) {
		suspend(caller, true);
	} else if (message.kind == FROM_SERVER_STOPPED && message.signal.number == SIGTSTP &&
		   caller->master_fd >= 0) {
		send_signal(caller, SIGCONT);
	} else if (message.kind == FROM_SERVER_NOTICE &&
		   (!message.notice.is_minor || terminal_shows_lines(&caller->terminal))) {
		tell(caller, message.notice.text);
	} else if (message.kind == FROM_SERVER_QUESTION) {
		on_question(caller, message.notice.text);
	} else if (message.kind == FROM_SERVER_WANTED) {
		caller->must_detach = true;
	} else if (message.kind == FROM_SERVER_RESULT) {
		caller->ending.wait_status = message.result.wait_status;
		status = result_read(caller->result, message.result.result_fd);
		server_close_fds(&message);
		return status < 0 ? fail(err, status, "read how the command ended") : 1;
	}
	return 0;
}

static void on_signal(struct caller *caller, int signal)
{
	if (signal == SIGHUP && caller->terminal.is_detachable && caller->result->started)
		caller->must_detach = true;
	else if (signal == SIGWINCH || signal == SIGCONT)
		terminal_resize(&caller->terminal);
	else if (signal == SIGTSTP)
		suspend(caller, false);
	else if (signal == SIGNAL_CANCEL)
		server_send(caller->server_fd, (struct server_message){ TO_SERVER_CANCEL });
	else if (signal_asks_to_end(signal) || signal == SIGUSR1 || signal == SIGUSR2)
		send_signal(caller, signal);
	if (signal_asks_to_end(signal))
		caller->ending.cancelled_by = signal == SIGNAL_CANCEL ? SIGKILL : signal;
}

/* What we write to a file for the command is not in the server's sight. */
static void check_output(struct caller *caller)
{
	uint64_t bytes = caller->streams.file_bytes;
	if (caller->is_over_limit || bytes == caller->checked_bytes)
		return;
	caller->checked_bytes = bytes;
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
		struct disk_space space;
		if (caller->reserves[fd] > 0 && disk_space(fd, &space) == 0 &&
		    space.free_bytes < caller->reserves[fd] && bytes > space.free_bytes)
			caller->lost_reserve_bytes = caller->reserves[fd];
	}
	if (caller->lost_reserve_bytes == 0 && bytes <= caller->output_bytes_max)
		return;
	caller->is_over_limit = true;
	server_send(caller->server_fd, (struct server_message){ TO_SERVER_CANCEL });
}

/* Were we to close the connection with a message unread, the server would not get ours. */
static int detach(struct caller *caller, struct error *err)
{
	AUTO_TEXT struct text modes = { 0 };
	struct server_message message = { TO_SERVER_DETACH, .detach = { "" } };
	terminal_detach(&caller->terminal, &modes);
	snprintf(message.detach.modes, sizeof(message.detach.modes), "%s", text_string(&modes));
	int status = server_send(caller->server_fd, message);
	if (status < 0)
		return fail(err, status, "detach from the command");
	while (server_receive(caller->server_fd, CLIENT_AWAITS_COMMAND, &message) >= 0)
		server_close_fds(&message);
	result_end(caller->result, OUTCOME_CANCELLED,
		   "detached. The command goes on. To return to it: hutch attach %s %d",
		   caller->layer->name, caller->number);
	caller->result->exit_code = EXIT_SIGNAL_BASE + SIGHUP;
	return 0;
}

/* Until the command has started, we don't know the limits on its output. */
static int relay(struct caller *caller, struct error *err)
{
	for (int status = 0;; check_output(caller)) {
		struct pollfd waits[WAIT_COUNT] = { [WAIT_SERVER] = { caller->server_fd, POLLIN },
						    [WAIT_SIGNALS] = { caller->signal_fd,
								       POLLIN } };
		waits[WAIT_HANG_UP].fd = caller->terminal.is_detachable && caller->result->started
						 ? caller->terminal.out_fd
						 : -1;
		bool is_timed =
			terminal_recheck(&caller->terminal) || caller->streams.bytes_per_second > 0;
		terminal_waits(&caller->terminal, &waits[WAIT_TERMINAL]);
		streams_waits(&caller->streams, &waits[WAIT_STREAMS]);
		if (poll(waits, caller->result->started ? WAIT_COUNT : WAIT_TERMINAL,
			 is_timed ? TERMINAL_RECHECK_MS : -1) < 0 &&
		    errno != EINTR)
			return fail(err, -errno, "wait for the command");
		if (waits[WAIT_HANG_UP].revents)
			return detach(caller, err);
		if (waits[WAIT_SERVER].revents && (status = on_message(caller, err)) != 0)
			return status;
		if (waits[WAIT_SIGNALS].revents)
			on_signal(caller, signals_next(caller->signal_fd,
						       &caller->ending.terminal_interrupted));
		if (!caller->result->started && caller->ending.cancelled_by)
			return 0;
		if (caller->must_detach)
			return detach(caller, err);
		terminal_relay(&caller->terminal, &waits[WAIT_TERMINAL]);
		streams_relay(&caller->streams, &waits[WAIT_STREAMS]);
	}
}

static void conclude(struct caller *caller, bool has_status)
{
	struct result *result = caller->result;
	streams_drain(&caller->streams);
	caller->terminal.reads_left = TERMINAL_LAST_READS;
	if (!caller->must_detach)
		terminal_finish(&caller->terminal, caller->signal_fd);
	const int *ends = caller->streams.our_ends;
	server_send(caller->server_fd,
		    (struct server_message){
			    TO_SERVER_LEFTOVERS,
			    .leftovers = { ends[STDOUT_FILENO], ends[STDERR_FILENO] } });

	check_output(caller);
	if (caller->lost_reserve_bytes > 0 && !result->message)
		disk_note_lost_reserve(caller->lost_reserve_bytes, false, result);
	if (caller->is_over_limit && !result->message)
		result_end(result, OUTCOME_DISK_FULL,
			   "disk full: the command's output reached the limit, --disk %s",
			   units_format(UNIT_BYTES, caller->output_bytes_max).text);
	caller->ending.has_status = has_status;
	caller->ending.saw_interrupt_key = caller->terminal.saw_interrupt_key;
	ending_take(&caller->ending, result);
	streams_report(&caller->streams, result);
	if (caller->master_fd >= 0)
		strings_add(&result->pool, &result->layers, "pty");
}

static void attend(struct layer *layer, const struct policy *policy, int number,
		   void (*notice)(const char *text), struct result *result)
{
	struct caller caller = { layer,           result,          notice,
				 .server_fd = -1, .master_fd = -1, .output_bytes_max = LIMIT_NONE,
				 .number = number };
	terminal_init(&caller.terminal);
	streams_init(&caller.streams);
	sigset_t before;
	struct error err;
	caller.signal_fd = signals_take(&before);
	int status;
	if (caller.signal_fd < 0)
		status = fail(&err, caller.signal_fd, "watch for signals");
	else
		status = send_request(&caller, policy, &err) ?: relay(&caller, &err);
	if (status < 0)
		result_fail(result, &err);
	conclude(&caller, status > 0);
	closing_lines_ask(caller.server_fd, policy, &caller.terminal.tail, &caller.streams.tail,
			  result);
	terminal_close(&caller.terminal);
	streams_close(&caller.streams);
	close_fd(&caller.master_fd);
	close_fd(&caller.server_fd);
	signals_give_back(&caller.signal_fd, &before);
}

void lasting_exec(struct layer *layer, const struct policy *policy,
		  void (*notice)(const char *text), struct result *result)
{
	attend(layer, policy, 0, notice, result);
}

void lasting_attach(struct layer *layer, int number, void (*notice)(const char *text),
		    struct result *result)
{
	attend(layer, NULL, number, notice, result);
}
