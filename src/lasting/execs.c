/* The server's side of each command: its config, its time limit, and its result. */
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/lists.h"
#include "lasting/server.h"
#include "supervisor/exit_status.h"

/* Init answers on a new channel, which takes the place of the client's last. */
static int tell_init(struct server *server, struct client *client, struct message *message,
		     size_t slot)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	int status = client_watch(server, &client->reaper, ends[0]);
	message->value = client->number;
	message->fds[slot] = ends[1];
	status = status
			 ?: channel_send_within(server->supervisor.init.channel_fd, message,
						SUPERVISOR_STOP_GRACE_MS * 2);
	close_fd(&message->fds[slot]);
	return status;
}

/* Puts the config for the reaper in the place of the caller's wishes. */
static int write_command(struct server *server, struct client *client, struct message *request,
			 struct error *err)
{
	struct result *result = &client->result;
	AUTO_POOL struct pool pool = { 0 };
	struct strings parts[EXEC_PART_COUNT] = { 0 };
	int status = lists_read(&pool, request->fds[EXEC_LISTS], parts, EXEC_PART_COUNT);
	if (status < 0 || parts[EXEC_ARGUMENTS].count == 0)
		return fail(err, status ?: -EPROTO, "read the command");
	client->timeout_ms = strtoull(strings_first(&parts[EXEC_TIMEOUT]) ?: "0", NULL, 10);

	struct plan plan;
	status = plan_derive(&plan, &server->supervisor.plan, &parts[EXEC_ARGUMENTS],
			     &parts[EXEC_VARIABLES], &parts[EXEC_AMBIENT],
			     strings_first(&parts[EXEC_DIRECTORY]), err);
	if (status == 0) {
		client->program = pool_string(&result->pool, plan.command.items[0]);
		client->directory = pool_string(&result->pool, plan.directory);
		for (size_t i = 0; i < plan.notices.count; i++)
			result_note(result, "%s", plan.notices.items[i]);
		client->label = watching_label(&result->pool, &plan.command);
		findings_log_line(server, "exec", "%d: %s", client->number, client->label);
		struct strings config[] = { plan.command, plan.env, { &client->directory, 1 } };
		close_fd(&request->fds[EXEC_LISTS]);
		if ((request->fds[EXEC_LISTS] = lists_write(config, COUNT_OF(config))) < 0)
			status = fail(err, request->fds[EXEC_LISTS], "pass the command on");
	}
	pool_free(&plan.pool);
	return status;
}

int execs_start(struct server *server, struct client *client, struct message *request,
		struct error *err)
{
	struct supervisor *supervisor = &server->supervisor;
	client->number = supervisor->exec_number + 1;
	if (refresh(server, &client->result, err) < 0 ||
	    write_command(server, client, request, err) < 0 ||
	    watching_begin_command(supervisor, err) < 0) {
		watching_drop(&supervisor->watching);
		return err->code;
	}
	client->sudo_count = supervisor->sudo_count;
	client->memory_kills = limits_memory_kills(&supervisor->limits);
	client->refused_tasks = limits_refused_tasks(&supervisor->limits);
	int status = tell_init(server, client, request, EXEC_CHANNEL);
	if (status < 0) {
		watching_drop(&supervisor->watching);
		return fail(err, status, "pass the command on");
	}
	watching_start(supervisor);
	supervisor->exec_number = client->number;
	client->state = CLIENT_RUNNING;
	client->wait_status = -1;
	client->start_ms = clock_now_ms();
	client->due_ms = client->timeout_ms > 0 ? client->start_ms + client->timeout_ms : 0;
	return 0;
}

/* If init can't be told, only the end of the whole sandbox will end the command. */
void execs_sweep(struct server *server, struct client *client)
{
	struct message order = message_new(MESSAGE_END_EXEC, 0);
	client->state = CLIENT_SWEEPING;
	client->due_ms = 0;
	if (tell_init(server, client, &order, 0) < 0)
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
		findings_hand_over(server, result);
	client_tell_result(client, client->wait_status, result);
	client->due_ms = 0;
}

static void advise_update(const struct server *server, struct result *result)
{
	const char *advice =
		pool_printf(&result->pool, "To allow it: hutch update %s --", server->layer->name);
	for (struct denial *one = result->denials; one < result->denials + result->denial_count;
	     one++) {
		AUTO_TEXT struct text text = { 0 };
		text_put_replacing(&text, one->message, "To allow it: --", advice, 1);
		one->message = pool_text(&result->pool, &text);
	}
}

static void finish(struct server *server, struct client *client)
{
	struct supervisor *supervisor = &server->supervisor;
	struct result *result = &client->result;
	if (supervisor_check_disk(supervisor))
		return;
	if (client->exec_error && !result->message)
		ending_explain(&supervisor->plan, client->program, client->directory,
			       client->exec_error, result);
	blame_limits(server, client);

	/* Init would say so too, but the next command may come first. Only a frozen guest is known
	 * to be still. */
	client->state = CLIENT_DONE;
	bool is_last =
		!execs_are_running(server) && server->last_service <= supervisor->idle_number;
	findings_collect(server, supervisor->sudo_count != client->sudo_count,
			 is_last && !supervisor->spec.has_guest ? WATCHER_FINISH : WATCHER_RECORD,
			 client->label);
	cow_after_command(&supervisor->cow, &supervisor->plan);
	brokers_report(&supervisor->brokers, &supervisor->plan, result);
	advise_update(server, result);
	supervisor_describe(supervisor, result);
	report(server, client);

	if (is_last)
		supervisor->idle_number = supervisor->exec_number;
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

static void on_ready(const struct server *server, struct client *client, struct message *message)
{
	struct output_limits limits = { server->supervisor.limits.values[LIMIT_IO_RATE],
					server->policy.limits[LIMIT_DISK] };
	client->result.started = true;
	memcpy(message->error.text, &limits, sizeof(limits));
	client_answer(client, message);
}

static void on_exited(struct server *server, struct client *client, const struct message *message)
{
	struct exec_usage usage;
	memcpy(&usage, message->error.text, sizeof(usage));
	struct result *result = &client->result;
	result->cpu_ms = max_u64(result->cpu_ms, usage.cpu_ms);
	result->peak_memory_bytes = max_u64(result->peak_memory_bytes, usage.peak_memory_bytes);
	if (usage.leaves_processes && client->number > server->last_service)
		server->last_service = client->number;
	if (client->wait_status < 0)
		client->wait_status = message->value;
	if (client->state == CLIENT_RUNNING && result->message)
		execs_sweep(server, client);
	else if (!supervisor_is_ending(&server->supervisor))
		finish(server, client);
	if (client->state == CLIENT_RUNNING)
		client_watch(server, &client->reaper, -1);
}

void execs_hear_reaper(struct server *server, struct client *client)
{
	struct message message;
	if (channel_receive(client->reaper.fd, &message) < 0) {
		client_watch(server, &client->reaper, -1);
		if (client->state == CLIENT_RUNNING && !supervisor_is_ending(&server->supervisor))
			execs_sweep(server, client);
		else if (client->state == CLIENT_SWEEPING)
			supervisor_stop(&server->supervisor, 1);
		return;
	}
	if (message.kind == MESSAGE_READY) {
		on_ready(server, client, &message);
	} else if (message.kind == MESSAGE_STOPPED) {
		channel_send(client->caller.fd, &message);
	} else if (message.kind == MESSAGE_EXEC_FAILED) {
		client->exec_error = message.value;
	} else if (message.kind == MESSAGE_EXITED) {
		on_exited(server, client, &message);
	} else if (message.kind == MESSAGE_FAILED) {
		client->result.started &= message.value != 0;

		/* That is only a guest's word. */
		if (server->supervisor.spec.has_guest && client->number > server->last_service)
			server->last_service = client->number;
		result_end(&client->result, OUTCOME_ERROR, "%s", message.error.text);
		finish(server, client);
	}
	message_close_fds(&message);
}

static void on_due(struct server *server, struct client *client)
{
	if (client->result.message) {
		execs_sweep(server, client);
		return;
	}
	result_end(&client->result, OUTCOME_TIMEOUT,
		   "out of time: the command reached its limit, --timeout %s",
		   units_format(UNIT_MILLISECONDS, client->timeout_ms).text);
	channel_tell(client->reaper.fd, MESSAGE_SIGNAL, SIGTERM);
	client->due_ms = clock_now_ms() + SUPERVISOR_GRACE_MS;
}

uint64_t execs_attend_clock(struct server *server)
{
	struct supervisor *supervisor = &server->supervisor;
	uint64_t wait_ms = UINT64_MAX;
	if (supervisor->is_held)
		return wait_ms;
	struct client *client;
	LIST_FOREACH(client, &server->clients, link)
	{
		if (client->state == CLIENT_RUNNING && supervisor->must_shed) {
			monitor_note_out_of_memory(&supervisor->monitor, &client->result);
			execs_sweep(server, client);
		}
		if (client->due_ms > 0 && clock_now_ms() >= client->due_ms)
			on_due(server, client);
		if (client->due_ms > 0)
			wait_ms = min_u64(wait_ms, excess(client->due_ms, clock_now_ms()));
	}
	supervisor->must_shed = false;
	return wait_ms;
}

bool execs_are_running(const struct server *server)
{
	const struct client *client;
	LIST_FOREACH(client, &server->clients, link)
	if (client->state == CLIENT_RUNNING || client->state == CLIENT_SWEEPING)
		return true;
	return false;
}
