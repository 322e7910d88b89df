#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "init/command.h"
#include "tiers/guest/agent/agent.h"

#define TICK_MS 100
#define URGENT_NICENESS (-20)

/* Less than the server allows, so that the disk can still be put in order. */
#define STOP_GRACE_MS 4000

enum wait_slot {
	WAIT_CHILDREN,
	WAIT_INIT,
	WAIT_DAEMON,
	WAIT_PORTS,
	WAIT_MAX = WAIT_PORTS + 2 * NETWORK_PORTS_MAX + 2 * EXECS_MAX,
};

static int take_config(struct guest *guest, const struct frame *seed, struct error *err)
{
	const struct guest_kernel *kernel = guest->kernel;
	if (!guest_config_unpack(&guest->pool, &guest->lists, &guest->config))
		return refuse(err, "the agent is of another version than hutch");
	if ((kernel->configure && kernel->configure(guest, seed, err) < 0) ||
	    ports_listen(&guest->ports, &guest->config.lists[GUEST_HOST_PORTS], err) < 0 ||
	    inner_start(guest, err) < 0)
		return err->code;

	int resumes_daemon = kernel->open_daemon ? kernel->open_daemon(guest, err) : 0;
	if (resumes_daemon < 0)
		return resumes_daemon;
	link_send(&guest->link, (struct frame){ FRAME_UP, 0, (uint32_t)resumes_daemon });
	if (resumes_daemon)
		kernel->start_daemon(guest);
	return 0;
}

static int hear(void *context, const struct frame *frame, struct error *err)
{
	struct guest *guest = context;
	int status = 0;
	if (frame->kind == FRAME_LISTS) {
		text_add(&guest->lists, frame->bytes, frame->size);
	} else if (frame->kind == FRAME_CONFIG) {
		status = take_config(guest, frame, err);
	} else if (frame->kind == FRAME_CONNECT) {
		ports_connect(&guest->link, frame->id, (uint16_t)frame->value);
	} else if (frame->kind == FRAME_SIGNAL_ALL) {
		init_send_signal(guest->init_fd, TO_INIT_SIGNAL_ALL, (int)frame->value);
		if (frame->value == SIGTERM)
			guest->kill_at_ms = clock_now_ms() + STOP_GRACE_MS;
	} else if (frame->kind == FRAME_PING) {
		if (guest->init > 0)
			inner_tell_counters(guest);
		if (guest->kernel->on_ping)
			guest->kernel->on_ping(guest, frame);
	} else {
		tasks_obey(guest, frame);
	}
	if (frame->kind == FRAME_CONFIG || frame->kind == FRAME_START)
		text_free(&guest->lists);
	return status;
}

static int hear_init(struct guest *guest, struct error *err)
{
	struct init_message message;
	if (init_receive(guest->init_fd, SANDBOX_RUNNING, &message) == 0)
		return message.kind == FROM_INIT_FAILED ? (*err = message.failed.error).code : 0;
	close_fd(&guest->init_fd);
	inner_tell_counters(guest);
	if (guest->kill_at_ms == 0)
		return refuse(err, "it was shut down from inside, or its init was killed");
	if (guest->disk_fd >= 0)
		syncfs(guest->disk_fd);
	link_send(&guest->link, (struct frame){ FRAME_DOWN });
	return 0;
}

static void reap(struct guest *guest, int children_fd)
{
	char news[KIB];
	struct task *task;
	if (read(children_fd, news, sizeof(news)) <= 0)
		return;
	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
		LIST_FOREACH(task, &guest->tasks, link)
	task->sync_pid = task->sync_pid == pid ? 0 : task->sync_pid;
}

static int turn(struct guest *guest, int children_fd, struct error *err)
{
	struct pollfd waits[WAIT_MAX];
	struct task *task, *listening[WAIT_MAX];
	waits[WAIT_CHILDREN] = (struct pollfd){ children_fd, POLLIN };
	waits[WAIT_INIT] = (struct pollfd){ guest->init_fd, POLLIN };
	waits[WAIT_DAEMON] =
		(struct pollfd){ guest->has_daemon || guest->kill_at_ms ? -1 : guest->daemon_fd,
				 POLLIN };
	size_t count = WAIT_PORTS, first_task = WAIT_PORTS + guest->ports.count;
	for (size_t i = 0; i < guest->ports.count; i++)
		waits[count++] = (struct pollfd){ guest->ports.items[i].fd, POLLIN };
	bool is_timed = guest->kill_at_ms > 0;
	LIST_FOREACH(task, &guest->tasks, link)
	if (count < WAIT_MAX) {
		is_timed |= task->terminal_fd >= 0;
		listening[count] = task;
		waits[count++] = (struct pollfd){ task->channel_fd, POLLIN };
	}

	if (link_turn(&guest->link, waits, count, is_timed ? TICK_MS : -1, err) < 0)
		return err->code;
	for (size_t i = WAIT_PORTS; i < count; i++)
		if (waits[i].revents && i < first_task)
			ports_accept(&guest->ports, i - WAIT_PORTS, &guest->link,
				     LINK_STREAM_FROM_GUEST);
		else if (waits[i].revents && listening[i]->channel_fd == waits[i].fd)
			task_listen(guest, listening[i]);
	if (waits[WAIT_CHILDREN].revents)
		reap(guest, children_fd);
	if (waits[WAIT_DAEMON].revents)
		guest->kernel->start_daemon(guest);
	if (guest->kill_at_ms > 0 && clock_now_ms() >= guest->kill_at_ms)
		init_send_signal(guest->init_fd, TO_INIT_SIGNAL_ALL, SIGKILL);
	tasks_settle(guest);
	return waits[WAIT_INIT].revents ? hear_init(guest, err) : 0;
}

static int serve(struct guest *guest, struct error *err)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setpriority(PRIO_PROCESS, 0, URGENT_NICENESS);
	fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
	fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK);
	AUTO_CLOSE int children_fd = command_watch_children(err);
	if (children_fd < 0 || (guest->kernel->boot && guest->kernel->boot(guest, err) < 0))
		return err->code;
	while (turn(guest, children_fd, err) == 0)
		continue;
	return err->code;
}

int agent_main(const struct guest_kernel *kernel)
{
	if (getpid() != 1) {
		fputs("only hutch can start this program\n", stderr);
		return EXIT_FAILURE;
	}
	struct guest guest = { .kernel = kernel,
			       .init_fd = -1,
			       .proc_fd = -1,
			       .cgroup_fd = -1,
			       .disk_fd = -1,
			       .daemon_fd = -1 };
	guest.link = (struct link){ STDIN_FILENO, STDOUT_FILENO,    hear,
				    &guest,       .is_guest = true, .takes_key = kernel->take_key };
	struct error err;
	serve(&guest, &err);

	/* The link may be what has failed. */
	fprintf(stderr, "%s\n", err.text);
	link_send(&guest.link, (struct frame){ FRAME_BROKEN, 0, 0, err.text, strlen(err.text) });
	guest.link.in_fd = -1;
	for (uint64_t end_ms = clock_now_ms() + STOP_GRACE_MS; clock_now_ms() < end_ms;)
		if (link_turn(&guest.link, NULL, 0, TICK_MS, &err) < 0)
			break;
	return EXIT_FAILURE;
}
