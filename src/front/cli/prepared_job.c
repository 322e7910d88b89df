/* One supervisor of a prepared sandbox, from its fork to the end of its one job. */
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/lists.h"
#include "base/signals.h"
#include "front/cli/cli.h"
#include "front/cli/prepared.h"
#include "front/lib/queue.h"
#include "policy/definition/load.h"
#include "supervisor/spare.h"

enum job_list {
	JOB_WORDS,
	JOB_TOLD, /* the notices that have been given */
	JOB_LIST_COUNT,
};

struct job {
	struct pool pool;
	const struct prepared_order *order;
	struct strings lists[JOB_LIST_COUNT];
};

static void note(const struct prepared_order *order, int kind)
{
	const struct prepared_note note = { kind, getpid(), order->generation };
	write_all(order->notes_fd, &note, sizeof(note));
}

/* Gives the job's descriptors the places that they have in a plain run through the library. */
static bool place(struct job_message *message)
{
	for (int slot = 0; slot < PIPE_COUNT; slot++) {
		if (dup2(message->fds[slot], slot) < 0)
			return false;
		close_fd(&message->fds[slot]);
	}
	return true;
}

/* The kernel signals a socket's owner when the other end is shut or closed. */
static bool tie(void)
{
	if (fcntl(PIPE_LIFELINE, F_SETSIG, SIGNAL_CANCEL) < 0 ||
	    fcntl(PIPE_LIFELINE, F_SETOWN, getpid()) < 0 ||
	    fcntl(PIPE_LIFELINE, F_SETFL, O_ASYNC) < 0)
		return false;
	return poll(&(struct pollfd){ PIPE_LIFELINE, POLLRDHUP }, 1, 0) == 0 ||
	       kill(getpid(), SIGNAL_CANCEL) == 0;
}

/* A signal that came while we waited was not meant for the job, unless the server is ending. */
static void forget_signals(void)
{
	sigset_t blocked, pending;
	sigpending(&pending);
	if (sigisemptyset(&pending))
		return;
	signals_give_back(&(int){ signals_take(&blocked) }, &blocked);
	if (sigismember(&pending, SIGNAL_CANCEL))
		kill(getpid(), SIGNAL_CANCEL);
}

static bool take_job(struct job *job)
{
	struct job_message message;
	if (queue_receive(QUEUE_FD, &message) < 0)
		return false;
	note(job->order, NOTE_TAKEN);
	forget_signals();
	if (job->order->is_cancelled)
		kill(getpid(), SIGNAL_CANCEL);
	AUTO_CLOSE int words_fd = message.words_fd;
	return place(&message) && tie() && lists_read(&job->pool, words_fd, job->lists, 1) == 0 &&
	       job->lists[JOB_WORDS].count > 0;
}

static void add_told(struct job *job, const struct strings *notices)
{
	for (size_t i = 0; i < notices->count; i++)
		strings_add(&job->pool, &job->lists[JOB_TOLD], notices->items[i]);
}

/*
 * Planning has read files that hold secrets, and init would be a copy of this memory. So the plain
 * run starts from a new image. Some notices come only once, so they are given now.
 */
static int start_over(const struct run_request *request, const struct strings *notices,
		      struct error *err)
{
	struct job *job = request->context;
	note(job->order, NOTE_MISSED);
	for (size_t i = 0; i < notices->count; i++)
		request->notice(notices->items[i]);
	add_told(job, &request->policy->notices);
	add_told(job, notices);
	AUTO_CLOSE int fd = lists_write(job->lists, JOB_LIST_COUNT);
	const char *argv[] = { "hutch", PREPARED_AGAIN_FLAG, pool_printf(&job->pool, "%d", fd),
			       NULL };
	if (fd < 0 || job->pool.failed || fcntl(fd, F_SETFD, 0) < 0)
		return fail(err, fd < 0 ? fd : -ENOMEM, "start the sandbox afresh");
	spare_remove(request->spare);
	execv("/proc/self/exe", (char *const *)argv);
	return fail(err, -errno, "start the sandbox afresh");
}

/* The caller need not wait until the mounts and this process have gone. */
_Noreturn static void end(int status, struct spare *spare)
{
	fcntl(PIPE_LIFELINE, F_SETFL, 0);
	send(PIPE_LIFELINE, &(uint8_t){ (uint8_t)status }, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
	spare_remove(spare);
	_exit(status);
}

static struct spare *build_spare(const struct prepared_order *order, struct policy *policy)
{
	/* A job that waits already gains only from a template. */
	if (!order->sketch ||
	    (!order->template && poll(&(struct pollfd){ QUEUE_FD, POLLIN }, 1, 0) != 0))
		return NULL;
	struct spare *spare = NULL;
	if (definition_load(policy, order->words, &(struct front_switches){ 0 },
			    &(struct error){ 0 }) == 0)
		spare = spare_new(policy, order->sketch, order->template);
	if (!spare)
		note(order, NOTE_MISSED);
	return spare;
}

void prepared_job_serve(const struct prepared_order *order)
{
	struct policy expected = { 0 };
	struct job job = { .order = order };
	setsid();
	struct spare *spare = build_spare(order, &expected);
	if (!take_job(&job)) {
		spare_remove(spare);
		_exit(EXIT_HUTCH_FAILED);
	}
	const struct run_request request = { .spare = spare, start_over, &job };
	end(cli_run_as(job.lists[JOB_WORDS].items, request), spare);
}

int prepared_job_again(const char *const *words)
{
	struct job job = { 0 };
	int fd = words[0] ? (int)strtol(words[0], NULL, 10) : -1;
	if (fd < PIPE_COUNT || lists_read(&job.pool, fd, job.lists, JOB_LIST_COUNT) < 0 ||
	    job.lists[JOB_WORDS].count == 0) {
		struct error err;
		pool_free(&job.pool);
		refuse_as(&err, ERROR_USAGE, "%s is for hutch alone", PREPARED_AGAIN_FLAG);
		return console_refuse(&err);
	}
	close_fd(&fd);
	prctl(PR_SET_NAME, "hutch", 0, 0, 0);
	end(cli_run_as(job.lists[JOB_WORDS].items,
		       (struct run_request){ .told = job.lists[JOB_TOLD] }),
	    NULL);
}
