/*
 * The server's side of a snapshot, a fork or a restore. It lends the sandbox's lock, with its
 * processes paused or with the sandbox stopped. All other callers wait meanwhile.
 */
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/fd.h"
#include "lasting/server.h"
#include "lasting/temp_files.h"

/* A signal takes a moment to stop a process that is in a system call. */
#define SETTLE_MS 50

/* Commands that are under way have this long to end before a restore cuts them off. */
#define DRAIN_MS 2000

void lending_admit_callers(const struct server *server, bool admits)
{
	epoll_ctl(server->epoll_fd, EPOLL_CTL_MOD, server->listen_fd,
		  &(struct epoll_event){ admits ? EPOLLIN : 0 });
	struct client *client;
	LIST_FOREACH(client, &server->clients, link)
	if (client->state == CLIENT_NEW)
		epoll_ctl(server->epoll_fd, admits ? EPOLL_CTL_ADD : EPOLL_CTL_DEL,
			  client->caller.fd, &(struct epoll_event){ EPOLLIN, { &client->caller } });
}

/* The copier shares the lock, in case we are killed. */
void lending_pause(struct server *server, struct client *client)
{
	client->state = CLIENT_PAUSING;
	lending_admit_callers(server, false);
	pause_hold(server);
	if (!server_is_quiet(server)) {
		clock_sleep_ms(SETTLE_MS);
		findings_collect(server, false, WATCHER_RECORD, NULL);
	}
	client_answer(client,
		      (struct server_message){ FROM_SERVER_LOCK, .lock = { server->layer->fd } });
}

void lending_yield(struct server *server, struct client *client)
{
	client->state = CLIENT_DRAINING;
	server->held_at_ms = clock_now_ms();
	lending_admit_callers(server, false);
}

/* A start renews these limits, and files that are carried over would not count as its memory. */
static bool has_budget(const struct policy *policy)
{
	return policy_limits(policy, LIMIT_DISK) || policy_limits(policy, LIMIT_TIMEOUT) ||
	       policy_limits(policy, LIMIT_CPU_TIME) || policy_limits(policy, LIMIT_MEMORY);
}

static bool has_news(const struct server *server)
{
	const struct client *client;
	LIST_FOREACH(client, &server->clients, link)
	if (client->is_detached)
		return true;
	return server->findings.notes.count > 0 || server->findings.denial_count > 0;
}

int lending_yield_if_idle(struct server *server, struct client *client, struct error *err)
{
	const struct supervisor *supervisor = &server->supervisor;
	if (supervisor->spec.has_guest || server->is_suspended || !server_is_quiet(server) ||
	    has_news(server) || has_budget(&server->policy) ||
	    (server->temp_fd = temp_files_keep(supervisor)) < 0)
		return refuse_as(err, ERROR_BUSY, "the sandbox '%s' is not idle",
				 server->layer->name);
	lending_yield(server, client);
	return 0;
}

uint64_t lending_check(struct server *server)
{
	struct client *client;
	LIST_FOREACH(client, &server->clients, link)
	{
		if (client->state != CLIENT_DRAINING || supervisor_is_ending(&server->supervisor))
			continue;
		uint64_t wait_ms = excess(server->held_at_ms + DRAIN_MS, clock_now_ms());
		if (wait_ms > 0 && execs_are_running(server))
			return wait_ms;

		/* From here on the sandbox starts again, even if this caller is killed. */
		epoll_ctl(server->epoll_fd, EPOLL_CTL_DEL, client->caller.fd, NULL);
		server->layer->skips_summary = true;
		clients_stop_for(server, client, CLIENT_YIELDING);
		return 0;
	}
	return UINT64_MAX;
}

void lending_on_caller_gone(struct server *server, struct client *client)
{
	if (client->state == CLIENT_PAUSING) {
		pause_release(server);
		server_send(client->caller.fd, (struct server_message){ FROM_SERVER_DONE });
	}
	client->state = CLIENT_DONE;
	close_fd(&server->temp_fd);
	lending_admit_callers(server, true);
}
