/* Holds a sandbox's processes: for a moment while it is copied, or from `hutch pause` until that is
 * undone. */
#include "base/clock.h"
#include "lasting/server.h"

/* A process can set a timer that sends it SIGCONT. Init stops it again and again, which costs too
 * much for a long pause. So signal 0 ends that, and a sandbox that then goes on is stopped. */
#define SUSPENDED_CHECK_MS 2000
#define SUSPENDED_CPU_MS_MAX 200

void pause_hold(struct server *server)
{
	if (!server->supervisor.lasting.is_held)
		server->held_at_ms = clock_now_ms();
	supervisor_hold(&server->supervisor, true);
}

/* The pause doesn't count toward a command's time, nor end its Ctrl-Z. */
void pause_release(struct server *server)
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

int pause_set(struct server *server, struct client *client, bool suspends, struct error *err)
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
		pause_hold(server);
	else
		pause_release(server);
	client_answer(client, (struct server_message){ FROM_SERVER_DONE });
	client->state = CLIENT_DONE;
	return 0;
}

uint64_t pause_check(struct server *server)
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
