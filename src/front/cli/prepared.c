/*
 * The server of a prepared sandbox. It keeps a sketch, and forks supervisors that each build a
 * spare from it and run one job. It never sees a job or a plan, so what they inherit is always the
 * same.
 */
#include "front/cli/prepared.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/fd.h"
#include "base/helper.h"
#include "base/signals.h"
#include "front/lib/queue.h"
#include "plan/sketch.h"
#include "policy/definition/load.h"

/* While other spares are left, a short job may end before its successor takes a core from it. */
#define REFILL_DELAY_MS 20
#define RETRY_MS 100
#define STUCK_MS 5000

/* A spare that misses costs more than none. If most do, none is built for so many jobs. */
#define MISS_WEIGHT 3
#define MISS_SCORE_MAX 8
#define REST_JOBS 100

/* A template costs as much as a spare, so it is made only for a sketch that has lasted. */
#define SPARES_BEFORE_TEMPLATE 3

struct child {
	pid_t pid;
	bool is_waiting;
};

struct server {
	struct prepared_order order;
	struct shared_writer sketch;
	bool needs_sketch;
	size_t miss_score, rest_jobs;
	size_t spare_count; /* since the sketch or the host's mounts last changed */
	struct child *children;
	size_t child_count, waiting_count, wanted_count;
	uint64_t refill_at_ms, retry_at_ms;
	sigset_t child_signal;
	int notes_fd, ended_fd;
};

static int draw(void *context, struct error *err)
{
	struct server *server = context;
	struct policy policy = { 0 };
	int status =
		definition_load(&policy, server->order.words, &(struct front_switches){ 0 }, err)
			?: sketch_draw(&server->sketch, &policy, err);
	policy_free(&policy);
	return status;
}

static void drop_template(struct server *server)
{
	spare_template_free(server->order.template);
	server->order.template = NULL;
	server->spare_count = 0;
}

/* In new memory, since spares still refer to the old. Whatever is wrong, a job will say so itself.
 */
static void renew_sketch(struct server *server)
{
	struct error err;
	drop_template(server);
	shared_unmap(&server->sketch);
	server->order.generation++;
	server->needs_sketch = false;
	if (shared_map(&server->sketch, &err) == 0 &&
	    helper_run((struct helper){ draw, server }, &err) == 0)
		return;
	server->needs_sketch = true;
	server->rest_jobs = REST_JOBS;
}

static void attend_template(struct server *server)
{
	struct prepared_order *order = &server->order;
	if (order->sketch && server->spare_count++ == SPARES_BEFORE_TEMPLATE)
		order->template = spare_template_new(order->words, order->sketch);
	if (order->template && !spare_template_lend(order->template))
		drop_template(server);
}

static bool add_child(struct server *server)
{
	struct child *children =
		reallocarray(server->children, server->child_count + 1, sizeof(*children));
	if (!children)
		return false;
	server->children = children;
	if (server->needs_sketch && server->rest_jobs == 0)
		renew_sketch(server);
	server->order.sketch = server->needs_sketch ? NULL : server->sketch.shared;
	attend_template(server);

	pid_t pid = fork();
	if (pid == 0) {
		close_fd(&server->notes_fd);
		close_fd(&server->ended_fd);
		sigprocmask(SIG_UNBLOCK, &server->child_signal, NULL);

		/* An init could otherwise write to it. */
		if (shared_withhold(&server->sketch) < 0)
			_exit(EXIT_HUTCH_FAILED);
		prepared_job_serve(&server->order);
	}
	if (pid < 0)
		return false;
	children[server->child_count++] = (struct child){ pid, true };
	server->waiting_count++;
	return true;
}

static struct child *find_child(const struct server *server, pid_t pid)
{
	for (size_t i = 0; i < server->child_count; i++)
		if (server->children[i].pid == pid)
			return &server->children[i];
	return NULL;
}

static void on_taken(struct server *server, struct child *child)
{
	if (!child)
		return;
	if (server->waiting_count-- == server->wanted_count)
		server->refill_at_ms = clock_now_ms() + REFILL_DELAY_MS;
	child->is_waiting = false;
	server->miss_score -= server->miss_score > 0;
	server->rest_jobs -= server->rest_jobs > 0;
}

/* All spares of that sketch will miss too, but only the first is heard. Each job takes a point off.
 */
static void on_missed(struct server *server)
{
	server->needs_sketch = true;
	server->miss_score += MISS_WEIGHT * server->wanted_count;
	if (server->miss_score <= MISS_SCORE_MAX * server->wanted_count)
		return;
	server->miss_score = 0;
	server->rest_jobs = REST_JOBS;
}

static void read_notes(struct server *server)
{
	for (struct prepared_note note; read(server->notes_fd, &note, sizeof(note)) > 0;) {
		if (note.kind == NOTE_TAKEN)
			on_taken(server, find_child(server, note.pid));
		else if (note.generation == server->order.generation && !server->needs_sketch)
			on_missed(server);
	}
}

static void reap(struct server *server)
{
	struct signalfd_siginfo info;
	if (read(server->ended_fd, &info, sizeof(info)) < 0)
		return;
	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;) {
		read_notes(server);
		struct child *child = find_child(server, pid);
		if (!child)
			continue;

		/* Something has killed it, and may kill the next. */
		if (child->is_waiting) {
			server->waiting_count--;
			server->retry_at_ms = clock_now_ms() + RETRY_MS;
		}
		*child = server->children[--server->child_count];
		server->refill_at_ms = 0;
	}
}

/* Returns how long to wait, or -1 for ever. It forks once, so that news is heard in between. */
static int refill(struct server *server)
{
	if (server->waiting_count >= server->wanted_count)
		return -1;
	uint64_t now_ms = clock_now_ms(),
		 due_ms = max_u64(server->retry_at_ms,
				  server->waiting_count > 0 ? server->refill_at_ms : 0);
	if (due_ms > now_ms)
		return (int)(due_ms - now_ms);
	if (!add_child(server))
		server->retry_at_ms = now_ms + RETRY_MS;
	return 0;
}

static bool take_turn(struct server *server)
{
	int wait_ms = refill(server);
	struct pollfd waits[] = { { QUEUE_FD, POLLRDHUP },
				  { server->notes_fd, POLLIN },
				  { server->ended_fd, POLLIN } };
	if (poll(waits, COUNT_OF(waits), wait_ms) < 0 && errno != EINTR)
		return false;
	if (waits[1].revents)
		read_notes(server);
	if (waits[2].revents)
		reap(server);
	return !waits[0].revents;
}

/* The signals of a supervisor stay blocked, here and in each child. Only the queue's end ends us.
 */
static bool open_server(struct server *server)
{
	sigset_t *child = &server->child_signal;
	close_fd(&(int){ signals_take(NULL) });
	sigemptyset(child);
	sigaddset(child, SIGCHLD);
	sigprocmask(SIG_BLOCK, child, NULL);
	int ends[2];
	if ((server->ended_fd = signalfd(-1, child, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
	    pipe2(ends, O_CLOEXEC) < 0)
		return false;
	server->notes_fd = ends[0];
	server->order.notes_fd = ends[1];
	return fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0;
}

/* One may be stuck on a full pipe that its caller will read only once we have gone. */
static void cancel_children(struct server *server)
{
	for (size_t i = 0; i < server->child_count; i++)
		kill(server->children[i].pid, SIGNAL_CANCEL);
	struct pollfd ended = { server->ended_fd, POLLIN };
	while (server->child_count > 0 && poll(&ended, 1, STUCK_MS) != 0)
		reap(server);
}

/* Each gets the result of a cancelled run. */
static void cancel_queued(struct server *server)
{
	server->needs_sketch = true;
	server->rest_jobs = REST_JOBS;
	server->order.is_cancelled = true;
	for (int bytes; ioctl(QUEUE_FD, FIONREAD, &bytes) == 0 && bytes > 0 && add_child(server);)
		waitpid(server->children[server->child_count - 1].pid, NULL, 0);
}

int prepared_serve(const char *const *words)
{
	struct stat queue;
	if (!words[0] || fstat(QUEUE_FD, &queue) < 0 || !S_ISSOCK(queue.st_mode)) {
		struct error err;
		refuse_as(&err, ERROR_USAGE, "%s is for libhutch alone", QUEUE_FLAG);
		return console_refuse(&err);
	}
	struct server server = {
		.order.words = words + 1,
		.needs_sketch = true,
		.wanted_count = min_u64(strtoull(words[0], NULL, 10), QUEUE_SPARES_MAX),
	};
	bool is_open = open_server(&server);
	while (is_open && take_turn(&server))
		continue;

	shutdown(QUEUE_FD, SHUT_RDWR);
	close_fd(&server.notes_fd);
	cancel_children(&server);
	cancel_queued(&server);
	drop_template(&server);
	free(server.children);
	return is_open ? 0 : EXIT_HUTCH_FAILED;
}
