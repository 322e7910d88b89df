/*
 * The server's side of commands whose terminal was closed. The server reads such a command's pty,
 * so that it goes on working, and keeps its result until someone attaches.
 */
#include <unistd.h>

#include "base/fd.h"
#include "base/lists.h"
#include "lasting/server.h"
#include "supervisor/exit_status.h"

#define ENDED_MAX 16
#define LISTED_MAX 32

static bool has_ended(const struct client *client)
{
	return client->is_detached && client->state == CLIENT_DONE;
}

static bool is_attachable(const struct client *client)
{
	return client->is_detached || (client->terminal_fd >= 0 && client->state == CLIENT_RUNNING);
}

bool detached_read(const struct server *server, struct client *client)
{
	char bytes[PUMP_BYTES];
	struct pump pump = { .from = client->output.fd, .bytes = bytes };
	ssize_t size = pump_fill(&pump);
	if (size > 0)
		backlog_add(&client->backlog, bytes, pump.size);
	else if (size != -EAGAIN)
		client_watch(server, &client->output, -1);
	return size > 0;
}

/* The newcomer's connection becomes that of the command's client. */
static void hand_over(struct server *server, struct client *client, struct client *newcomer)
{
	int caller_fd = fcntl(newcomer->caller.fd, F_DUPFD_CLOEXEC, 0);
	client_watch(server, &newcomer->caller, -1);
	newcomer->state = CLIENT_DONE;
	if (caller_fd < 0 || client_watch(server, &client->caller, caller_fd) < 0) {
		client_watch(server, &client->caller, -1);
		return;
	}
	client_watch(server, &client->output, -1);
	client->is_detached = false;
	client->was_attached = true;
	findings_log_line(server, "notice", "command %d is attached again", client->number);

	AUTO_TEXT struct text text = { 0 };
	struct command_started_message started = { client->terminal_fd, .number = client->number,
						   .bytes = LIMIT_NONE };
	started.has_lost_output = !backlog_take(&client->backlog, &text);
	AUTO_CLOSE int backlog_fd = lists_write_text(&text);
	started.backlog_fd = backlog_fd < 0 ? -1 : backlog_fd;
	started.has_lost_output |= backlog_fd < 0;
	client_answer(client, (struct server_message){ FROM_SERVER_STARTED, .started = started });
	if (client->state == CLIENT_DONE) {
		findings_move(server, &client->result);
		client_send_result(client, client->wait_status, &client->result);
	} else if (server->supervisor.question) {
		client_tell(client, FROM_SERVER_QUESTION, server->supervisor.question, false);
	}
}

/* The first who waits for the command gets it, if it is free. */
static void answer_newcomers(struct server *server, struct client *client)
{
	struct client *other;
	LIST_FOREACH(other, &server->clients, link)
	{
		if (other->state != CLIENT_ATTACHING || other->number != client->number)
			continue;
		struct error err;
		refuse_as(&err, ERROR_NOT_FOUND,
			  "command %d has ended, or has gone to another terminal", client->number);
		if (client->is_detached)
			hand_over(server, client, other);
		else
			client_refuse(other, &err);
	}
}

/* The list has the last to end first. */
static void forget_oldest(const struct server *server)
{
	size_t count = 0;
	struct client *client;
	LIST_FOREACH(client, &server->clients, link)
	if (has_ended(client) && ++count > ENDED_MAX)
		client->is_detached = false;
}

void detached_on_end(struct server *server, struct client *client)
{
	if (client->is_detached) {
		for (int i = 0; i < TERMINAL_LAST_READS && detached_read(server, client); i++)
			continue;

		/* The reaper then takes what a service writes. */
		client_watch(server, &client->output, -1);
		client_watch(server, &client->reaper, -1);
		close_fd(&client->terminal_fd);
		LIST_REMOVE(client, link);
		LIST_INSERT_HEAD(&server->clients, client, link);
	}
	answer_newcomers(server, client);
	forget_oldest(server);
}

void detached_begin(struct server *server, struct client *client, const char *modes)
{
	client->is_detached = true;
	client_watch(server, &client->caller, -1);
	backlog_add(&client->backlog, modes, strlen(modes));
	client_watch(server, &client->output, fcntl(client->terminal_fd, F_DUPFD_CLOEXEC, 0));
	findings_log_line(server, "notice", "command %d is detached", client->number);
	if (client->is_suspended && !server->supervisor.lasting.is_held)
		init_send_signal(client->reaper.fd, TO_INIT_SIGNAL, SIGCONT);
	client->is_suspended = false;
	if (client->state == CLIENT_DONE)
		detached_on_end(server, client);
	else
		answer_newcomers(server, client);
}

static const char *describe(struct pool *pool, const struct client *client)
{
	const char *state = client->is_detached ? "detached" : "on another terminal";
	if (has_ended(client))
		state = client->result.message
				?: pool_printf(pool, "ended with status %d",
					       ending_exit_code(client->wait_status));
	return pool_printf(pool, "%s (%s)", client->label, state);
}

struct strings detached_list(const struct server *server, struct pool *pool)
{
	struct strings pairs = { 0 };
	const struct client *client;
	LIST_FOREACH(client, &server->clients, link)
	if (client->is_detached)
		files_add(pool, &pairs, pool_printf(pool, "%d", client->number),
			  describe(pool, client));
	return pairs;
}

static int refuse_with_list(const struct server *server, const struct client *newcomer,
			    size_t detached_count, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *name = server->layer->name;
	size_t count = 0;
	const struct client *client;
	LIST_FOREACH(client, &server->clients, link)
	if (is_attachable(client) && count++ < LISTED_MAX)
		client_tell(newcomer, FROM_SERVER_NOTICE,
			    pool_printf(&pool, "%d: %s", client->number, describe(&pool, client)),
			    false);
	if (count == 0)
		return refuse_as(
			err, ERROR_NOT_FOUND,
			"no command in '%s' has a terminal to return to. For a shell: hutch exec %s -- bash",
			name, name);
	if (newcomer->number > 0)
		refuse_as(err, ERROR_NOT_FOUND, "'%s' has no command %d to return to", name,
			  newcomer->number);
	else if (detached_count == 0)
		refuse_as(err, ERROR_NOT_FOUND, "no command in '%s' is detached", name);
	else
		refuse_as(err, ERROR_USAGE, "%zu commands in '%s' are detached", detached_count,
			  name);
	return error_advise(err, "To take one of those above: hutch attach %s NUMBER", name);
}

int detached_attach(struct server *server, struct client *newcomer, int number, struct error *err)
{
	struct client *client, *chosen = NULL;
	size_t count = 0;
	newcomer->number = number;
	LIST_FOREACH(client, &server->clients, link)
	{
		if (number > 0 ? is_attachable(client) && client->number == number
			       : client->is_detached) {
			chosen = client;
			count++;
		}
	}
	if (count != 1)
		return refuse_with_list(server, newcomer, count, err);
	if (chosen->is_suspended)
		return refuse_as(
			err, ERROR_BUSY,
			"command %d is suspended on another terminal. Run fg there, or close it",
			number);
	newcomer->state = CLIENT_ATTACHING;
	if (chosen->is_detached)
		hand_over(server, chosen, newcomer);
	else
		server_send(chosen->caller.fd, (struct server_message){ FROM_SERVER_WANTED });
	return 0;
}
