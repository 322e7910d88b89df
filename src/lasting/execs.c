/* The server's side of each command: its start, its time limit, and its result. */
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/lists.h"
#include "changes/mount/cow.h"
#include "lasting/server.h"
#include "net/brokers.h"
#include "supervisor/exit_status.h"

/* Init answers on a new channel, which takes the place of the client's last. `far_fd` is its place
 * in the message. */
static int send_to_init(struct server *server, struct client *client, struct init_message *message,
			int *far_fd)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	*far_fd = ends[1];
	int status = client_watch(server, &client->reaper, ends[0]);
	status = status
			 ?: channel_send(server->supervisor.init.channel_fd, &INIT_PROTOCOL,
					 message, SUPERVISOR_STOP_GRACE_MS * 2);
	close_fd(far_fd);
	return status;
}

/* Turns what the caller asks for into what the reaper gets. Returns those lists. */
static int write_command(struct server *server, struct client *client, int lists_fd,
			 struct error *err)
{
	struct result *result = &client->result;
	AUTO_POOL struct pool pool = { 0 };
	struct strings parts[EXEC_PART_COUNT] = { 0 };
	int status = lists_read(&pool, lists_fd, parts, EXEC_PART_COUNT);
	if (status < 0 || parts[EXEC_ARGUMENTS].count == 0)
		return fail(err, status ?: -EPROTO, "read the command");
	client->timeout_ms = strtoull(strings_first(&parts[EXEC_TIMEOUT]) ?: "0", NULL, 10);

	struct plan plan;
	status = plan_derive(&plan, &server->supervisor.guards, &parts[EXEC_ARGUMENTS],
			     &parts[EXEC_VARIABLES], &parts[EXEC_AMBIENT],
			     strings_first(&parts[EXEC_DIRECTORY]), strings_first(&parts[EXEC_CWD]),
			     err);
	if (status == 0) {
		client->program = pool_string(&result->pool, plan.command.items[0]);
		client->directory = pool_string(&result->pool, plan.directory);
		for (size_t i = 0; i < plan.notices.count; i++)
			result_note(result, "%s", plan.notices.items[i]);
		client->label = watcher_client_label(&result->pool, &plan.command);
		findings_log_line(server, "exec", "%d: %s", client->number, client->label);
		struct strings command[] = { plan.command, plan.env, { &client->directory, 1 } };
		if ((status = lists_write(command, COUNT_OF(command))) < 0)
			fail(err, status, "pass the command on");
	}
	pool_free(&plan.pool);
	return status;
}

int execs_start(struct server *server, struct client *client, struct exec_message request,
		struct error *err)
{
	struct supervisor *supervisor = &server->supervisor;
	client->number = supervisor->lasting.exec_number + 1;
	AUTO_CLOSE int lists_fd = refresh(server, &client->result, err)
					  ?: write_command(server, client, request.lists_fd, err);
	if (lists_fd < 0 ||
	    watcher_client_begin(&supervisor->watcher, server->layer->name, NULL, err) < 0) {
		watcher_client_drop(&supervisor->watcher);
		return err->code;
	}
	client->sudo_count = supervisor->sudo_count;
	client->memory_kills = limits_memory_kills(&supervisor->limits);
	client->refused_tasks = limits_refused_tasks(&supervisor->limits);
	request.lists_fd = lists_fd;
	request.number = client->number;
	struct init_message message = { TO_INIT_EXEC, .exec = request };
	int status = send_to_init(server, client, &message, &message.exec.channel_fd);
	if (status < 0) {
		watcher_client_drop(&supervisor->watcher);
		return fail(err, status, "pass the command on");
	}
	supervisor_start_watcher(supervisor);
	supervisor->lasting.exec_number = client->number;
	client->state = CLIENT_RUNNING;
	client->is_detachable = request.session.has_terminal && request.streams[0] < 0 &&
				request.streams[1] < 0 && request.streams[2] < 0;
	client->wait_status = -1;
	client->start_ms = clock_now_ms();
	client->due_ms = client->timeout_ms > 0 ? client->start_ms + client->timeout_ms : 0;
	return 0;
}

/* If init can't be told, only the end of the whole sandbox will end the command. */
void execs_kill(struct server *server, struct client *client)
{
	struct init_message message = { TO_INIT_END_EXEC, .end_exec.number = client->number };
	client->state = CLIENT_KILLING;
	client->due_ms = 0;
	if (send_to_init(server, client, &message, &message.end_exec.channel_fd) < 0)
		supervisor_stop(&server->supervisor, 1);
}

/* The limits are the whole sandbox's. A command that fails while one bites is taken to be its
 * victim. */
static void blame_limits(const struct server *server, struct client *client)
{
	const struct monitor *monitor = &server->supervisor.monitor;
	struct result *result = &client->result;
	if (limits_refused_tasks(monitor->limits) > client->refused_tasks)
		monitor_note_refused_tasks(monitor, result);
	if (result->message || limits_memory_kills(monitor->limits) == client->memory_kills)
		return;
	if (client->wait_status != 0)
		monitor_note_out_of_memory(monitor, result);
	else
		result_note(result,
			    "the sandbox ran out of memory meanwhile, and a process was killed");
}

static void report(struct server *server, struct client *client)
{
	struct result *result = &client->result;
	result->wall_ms = clock_now_ms() - client->start_ms;
	if (client->timeout_ms > 0)
		result->limits[LIMIT_TIMEOUT] = ENFORCED_BY_SUPERVISION;
	result->sandbox = server->layer->name;
	findings_log_line(server, "exit", "%d: %s", client->number,
			  result->message
				  ?: pool_printf(&result->pool, "status %d",
						 ending_exit_code(client->wait_status)));
	if (client->caller.fd >= 0)
		findings_move(server, result);
	client_send_result(client, client->wait_status, result);
	client->due_ms = 0;
	detached_on_end(server, client);
}

static void advise_update(const struct server *server, struct result *result)
{
	for (struct denial *one = result->denials; one < result->denials + result->denial_count;
	     one++)
		one->message =
			supervisor_adapt_advice(&server->supervisor, &result->pool, one->message);
	for (size_t i = 0; i < result->notes.count; i++)
		result->notes.items[i] = supervisor_adapt_advice(&server->supervisor, &result->pool,
								 result->notes.items[i]);
}

static void finish(struct server *server, struct client *client)
{
	struct supervisor *supervisor = &server->supervisor;
	struct result *result = &client->result;
	if (supervisor_check_disk(supervisor))
		return;
	if (client->exec_error && !result->message)
		ending_explain(supervisor->plan, &supervisor->guards.layout, client->program,
			       client->directory, client->exec_error, result);
	blame_limits(server, client);

	/* Init would say so too, but the next command may come first. Only a frozen guest is known
	 * to be still. */
	client->state = CLIENT_DONE;
	bool is_last = !execs_are_running(server) &&
		       server->last_service <= supervisor->lasting.idle_number;
	findings_collect(server, supervisor->sudo_count != client->sudo_count,
			 is_last && !supervisor->spec.has_guest ? WATCHER_FINISH : WATCHER_RECORD,
			 client->label);
	if (supervisor->parts.cow)
		cow_after_command(supervisor->parts.cow, &supervisor->guards);
	brokers_report(supervisor->parts.brokers, result);
	offline_report(&supervisor->offline, result);
	advise_update(server, result);
	supervisor_describe(supervisor, result);
	report(server, client);

	if (is_last)
		supervisor->lasting.idle_number = supervisor->lasting.exec_number;
}

void execs_cut_off(struct server *server, struct client *client, const struct result *sandbox)
{
	struct result *result = &client->result;
	if (sandbox->message) {
		result_end(result, sandbox->outcome, "%s. The sandbox has stopped",
			   sandbox->message);
	} else if (!result->message) {
		result_end(result, OUTCOME_CANCELLED, "the sandbox was stopped, or restored");
		result->exit_code += SIGTERM;
	}
	memcpy(result->limits, sandbox->limits, sizeof(result->limits));
	result->bounds_temp = sandbox->bounds_temp;
	result->layers = sandbox->layers;
	result_add_findings(result, sandbox);
	report(server, client);
}

static void on_started(const struct server *server, struct client *client, int terminal_fd)
{
	struct command_started_message started = { terminal_fd,
						   -1,
						   client->number,
						   false,
						   server->supervisor.limits.values[LIMIT_IO_RATE],
						   server->policy.limits[LIMIT_DISK] };
	if (client->is_detachable && client->terminal_fd < 0)
		client->terminal_fd = fcntl(terminal_fd, F_DUPFD_CLOEXEC, 0);
	client->result.started = true;
	client_answer(client, (struct server_message){ FROM_SERVER_STARTED, .started = started });
}

static void on_exited(struct server *server, struct client *client,
		      const struct exited_message *exited)
{
	const struct exec_usage usage = exited->usage;
	struct result *result = &client->result;
	result->cpu_ms = max_u64(result->cpu_ms, usage.cpu_ms);
	result->peak_memory_bytes = max_u64(result->peak_memory_bytes, usage.peak_memory_bytes);
	if (usage.leaves_processes && client->number > server->last_service)
		server->last_service = client->number;
	if (client->wait_status < 0)
		client->wait_status = exited->wait_status;
	if (client->state == CLIENT_RUNNING && result->message)
		execs_kill(server, client);
	else if (!supervisor_is_ending(&server->supervisor))
		finish(server, client);
	if (client->state == CLIENT_RUNNING)
		client_watch(server, &client->reaper, -1);
}

void execs_receive_from_reaper(struct server *server, struct client *client)
{
	struct init_message message;
	if (init_receive(client->reaper.fd, EXEC_RUNNING, &message) < 0) {
		client_watch(server, &client->reaper, -1);
		if (client->state == CLIENT_RUNNING && !supervisor_is_ending(&server->supervisor))
			execs_kill(server, client);
		else if (client->state == CLIENT_KILLING)
			supervisor_stop(&server->supervisor, 1);
		return;
	}
	if (message.kind == FROM_INIT_STARTED) {
		on_started(server, client, message.started.terminal_fd);
	} else if (message.kind == FROM_INIT_STOPPED && client->is_detached) {
		if (message.signal.number == SIGTSTP && !server->supervisor.lasting.is_held)
			init_send_signal(client->reaper.fd, TO_INIT_SIGNAL, SIGCONT);
	} else if (message.kind == FROM_INIT_STOPPED) {
		server_send(client->caller.fd, (struct server_message){ FROM_SERVER_STOPPED,
									.signal = message.signal });
	} else if (message.kind == FROM_INIT_EXEC_FAILED) {
		client->exec_error = message.exec_failed.error;
	} else if (message.kind == FROM_INIT_EXITED) {
		on_exited(server, client, &message.exited);
	} else if (message.kind == FROM_INIT_FAILED) {
		client->result.started &= message.failed.may_have_run;

		/* That is only a guest's word. */
		if (server->supervisor.spec.has_guest && client->number > server->last_service)
			server->last_service = client->number;
		result_fail(&client->result, &message.failed.error);
		finish(server, client);
	}
	init_close_fds(&message);
}

static void on_due(struct server *server, struct client *client)
{
	if (client->result.message) {
		execs_kill(server, client);
		return;
	}
	result_end(&client->result, OUTCOME_TIMEOUT,
		   "out of time: the command reached its limit, --timeout %s",
		   units_format(UNIT_MILLISECONDS, client->timeout_ms).text);
	init_send_signal(client->reaper.fd, TO_INIT_SIGNAL, SIGTERM);
	client->due_ms = clock_now_ms() + SUPERVISOR_GRACE_MS;
}

uint64_t execs_check_deadlines(struct server *server)
{
	struct supervisor *supervisor = &server->supervisor;
	uint64_t wait_ms = UINT64_MAX;
	if (supervisor->lasting.is_held)
		return wait_ms;
	struct client *client;
	LIST_FOREACH(client, &server->clients, link)
	{
		if (client->state == CLIENT_RUNNING && supervisor->lasting.must_shed) {
			monitor_note_out_of_memory(&supervisor->monitor, &client->result);
			execs_kill(server, client);
		}
		if (client->due_ms > 0 && clock_now_ms() >= client->due_ms)
			on_due(server, client);
		if (client->due_ms > 0)
			wait_ms = min_u64(wait_ms, excess(client->due_ms, clock_now_ms()));
	}
	supervisor->lasting.must_shed = false;
	return wait_ms;
}

bool execs_are_running(const struct server *server)
{
	const struct client *client;
	LIST_FOREACH(client, &server->clients, link)
	if (client->state == CLIENT_RUNNING || client->state == CLIENT_KILLING)
		return true;
	return false;
}
