/* Stands in for the reapers: to the server or the supervisor, each job looks like one. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "tiers/guest/engine/engine.h"

struct job *jobs_find(const struct engine *engine, uint32_t number)
{
	struct job *job;
	LIST_FOREACH(job, &engine->jobs, link)
	if (job->number == number)
		break;
	return job;
}

static void close_streams(struct engine *engine, struct job *job)
{
	for (size_t slot = 0; slot < LINK_STREAMS_OF_COMMAND; slot++)
		link_close(&engine->link, LINK_STREAM_OF(job->number, slot));
	close_fd(&job->master_fd);
	close_fd(&job->terminal_fd);
}

void job_free(struct engine *engine, struct job *job)
{
	close_streams(engine, job);
	close_fd(&job->channel_fd);
	close_fd(&job->sweep_fd);
	LIST_REMOVE(job, link);
	free(job);
}

/* The guest's pty edits lines and sends signals. Ours only shows the supervisor what mode that is
 * in.
 */
static int open_terminal(struct engine *engine, struct job *job, struct session session)
{
	session.terminal_mode.c_lflag |= EXTPROC;
	session.terminal_mode.c_iflag &= ~(tcflag_t)(IXON | ISTRIP | IUCLC | PARMRK);
	session.terminal_mode.c_oflag &= ~(tcflag_t)OPOST;
	job->terminal_fd = session_open_terminal(&session, &job->master_fd);
	if (job->terminal_fd < 0 || fcntl(job->terminal_fd, F_SETFL, O_NONBLOCK) < 0)
		return job->terminal_fd < 0 ? job->terminal_fd : -errno;
	link_open(&engine->link,
		  (struct link_stream){ LINK_STREAM_OF(job->number, LINK_STREAM_TERMINAL),
					fcntl(job->terminal_fd, F_DUPFD_CLOEXEC, 0), .reads = true,
					.writes = true, .is_keyboard = true,
					.end_key = (char)session.terminal_mode.c_cc[VEOF],
					.size = session.terminal_size });
	return 0;
}

/* Output comes through pipes that are ours alone, so it need not block. Input may be the user's. */
static void open_streams(struct engine *engine, const struct job *job, int *fds,
			 struct session *session)
{
	struct stat files[3] = { 0 };
	for (int slot = 0; slot <= STDERR_FILENO; slot++) {
		fstat(fds[slot], &files[slot]);
		bool follows_output = slot == STDERR_FILENO && files[2].st_ino == files[1].st_ino &&
				      files[2].st_dev == files[1].st_dev;
		session->streams[slot] = fds[slot] < 0 ? STREAM_TERMINAL : slot - follows_output;
		if (session->streams[slot] != slot)
			continue;
		if (slot != STDIN_FILENO && S_ISFIFO(files[slot].st_mode))
			fcntl(fds[slot], F_SETFL, O_NONBLOCK);
		link_open(&engine->link,
			  (struct link_stream){ LINK_STREAM_OF(job->number, slot),
						take_fd(&fds[slot]), .reads = slot == STDIN_FILENO,
						.writes = slot != STDIN_FILENO });
	}
}

static int start(struct engine *engine, struct job *job, struct exec_message *request,
		 struct error *err)
{
	struct session session = request->session;
	AUTO_TEXT struct text lists = { 0 };
	int status = read_all(request->lists_fd, LISTS_BYTES_MAX, &lists);
	if (status < 0)
		return fail(err, status, "take the command over");
	if (engine->is_frozen && !engine->is_paused)
		freezer_release(&engine->freezer);
	engine->is_frozen = false;
	if (session.has_terminal && (status = open_terminal(engine, job, session)) < 0)
		return fail(err, status, "open a terminal for the sandbox");
	open_streams(engine, job, request->streams, &session);
	engine_ping(engine);
	link_send_lists(&engine->link, &lists);
	link_send(&engine->link,
		  (struct frame){ FRAME_START, job->number, 0, &session, sizeof(session) });
	return 0;
}

void jobs_start(struct engine *engine, struct exec_message *request)
{
	int channel_fd = engine->config.numbers[GUEST_IS_LASTING]
				 ? take_fd(&request->channel_fd)
				 : fcntl(engine->channel_fd, F_DUPFD_CLOEXEC, 0);
	struct error err;
	struct job *job = malloc(sizeof(*job));
	engine->last_number = request->number;
	if (!job) {
		fail(&err, -ENOMEM, "take the command over");
		init_send_failure(channel_fd, &err);
		close_fd(&channel_fd);
		return;
	}
	*job = (struct job){ .number = (uint32_t)request->number,
			     .channel_fd = channel_fd,
			     .sweep_fd = -1,
			     .master_fd = -1,
			     .terminal_fd = -1,
			     .status = SIGKILL };
	LIST_INSERT_HEAD(&engine->jobs, job, link);
	if (start(engine, job, request, &err) < 0) {
		init_send_failure(channel_fd, &err);
		close_fd(&job->channel_fd);
		job->is_gone = true;
	}
}

static void sweep(struct engine *engine, struct job *job)
{
	close_streams(engine, job);
	close_fd(&job->channel_fd);
	if (!job->is_swept)
		link_send(&engine->link, (struct frame){ FRAME_SWEEP, job->number });
	job->is_swept = true;
}

static void tell_exit(const struct engine *engine, int fd, int status, struct exec_usage usage)
{
	/* The server may take the sandbox for empty only while the guest can't run. */
	usage.leaves_processes = !engine->is_frozen;
	init_send(fd, (struct init_message){ FROM_INIT_EXITED, .exited = { status, usage } });
}

void jobs_sweep(struct engine *engine, struct end_exec_message *request)
{
	struct job *job = jobs_find(engine, (uint32_t)request->number);
	if (!job) {
		tell_exit(engine, request->channel_fd, SIGKILL, (struct exec_usage){ 0 });
		return;
	}
	sweep(engine, job);
	close_fd(&job->sweep_fd);
	job->sweep_fd = take_fd(&request->channel_fd);
}

void job_handle(struct engine *engine, struct job *job, const struct init_message *message)
{
	if (message->kind == TO_INIT_SIGNAL)
		link_send(&engine->link, (struct frame){ FRAME_SIGNAL, job->number,
							 (uint32_t)message->signal.number });
	else if (message->kind == TO_REAPER_HANG_UP)
		link_send(&engine->link, (struct frame){ FRAME_HANG_UP, job->number });
}

void job_listen(struct engine *engine, struct job *job)
{
	struct init_message message;
	if (init_receive(job->channel_fd, INIT_RUNS_COMMAND, &message) < 0) {
		sweep(engine, job);
		return;
	}
	job_handle(engine, job, &message);
	init_close_fds(&message);
}

static bool has_all_output(const struct engine *engine, const struct job *job)
{
	for (size_t slot = STDOUT_FILENO; slot < LINK_STREAMS_OF_COMMAND; slot++)
		if (link_expects(&engine->link, LINK_STREAM_OF(job->number, slot)))
			return false;
	return true;
}

/* A guest that says it has no process left is made to behave as if that were so. */
static void freeze_if_last(struct engine *engine, const struct job *job)
{
	if (engine->is_frozen || engine->has_daemon || engine->is_ending ||
	    (job && (LIST_FIRST(&engine->jobs) != job || LIST_NEXT(job, link))))
		return;
	freezer_hold(&engine->freezer);
	engine->is_frozen = true;
	init_send(engine->channel_fd,
		  (struct init_message){ FROM_INIT_IDLE, .idle = { engine->last_number } });
}

static void settle(struct engine *engine, struct job *job)
{
	if (job->channel_fd >= 0 &&
	    (job->has_exited ? !has_all_output(engine, job) : !job->is_gone))
		return;
	engine_tell_counters(engine);
	if (!engine->config.numbers[GUEST_IS_LASTING]) {
		engine->is_over = true;
		engine->status = job->status;
		return;
	}
	if (job->is_gone)
		freeze_if_last(engine, job);
	else if (!job->has_exited)
		sweep(engine, job);
	close_streams(engine, job);
	if (job->has_exited && job->channel_fd >= 0)
		tell_exit(engine, job->channel_fd, job->status, job->usage);
	close_fd(&job->channel_fd);
	if (job->is_gone && job->sweep_fd >= 0)
		tell_exit(engine, job->sweep_fd, SIGKILL, job->usage);
	if (job->is_gone)
		job_free(engine, job);
}

void jobs_settle(struct engine *engine)
{
	for (struct job *job = LIST_FIRST(&engine->jobs), *next; job; job = next) {
		next = LIST_NEXT(job, link);
		settle(engine, job);
	}
	if (engine->is_up && engine->config.numbers[GUEST_IS_LASTING] && LIST_EMPTY(&engine->jobs))
		freeze_if_last(engine, NULL);
}

int jobs_tick(struct engine *engine, struct error *err)
{
	uint64_t timeout_s = engine->config.numbers[GUEST_TIMEOUT_S];
	struct job *job;
	LIST_FOREACH(job, &engine->jobs, link)
	if (job->is_swept && ++job->swept_ticks > timeout_s * 1000 / ENGINE_TICK_MS)
		return refuse(err, "the guest did not end a command when it was told to");
	return 0;
}
