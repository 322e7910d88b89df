/* Everything here is the guest's word, which is hostile. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "tiers/guest/engine/engine.h"

#define SENTENCE_BYTES_MAX 300
#define UNREAD_BYTES_MAX 16384
#define ERRNO_MAX 4095
#define MODE_FLAGS (ICANON | ECHO)

bool engine_may_repeat(int channel_fd)
{
	int unread = 0;
	return ioctl(channel_fd, TIOCOUTQ, &unread) == 0 && unread < UNREAD_BYTES_MAX;
}

void engine_tell_counters(struct engine *engine)
{
	if (!engine->has_news || !engine_may_repeat(engine->channel_fd))
		return;
	init_send(engine->channel_fd,
		  (struct init_message){
			  FROM_ENGINE_COUNTERS,
			  .counters = { engine->memory_kills, engine->refused_tasks } });
	engine->has_news = false;
}

void engine_ping(struct engine *engine)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	link_send(&engine->link, (struct frame){ FRAME_PING, 0, 0, &now, sizeof(now) });
}

static int take_sentence(const struct frame *frame, struct error *err)
{
	char sentence[SENTENCE_BYTES_MAX + 1] = "";
	const char *bytes = frame->bytes;
	for (size_t i = 0; i < frame->size && i < SENTENCE_BYTES_MAX; i++)
		sentence[i] = (char)(bytes[i] < ' ' || bytes[i] > '~' ? '?' : bytes[i]);
	return refuse(err, "the guest says: %s", sentence);
}

static bool is_ending_status(uint32_t status)
{
	return status <= UINT16_MAX &&
	       (WIFEXITED(status) || (WIFSIGNALED(status) && WTERMSIG(status) < NSIG));
}

static void on_started(struct engine *engine, struct job *job)
{
	bool is_lasting = engine->config.numbers[GUEST_IS_LASTING];
	uint64_t backstop_ms = engine->config.numbers[GUEST_BACKSTOP_MS];
	init_send(job->channel_fd,
		  (struct init_message){ FROM_INIT_STARTED, .started = { job->master_fd } });
	close_fd(&job->master_fd);
	job->has_started = true;
	if (!is_lasting && backstop_ms > 0)
		engine->deadline_ms = clock_now_ms() + backstop_ms;
}

static void on_mode(const struct job *job, uint32_t flags)
{
	struct termios mode;
	if (tcgetattr(job->terminal_fd, &mode) < 0)
		return;
	mode.c_lflag = (mode.c_lflag & ~(tcflag_t)MODE_FLAGS) | (flags & MODE_FLAGS);
	tcsetattr(job->terminal_fd, TCSANOW, &mode);
}

static bool on_exited(struct job *job, const struct frame *frame)
{
	struct frame_usage usage;
	if (!frame_take(frame, &usage, sizeof(usage)) || !is_ending_status(frame->value))
		return false;
	job->has_exited = true;
	job->status = (int)frame->value;
	job->usage = (struct exec_usage){ usage.cpu_ms, usage.peak_memory_kib * KIB };
	job->is_gone |= !usage.leaves_processes;
	return true;
}

/* Returns false for a frame that has no place here. */
static bool hear_of_job(struct engine *engine, struct job *job, const struct frame *frame)
{
	struct failed_message failed = { 0 };
	bool is_running = job->has_started && !job->has_exited;
	switch (frame->kind) {
	case FRAME_STARTED:
		if (job->has_started)
			return false;
		on_started(engine, job);
		return true;
	case FRAME_FAILED:
		/* Once a command may have run, no one is told that it has not. */
		failed.may_have_run = job->has_started;
		take_sentence(frame, &failed.error);
		init_send(job->channel_fd,
			  (struct init_message){ FROM_INIT_FAILED, .failed = failed });
		close_fd(&job->channel_fd);
		return true;
	case FRAME_EXEC_FAILED:
		if (!is_running || job->exec_error || frame->value == 0 || frame->value > ERRNO_MAX)
			return false;
		job->exec_error = (int)frame->value;
		init_send(job->channel_fd,
			  (struct init_message){ FROM_INIT_EXEC_FAILED,
						 .exec_failed = { job->exec_error } });
		return true;
	case FRAME_STOPPED:
		if (is_running && frame->value < NSIG && engine_may_repeat(job->channel_fd))
			init_send_signal(job->channel_fd, FROM_INIT_STOPPED, (int)frame->value);
		return true;
	case FRAME_MODE:
		on_mode(job, frame->value);
		return true;
	case FRAME_EXITED:
		return is_running && on_exited(job, frame);
	default:
		return job->is_gone = true;
	}
}

static bool on_connect(struct engine *engine, const struct frame *frame)
{
	char port[16];
	snprintf(port, sizeof(port), "%u", frame->value);
	if (frame->id < (LINK_STREAM_CONNECTION | LINK_STREAM_FROM_GUEST) ||
	    !strings_have(&engine->config.lists[GUEST_HOST_PORTS], port))
		return false;
	ports_connect(&engine->link, frame->id, (uint16_t)frame->value);
	return true;
}

static bool is_in_order(struct engine *engine, const struct frame *frame)
{
	if (!engine->is_up) {
		if (frame->kind == FRAME_UP && engine->config.numbers[GUEST_IS_LASTING])
			init_send(engine->channel_fd,
				  (struct init_message){ FROM_INIT_STARTED, .started = { -1 } });
		engine->has_daemon = frame->value;
		return engine->is_up = frame->kind == FRAME_UP;
	}
	if (frame->kind >= FRAME_STARTED) {
		struct job *job = jobs_find(engine, frame->id);
		return !job || hear_of_job(engine, job, frame);
	}
	switch (frame->kind) {
	case FRAME_CONNECT:
		return on_connect(engine, frame);
	case FRAME_COUNTERS:
		engine->has_news |=
			frame->id != engine->memory_kills || frame->value != engine->refused_tasks;
		engine->memory_kills = frame->id;
		engine->refused_tasks = frame->value;
		return frame->id <= INT32_MAX && frame->value <= INT32_MAX;
	case FRAME_DAEMON:
		engine->has_daemon = frame->value;
		return true;
	case FRAME_DOWN:
		engine->is_over |= engine->is_ending && engine->config.numbers[GUEST_IS_LASTING];
		return engine->is_ending;
	default:
		return false;
	}
}

int engine_on_frame(void *context, const struct frame *frame, struct error *err)
{
	struct engine *engine = context;
	engine->silent_ticks = 0;
	if (frame->kind == FRAME_BROKEN)
		return take_sentence(frame, err);
	return is_in_order(engine, frame)
		       ? 0
		       : refuse(err, "the guest sent a message that is out of order (%u)",
				frame->kind);
}
