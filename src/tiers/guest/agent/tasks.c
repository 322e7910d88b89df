/* Stands in for the server: it gives init the commands, and listens to their reapers. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "tiers/guest/agent/agent.h"

#define INIT_TIMEOUT_MS 10000
#define MODE_UNKNOWN UINT32_MAX

struct task *tasks_find(const struct guest *guest, uint32_t number)
{
	struct task *task;
	LIST_FOREACH(task, &guest->tasks, link)
	if (task->number == number)
		break;
	return task;
}

static void tell(struct guest *guest, const struct task *task, struct frame frame)
{
	frame.id = task->number;
	if (task->number != GUEST_DAEMON)
		link_send(&guest->link, frame);
}

/* Init answers on a new channel, which takes the place of the task's last. `far_fd` is its place in
 * the message. */
static int tell_init(const struct guest *guest, struct task *task, struct init_message *message,
		     int *far_fd)
{
	int ends[2] = { -1, -1 };
	int status = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : 0;
	*far_fd = ends[1];
	status = status ?: channel_send(guest->init_fd, &INIT_PROTOCOL, message, INIT_TIMEOUT_MS);
	close_fd(&task->channel_fd);
	task->channel_fd = ends[0];
	task->is_gone = ends[0] < 0;
	init_close_fds(message);
	return status;
}

int tasks_start(struct guest *guest, struct exec_message request)
{
	struct init_message message = { TO_INIT_EXEC, .exec = request };
	uint32_t number = (uint32_t)request.number;
	struct task *task = malloc(sizeof(*task));
	if (!task) {
		init_close_fds(&message);
		return -ENOMEM;
	}
	*task = (struct task){
		.number = number, .channel_fd = -1, .terminal_fd = -1, .mode = MODE_UNKNOWN
	};
	LIST_INSERT_HEAD(&guest->tasks, task, link);
	if (number == GUEST_DAEMON)
		link_send(&guest->link, (struct frame){ FRAME_DAEMON, 0, true });
	return tell_init(guest, task, &message, &message.exec.channel_fd);
}

/* Returns the command's end, which it may open again as /dev/stdout. */
static int open_stream(struct guest *guest, uint32_t number, int slot)
{
	int ends[2];
	bool is_input = slot == STDIN_FILENO;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	fcntl(ends[is_input], F_SETFL, O_NONBLOCK);
	fchmod(ends[0], 0666);
	link_open(&guest->link, (struct link_stream){ LINK_STREAM_OF(number, slot), ends[is_input],
						      .reads = !is_input, .writes = is_input });
	return ends[!is_input];
}

static int start(struct guest *guest, const struct frame *frame)
{
	struct exec_message request = { { -1, -1, -1 },
					.channel_fd = -1,
					.number = (int)frame->id };
	if (!frame_take(frame, &request.session, sizeof(request.session)))
		return -EPROTO;
	if (request.session.has_terminal && guest->kernel->prepare_terminal)
		guest->kernel->prepare_terminal();

	int *fds = request.streams;
	request.lists_fd = lists_write_text(&guest->lists);
	int status = request.lists_fd < 0 ? request.lists_fd : 0;
	for (int slot = 0; status == 0 && slot <= STDERR_FILENO; slot++) {
		int like = request.session.streams[slot];
		if (like == STREAM_TERMINAL)
			continue;
		fds[slot] = like == slot ? open_stream(guest, frame->id, slot)
					 : fcntl(fds[like], F_DUPFD_CLOEXEC, 0);
		status = fds[slot] < 0 ? -errno : 0;
	}
	if (status < 0)
		init_close_fds(&(struct init_message){ TO_INIT_EXEC, .exec = request });
	return status ?: tasks_start(guest, request);
}

void tasks_obey(struct guest *guest, const struct frame *frame)
{
	struct error err;
	int status = frame->kind == FRAME_START ? start(guest, frame) : 0;
	if (status < 0 && fail(&err, status, "start the command"))
		link_send(&guest->link,
			  (struct frame){ FRAME_FAILED, frame->id, 0, err.text, strlen(err.text) });
	struct task *task = tasks_find(guest, frame->id);
	if (!task && (frame->kind == FRAME_START || frame->kind == FRAME_SWEEP))
		link_send(&guest->link, (struct frame){ FRAME_GONE, frame->id });
	if (!task || task->is_gone || task->is_swept)
		return;

	struct init_message sweep = { TO_INIT_END_EXEC, .end_exec.number = (int)task->number };
	if (frame->kind == FRAME_SIGNAL)
		init_send_signal(task->channel_fd, TO_INIT_SIGNAL, (int)frame->value);
	if (frame->kind == FRAME_HANG_UP)
		init_send(task->channel_fd, (struct init_message){ TO_REAPER_HANG_UP });
	if ((task->is_swept = frame->kind == FRAME_SWEEP))
		tell_init(guest, task, &sweep, &sweep.end_exec.channel_fd);
}

/* What a command has written must be on the disk before a snapshot or a kill can come. */
static void start_sync(const struct guest *guest, struct task *task)
{
	if (guest->disk_fd < 0 || !guest->config.numbers[GUEST_IS_LASTING] || task->sync_pid > 0)
		return;
	if ((task->sync_pid = fork()) == 0)
		_exit(syncfs(guest->disk_fd) < 0);
}

static void drain(struct guest *guest, const struct task *task)
{
	for (size_t slot = STDOUT_FILENO; slot < LINK_STREAMS_OF_COMMAND; slot++)
		link_drain(&guest->link, LINK_STREAM_OF(task->number, slot));
}

static void on_ready(struct guest *guest, struct task *task, const struct started_message *started)
{
	task->terminal_fd = started->terminal_fd;
	if (task->terminal_fd >= 0)
		link_open(&guest->link,
			  (struct link_stream){ LINK_STREAM_OF(task->number, LINK_STREAM_TERMINAL),
						fcntl(task->terminal_fd, F_DUPFD_CLOEXEC, 0),
						.reads = true, .writes = true });
	tell(guest, task, (struct frame){ FRAME_STARTED });
}

static void on_exited(struct guest *guest, struct task *task, const struct exited_message *exited)
{
	const struct exec_usage usage = exited->usage;
	task->has_status = true;
	task->status = exited->wait_status;
	task->usage = (struct frame_usage){ (uint32_t)usage.cpu_ms,
					    (uint32_t)(usage.peak_memory_bytes / KIB),
					    usage.leaves_processes };
	drain(guest, task);
	start_sync(guest, task);
}

void task_listen(struct guest *guest, struct task *task)
{
	struct init_message message;
	if (init_receive(task->channel_fd, EXEC_RUNNING, &message) < 0) {
		close_fd(&task->channel_fd);
		task->is_gone = true;
		drain(guest, task);
		if (task->usage.leaves_processes || !task->has_status)
			start_sync(guest, task);
		return;
	}
	const char *text = message.failed.error.text;
	if (message.kind == FROM_INIT_STARTED)
		on_ready(guest, task, &message.started);
	else if (message.kind == FROM_INIT_EXITED && !task->is_swept)
		on_exited(guest, task, &message.exited);
	else if (message.kind == FROM_INIT_FAILED)
		tell(guest, task, (struct frame){ FRAME_FAILED, 0, 0, text, strlen(text) });
	else if (message.kind == FROM_INIT_EXEC_FAILED)
		tell(guest, task,
		     (struct frame){ FRAME_EXEC_FAILED, 0, (uint32_t)message.exec_failed.error });
	else if (message.kind == FROM_INIT_STOPPED)
		tell(guest, task,
		     (struct frame){ FRAME_STOPPED, 0, (uint32_t)message.signal.number });
}

static void settle(struct guest *guest, struct task *task)
{
	struct termios mode;
	if (task->terminal_fd >= 0 && tcgetattr(task->terminal_fd, &mode) == 0 &&
	    mode.c_lflag != task->mode)
		tell(guest, task, (struct frame){ FRAME_MODE, 0, task->mode = mode.c_lflag });
	if (task->sync_pid > 0 || !(task->has_status || task->is_gone))
		return;
	inner_tell_counters(guest);
	if (task->has_status)
		tell(guest, task,
		     (struct frame){ FRAME_EXITED, 0, (uint32_t)task->status, &task->usage,
				     sizeof(task->usage) });
	if (task->has_status && task->number == GUEST_DAEMON)
		guest->kernel->note_daemon_end(guest);
	task->is_gone |= task->has_status && !task->usage.leaves_processes;
	task->has_status = false;
	if (!task->is_gone)
		return;
	tell(guest, task, (struct frame){ FRAME_GONE });
	LIST_REMOVE(task, link);
	if (task->number == GUEST_DAEMON && !tasks_find(guest, GUEST_DAEMON)) {
		guest->kernel->note_daemon_end(guest);
		link_send(&guest->link, (struct frame){ FRAME_DAEMON, 0, false });
	}
	close_fd(&task->channel_fd);
	close_fd(&task->terminal_fd);
	free(task);
}

void tasks_settle(struct guest *guest)
{
	for (struct task *task = LIST_FIRST(&guest->tasks), *next; task; task = next) {
		next = LIST_NEXT(task, link);
		settle(guest, task);
	}
}
