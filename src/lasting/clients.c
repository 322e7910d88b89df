/* The server's side of the control socket. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/lists.h"
#include "lasting/closing_lines.h"
#include "lasting/server.h"
#include "lasting/update_live.h"

int client_watch(const struct server *server, struct socket_end *end, int fd)
{
	if (end->fd >= 0)
		epoll_ctl(server->epoll_fd, EPOLL_CTL_DEL, end->fd, NULL);
	close_fd(&end->fd);
	end->fd = fd;
	struct epoll_event event = { EPOLLIN, { end } };
	if (fd >= 0 && epoll_ctl(server->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
		return -errno;
	return 0;
}

void client_free(struct client *client)
{
	LIST_REMOVE(client, link);
	close_fd(&client->caller.fd);
	close_fd(&client->reaper.fd);
	close_fd(&client->output.fd);
	close_fd(&client->terminal_fd);
	backlog_free(&client->backlog);
	result_free(&client->result);
	free(client);
}

void client_answer(const struct client *client, struct server_message message)
{
	if (server_send(client->caller.fd, message) < 0)
		shutdown(client->caller.fd, SHUT_RDWR);
}

void client_tell(const struct client *client, enum server_message_kind kind, const char *text,
		 bool is_minor)
{
	struct server_message message = { kind, .notice = { is_minor } };
	snprintf(message.notice.text, sizeof(message.notice.text), "%s", text);
	server_send(client->caller.fd, message);
}

void client_refuse(struct client *client, const struct error *err)
{
	client_answer(client, (struct server_message){ FROM_SERVER_FAILED, .failed = { *err } });
	client->state = CLIENT_DONE;
}

void client_send_result(struct client *client, int wait_status, const struct result *result)
{
	AUTO_CLOSE int fd = result_write(result);
	client_answer(client,
		      (struct server_message){ FROM_SERVER_RESULT, .result = { fd, wait_status } });
	client->state = CLIENT_DONE;
}

static void accept_client(struct server *server)
{
	AUTO_CLOSE int fd = accept4(server->listen_fd, NULL, NULL, SOCK_CLOEXEC);
	if (fd < 0 && errno != EAGAIN)
		clock_sleep_ms(1);
	struct client *client = fd < 0 ? NULL : calloc(1, sizeof(*client));
	if (!client)
		return;
	client->caller = client->reaper = client->output = (struct socket_end){ client, -1 };
	client->terminal_fd = -1;
	LIST_INSERT_HEAD(&server->clients, client, link);
	if (client_watch(server, &client->caller, take_fd(&fd)) < 0)
		client_free(client);
}

static int open_files(struct server *server, struct client *client, struct error *err)
{
	int status = refresh(server, &client->result, err);
	watcher_client_drop(&server->supervisor.watcher);
	if (status < 0)
		return status;
	const struct plan *plan = server->supervisor.plan;
	struct strings parts[FILES_PART_COUNT] = {
		[FILES_WRITABLE] = plan->writable,
		[FILES_HOME] = { (const char *[]){ plan->home }, 1 },
		[FILES_DIRECTORY] = { (const char *[]){ plan->workspace ?: plan->directory }, 1 },
	};
	parts[FILES_GUEST_MOUNTS] = plan->tier.disk_mounts;
	AUTO_CLOSE int fd = lists_write(parts, FILES_PART_COUNT);
	const struct handles *own = &server->supervisor.handles;
	struct files_message files = { HANDLES_NONE, fd, plan->identity };
	files.handles.root_fd = own->root_fd;
	files.handles.user_namespace_fd = own->user_namespace_fd;
	files.handles.mount_namespace_fd = own->mount_namespace_fd;
	status = fd < 0 ? fd
			: server_send(client->caller.fd,
				      (struct server_message){ FROM_SERVER_FILES, .files = files });
	client->state = CLIENT_DONE;
	return status < 0 ? fail(err, status, "open the sandbox's files") : 0;
}

void clients_stop_for(struct server *server, struct client *client, enum client_state state)
{
	client->state = state;
	LIST_FOREACH(client, &server->clients, link)
	if (client->state == CLIENT_RUNNING)
		init_send(client->reaper.fd, (struct init_message){ TO_REAPER_HANG_UP });
	supervisor_stop(&server->supervisor, SUPERVISOR_STOP_GRACE_MS);
}

static int take_request(struct server *server, struct client *client,
			const struct server_message *request, struct error *err)
{
	const char *name = server->layer->name;
	if (!control_is_user(client->caller.fd, true))
		return refuse(
			err, "the sandbox '%s' takes no requests from another sandbox or container",
			name);
	if (request->kind == TO_SERVER_STOP || request->kind == TO_SERVER_STOP_TO_REMOVE) {
		server->layer->skips_summary = request->kind == TO_SERVER_STOP_TO_REMOVE;
		clients_stop_for(server, client, CLIENT_STOPPING);
		return 0;
	}
	if (supervisor_is_ending(&server->supervisor))
		return refuse_as(err, ERROR_STOPPED, "the sandbox '%s' is stopping", name);

	AUTO_POOL struct pool pool = { 0 };
	switch (request->kind) {
	case TO_SERVER_SUSPEND:
	case TO_SERVER_CONTINUE:
		return pause_set(server, client, request->kind == TO_SERVER_SUSPEND, err);
	case TO_SERVER_EXEC:
		if (server->is_suspended)
			return refuse_as(
				err, ERROR_STOPPED,
				"the sandbox '%s' is paused. To let it go on: hutch start %s", name,
				name);
		return execs_start(server, client, request->exec, err);
	case TO_SERVER_ATTACH:
		return detached_attach(server, client, request->attach.number, err);
	case TO_SERVER_UPDATE:
	case TO_SERVER_DESCRIBE:
		client->state = CLIENT_DONE;
		return update_serve(&(struct updatable){ &server->supervisor, &server->policy,
							 &server->recipe,
							 detached_list(server, &pool) },
				    client->caller.fd, request, err);
	case TO_SERVER_OPEN_FILES:
		return open_files(server, client, err);
	case TO_SERVER_PAUSE:
		lending_pause(server, client);
		return 0;
	case TO_SERVER_YIELD:
		lending_yield(server, client);
		return 0;
	case TO_SERVER_YIELD_IF_IDLE:
		return lending_yield_if_idle(server, client, err);
	default:
		return refuse(err, "the sandbox '%s' doesn't know that request", name);
	}
}

/* A command doesn't outlive the caller that started it, unless that has detached. */
static void on_caller_gone(struct server *server, struct client *client)
{
	if (client->state == CLIENT_PAUSING || client->state == CLIENT_DRAINING)
		lending_on_caller_gone(server, client);
	if (client->state == CLIENT_RUNNING && client->was_attached) {
		detached_begin(server, client, "");
		return;
	}
	if (client->state == CLIENT_RUNNING) {
		result_end(&client->result, OUTCOME_CANCELLED, "its caller has gone");
		execs_kill(server, client);
	}
	client_watch(server, &client->caller, -1);
}

static void receive_from_caller(struct server *server, struct client *client)
{
	struct server_message message;
	struct error err = { 0 };
	bool is_new = client->state == CLIENT_NEW;
	if (server_receive(client->caller.fd, is_new ? SERVER_AWAITS_REQUEST : SERVER_HAS_REQUEST,
			   &message) < 0) {
		on_caller_gone(server, client);
		return;
	}

	if (is_new && take_request(server, client, &message, &err) < 0) {
		client_refuse(client, &err);
	} else if (message.kind == TO_SERVER_SIGNAL) {
		if (message.signal.number == SIGSTOP || message.signal.number == SIGCONT)
			client->is_suspended = message.signal.number == SIGSTOP;
		init_send_signal(client->reaper.fd, TO_INIT_SIGNAL, message.signal.number);
	} else if (message.kind == TO_SERVER_LEFTOVERS) {
		init_send(client->reaper.fd,
			  (struct init_message){ TO_REAPER_LEFTOVERS,
						 .leftovers = message.leftovers });
	} else if (message.kind == TO_SERVER_DETACH && client->is_detachable) {
		detached_begin(server, client, message.detach.modes);
	} else if (message.kind == TO_SERVER_BLAME && client->state == CLIENT_DONE) {
		closing_lines_answer(server, client, &message.blame);
	} else if (message.kind == TO_SERVER_CANCEL && client->state == CLIENT_RUNNING) {
		execs_kill(server, client);
	}
	server_close_fds(&message);
}

static void free_finished(struct server *server)
{
	for (struct client *next, *client = LIST_FIRST(&server->clients); client; client = next) {
		next = LIST_NEXT(client, link);
		if (client->caller.fd < 0 && client->state != CLIENT_KILLING &&
		    !client->is_detached) {
			client_watch(server, &client->reaper, -1);
			client_free(client);
		}
	}
}

void clients_serve(struct server *server)
{
	struct epoll_event event;
	if (epoll_wait(server->epoll_fd, &event, 1, 0) < 1)
		return;
	struct socket_end *end = event.data.ptr;
	if (!end) {
		accept_client(server);
		return;
	}
	struct client *client = end->client;
	if (end == &client->caller)
		receive_from_caller(server, client);
	else if (end == &client->output)
		detached_read(server, client);
	else
		execs_receive_from_reaper(server, client);
	free_finished(server);
}
