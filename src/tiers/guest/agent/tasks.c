/* Stands in for the server: it gives init the commands, and listens to their reapers. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/ancestry.h"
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

/* Init answers on a new channel, which takes the place of the task's last. */
static int tell_init(const struct guest *guest, struct task *task, struct message *order,
		     size_t slot)
{
	int ends[2] = { -1, -1 };
	int status = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : 0;
	order->value = (int)task->number;
	order->fds[slot] = ends[1];
	status = status ?: channel_send_within(guest->init_fd, order, INIT_TIMEOUT_MS);
	close_fd(&task->channel_fd);
	task->channel_fd = ends[0];
	task->is_gone = ends[0] < 0;
	message_close_fds(order);
	return status;
}

int tasks_start(struct guest *guest, uint32_t number, struct message *order)
{
	struct task *task = malloc(sizeof(*task));
	if (!task) {
		message_close_fds(order);
		return -ENOMEM;
	}
	*task = (struct task){
		.number = number, .channel_fd = -1, .terminal_fd = -1, .mode = MODE_UNKNOWN
	};
	LIST_INSERT_HEAD(&guest->tasks, task, link);
	if (number == GUEST_DAEMON)
		link_send(&guest->link, (struct frame){ FRAME_DAEMON, 0, true });
	return tell_init(guest, task, order, EXEC_CHANNEL);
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
	link_open(&guest->link, (struct lane){ LANE_OF(number, slot), ends[is_input],
					       .reads = !is_input, .writes = is_input });
	return ends[!is_input];
}

static int try_pty_number(void)
{
	int number;
	AUTO_CLOSE int master_fd = open_trusted(AT_FDCWD, "/dev/ptmx", O_RDWR);
	return ioctl(master_fd, TIOCGPTN, &number) < 0 ? -errno : number;
}

/* We have no terminal, so a working one says ENXIO. gVisor's says EIO to everyone in 2024. */
static bool has_working_tty(void)
{
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, "/dev/tty", O_RDWR);
	return fd == -ENXIO && !ancestry_is_needed();
}

/* Some gVisors reuse a pty's number, and some count on. */
static void point_tty_at_next(void)
{
	char path[32];
	int first = try_pty_number(), second = try_pty_number();
	if (first < 0 || second < 0)
		return;
	snprintf(path, sizeof(path), "/dev/pts/%d", second + (second != first));
	if (symlink(path, "/dev/.tty") == 0)
		rename("/dev/.tty", "/dev/tty");
}

static int start(struct guest *guest, const struct frame *frame)
{
	struct session session;
	struct message order = message_new(MESSAGE_EXEC, 0);
	if (!frame_take(frame, &session, sizeof(session)))
		return -EPROTO;
	memcpy(order.error.text, &session, sizeof(session));
	if (session.has_terminal && !guest->is_vm && !has_working_tty())
		point_tty_at_next();
	int *fds = &order.fds[EXEC_STREAMS],
	    fd = order.fds[EXEC_LISTS] = lists_write_text(&guest->lists);
	int status = fd < 0 ? fd : 0;
	for (int slot = 0; status == 0 && slot <= STDERR_FILENO; slot++) {
		int like = session.streams[slot];
		if (like == STREAM_TERMINAL)
			continue;
		fds[slot] = like == slot ? open_stream(guest, frame->id, slot)
					 : fcntl(fds[like], F_DUPFD_CLOEXEC, 0);
		status = fds[slot] < 0 ? -errno : 0;
	}
	if (status < 0)
		message_close_fds(&order);
	return status ?: tasks_start(guest, frame->id, &order);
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

	struct message sweep = message_new(MESSAGE_END_EXEC, 0);
	if (frame->kind == FRAME_SIGNAL || frame->kind == FRAME_HANG_UP)
		channel_tell(task->channel_fd,
			     frame->kind == FRAME_SIGNAL ? MESSAGE_SIGNAL : MESSAGE_HANG_UP,
			     (int)frame->value);
	if ((task->is_swept = frame->kind == FRAME_SWEEP))
		tell_init(guest, task, &sweep, 0);
}

bool tasks_take_key(void *context, uint32_t number, char key)
{
	static const int SIGNALS[][2] = { { VINTR, SIGINT },
					  { VQUIT, SIGQUIT },
					  { VSUSP, SIGTSTP } };
	const struct task *task = tasks_find(context, number);
	struct termios mode;
	if (!task || task->is_swept || key == _POSIX_VDISABLE ||
	    tcgetattr(task->terminal_fd, &mode) < 0 || !(mode.c_lflag & ISIG))
		return false;
	for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
		if (mode.c_cc[SIGNALS[i][0]] == (cc_t)key)
			return channel_tell(task->channel_fd, MESSAGE_KEY, SIGNALS[i][1]) == 0;
	return false;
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
	for (size_t slot = STDOUT_FILENO; slot < LANES_OF_COMMAND; slot++)
		link_drain(&guest->link, LANE_OF(task->number, slot));
}

static void on_ready(struct guest *guest, struct task *task, struct message *message)
{
	task->terminal_fd = take_fd(&message->fds[READY_TERMINAL]);
	if (task->terminal_fd >= 0)
		link_open(&guest->link, (struct lane){ LANE_OF(task->number, LANE_TERMINAL),
						       fcntl(task->terminal_fd, F_DUPFD_CLOEXEC, 0),
						       .reads = true, .writes = true });
	tell(guest, task, (struct frame){ FRAME_STARTED });
}

static void on_exited(struct guest *guest, struct task *task, const struct message *message)
{
	struct exec_usage usage;
	memcpy(&usage, message->error.text, sizeof(usage));
	task->has_status = true;
	task->status = message->value;
	task->usage = (struct frame_usage){ (uint32_t)usage.cpu_ms,
					    (uint32_t)(usage.peak_memory_bytes / KIB),
					    usage.leaves_processes };
	drain(guest, task);
	start_sync(guest, task);
}

void task_listen(struct guest *guest, struct task *task)
{
	struct message message;
	if (channel_receive(task->channel_fd, &message) < 0) {
		close_fd(&task->channel_fd);
		task->is_gone = true;
		drain(guest, task);
		if (task->usage.leaves_processes || !task->has_status)
			start_sync(guest, task);
		return;
	}
	const char *text = message.error.text;
	if (message.kind == MESSAGE_READY)
		on_ready(guest, task, &message);
	else if (message.kind == MESSAGE_EXITED && !task->is_swept)
		on_exited(guest, task, &message);
	else if (message.kind == MESSAGE_FAILED)
		tell(guest, task, (struct frame){ FRAME_FAILED, 0, 0, text, strlen(text) });
	else if (message.kind == MESSAGE_EXEC_FAILED || message.kind == MESSAGE_STOPPED)
		tell(guest, task,
		     (struct frame){ message.kind == MESSAGE_STOPPED ? FRAME_STOPPED
								     : FRAME_EXEC_FAILED,
				     0, (uint32_t)message.value });
	message_close_fds(&message);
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
		docker_note_end(guest);
	task->is_gone |= task->has_status && !task->usage.leaves_processes;
	task->has_status = false;
	if (!task->is_gone)
		return;
	tell(guest, task, (struct frame){ FRAME_GONE });
	LIST_REMOVE(task, link);
	if (task->number == GUEST_DAEMON && !tasks_find(guest, GUEST_DAEMON)) {
		docker_note_end(guest);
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
