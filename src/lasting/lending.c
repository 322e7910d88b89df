/*
 * The server's side of a snapshot, a fork or a restore. It lends the sandbox's lock, with its
 * processes paused or with the sandbox stopped. All other callers wait meanwhile. `hutch pause`
 * holds the processes in the same way, but until it is undone.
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

/* A process can set a timer that sends it SIGCONT. Init stops it again and again, which costs too
 * much for a long pause. So signal 0 ends that, and a sandbox that then goes on is stopped. */
#define SUSPENDED_CHECK_MS 2000
#define SUSPENDED_CPU_MS_MAX 200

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

static void hold(struct server *server)
{
	if (!server->supervisor.lasting.is_held)
		server->held_at_ms = clock_now_ms();
	supervisor_hold(&server->supervisor, true);
}

/* The copier shares the lock, in case we are killed. */
void lending_pause(struct server *server, struct client *client)
{
	client->state = CLIENT_PAUSING;
	lending_admit_callers(server, false);
	hold(server);
	if (!server_is_quiet(server)) {
		clock_sleep_ms(SETTLE_MS);
		findings_collect(server, false, WATCHER_RECORD, NULL);
	}
	client_answer(client,
		      (struct server_message){ FROM_SERVER_LOCK, .lock = { server->layer->fd } });
}

/* The pause doesn't count toward a command's time, nor end its Ctrl-Z. */
static void resume(struct server *server)
{
	if (server->is_suspended || !server->supervisor.lasting.is_held)
		return;
	supervisor_hold(&server->supervisor, false);
	struct client *client;
	LIST_FOREACH(client, &server->clients, link)
	{
		client->due_ms += client->due_ms > 0 ? clock_now_ms() - server->held_at_ms : 0;
		if (client->is_suspended)
			init_send_signal(client->reaper.fd, TO_INIT_SIGNAL, SIGSTOP);
	}
}

int lending_suspend(struct server *server, struct client *client, bool suspends, struct error *err)
{
	int status = control_mark_paused(server->layer, suspends);
	if (status < 0)
		return fail(err, status, "note the pause in %s", server->layer->path);
	if (!server->is_suspended) {
		server->suspended_cpu_ms = UINT64_MAX;
		server->suspended_check_ms = clock_now_ms() + SUSPENDED_CHECK_MS;
	}
	server->is_suspended = suspends;
	if (suspends)
		hold(server);
	else
		resume(server);
	client_answer(client, (struct server_message){ FROM_SERVER_DONE });
	client->state = CLIENT_DONE;
	return 0;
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

static uint64_t check_suspended(struct server *server)
{
	struct supervisor *supervisor = &server->supervisor;
	struct processes *processes = &supervisor->monitor.processes;
	if (!server->is_suspended || supervisor_is_ending(supervisor))
		return UINT64_MAX;
	if (clock_now_ms() >= server->suspended_check_ms) {
		server->suspended_check_ms = clock_now_ms() + SUSPENDED_CHECK_MS;
		if (server->suspended_cpu_ms == UINT64_MAX && !supervisor->spec.has_guest)
			init_send_signal(supervisor->init.channel_fd, TO_INIT_SIGNAL_ALL, 0);
		processes_update(processes, false);
		server->suspended_cpu_ms =
			min_u64(server->suspended_cpu_ms, processes->cpu_ms.total);
		if (processes->cpu_ms.total - server->suspended_cpu_ms > SUSPENDED_CPU_MS_MAX) {
			result_end(supervisor->result, OUTCOME_CANCELLED,
				   "a process went on running during a pause");
			supervisor_stop(supervisor, 1);
		}
	}
	return excess(server->suspended_check_ms, clock_now_ms());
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
	return check_suspended(server);
}

void lending_on_caller_gone(struct server *server, struct client *client)
{
	if (client->state == CLIENT_PAUSING) {
		resume(server);
		server_send(client->caller.fd, (struct server_message){ FROM_SERVER_DONE });
	}
	client->state = CLIENT_DONE;
	close_fd(&server->temp_fd);
	lending_admit_callers(server, true);
}
