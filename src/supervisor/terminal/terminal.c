#include "supervisor/terminal/terminal.h"

#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/signals.h"

#define PTY_MULTIPLEXER makedev(5, 2)
#define MODE_FLAGS (ICANON | ECHO)

/* How long we wait for a terminal that owes reports: while it is silent, and in all. */
#define REPORTS_SILENCE_MS 2000
#define REPORTS_TIMEOUT_MS 10000

/* Long enough for a program to see one size before it gets the next. */
#define REDRAW_MS 200

#define PUSH_TITLE "\033[22;2t"
#define POP_TITLE "\033[23;2t"
#define QUESTION_TITLE "\033]2;A question waits. Run: hutch approve\a"

/* A terminal with no stack of titles is left with its default. */
#define NO_TITLE "\033]2;\a"

/* The descriptor that we were given is shared with the shell, so it can't be made non-blocking. */
static int reopen(int fd, int flags)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	struct stat st;
	bool is_master = fstat(fd, &st) == 0 && st.st_rdev == PTY_MULTIPLEXER;
	int own = is_master ? -1 : open_trusted(AT_FDCWD, path, flags | O_NONBLOCK);

	/* After su, the terminal still belongs to the first user. */
	if (own < 0 && !is_master && tcgetpgrp(fd) >= 0)
		own = open_trusted(AT_FDCWD, "/dev/tty", flags | O_NONBLOCK);
	return own >= 0 ? own : fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static bool is_foreground(int fd)
{
	pid_t group = tcgetpgrp(fd);
	return group <= 0 || group == getpgrp();
}

/* What a fresh terminal has, for when ours is in the mode of some other program. */
static void make_ordinary(struct termios *mode)
{
	mode->c_iflag |= ICRNL;
	mode->c_oflag |= OPOST | ONLCR;
	mode->c_lflag |= MODE_FLAGS | ISIG | IEXTEN;
}

void terminal_init(struct terminal *terminal)
{
	*terminal = (struct terminal){
		.in_fd = -1, .out_fd = -1, .master_fd = -1, .input.from = -1, .output.from = -1
	};
}

int terminal_open(struct terminal *terminal, struct pool *pool, struct session *session,
		  struct error *err)
{
	int shown_on = -1;
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		session->streams[fd] = isatty(fd) ? STREAM_TERMINAL : fd;
		if (session->streams[fd] == STREAM_TERMINAL && shown_on <= STDIN_FILENO)
			shown_on = fd;
	}
	session->has_terminal = shown_on >= 0;
	if (!session->has_terminal)
		return 0;

	bool has_input = session->streams[STDIN_FILENO] == STREAM_TERMINAL;
	terminal->wants_raw = has_input && shown_on == STDOUT_FILENO;
	terminal->in_fd = has_input ? reopen(STDIN_FILENO, O_RDONLY) : -1;
	terminal->out_fd = reopen(shown_on, O_WRONLY);
	if ((has_input && terminal->in_fd < 0) || terminal->out_fd < 0 ||
	    tcgetattr(shown_on, &session->terminal_mode) < 0)
		return fail(err, -errno, "open the terminal");
	if (!terminal->wants_raw || !is_foreground(shown_on))
		make_ordinary(&session->terminal_mode);
	ioctl(shown_on, TIOCGWINSZ, &session->terminal_size);

	terminal->input.bytes = pool_alloc(pool, PUMP_BYTES);
	return pool_check(pool, err);
}

void terminal_attach(struct terminal *terminal, int master_fd)
{
	if (master_fd < 0)
		return;
	terminal->master_fd = terminal->input.to = terminal->output.from = master_fd;
	terminal->input.from = terminal->in_fd;
	terminal->output.to = terminal->out_fd;
	terminal_recheck(terminal);
}

static bool has_ordinary_mode(int fd)
{
	struct termios mode;
	return tcgetattr(fd, &mode) == 0 && (mode.c_lflag & MODE_FLAGS) == MODE_FLAGS;
}

bool terminal_shows_lines(const struct terminal *terminal)
{
	/* A pipe that no one reads would hold us up. */
	if (poll(&(struct pollfd){ STDERR_FILENO, POLLOUT }, 1, 0) <= 0)
		return false;
	return terminal->master_fd >= 0 ? has_ordinary_mode(terminal->master_fd)
					: !isatty(STDERR_FILENO);
}

/* Has the output pump take what has been added to `shown`. */
static void show(struct terminal *terminal)
{
	terminal->output.bytes = terminal->shown.data;
	terminal->output.size = terminal->shown.size;
}

/* The filter passes only whole sequences, so ours can't land inside one of the command's. */
bool terminal_show_question(struct terminal *terminal, const char *text)
{
	struct termios mode;
	if (tcgetattr(terminal->master_fd, &mode) < 0 || (mode.c_lflag & ICANON))
		return false;
	text_printf(&terminal->shown, "%s" QUESTION_TITLE "\033]9;hutch: ",
		    terminal->shows_question ? "" : PUSH_TITLE);
	text_put_printable(&terminal->shown, text);
	text_put(&terminal->shown, "\033\\\a");
	terminal->shows_question = true;
	show(terminal);
	return isatty(STDERR_FILENO);
}

void terminal_end_question(struct terminal *terminal)
{
	if (terminal->shows_question)
		text_put(&terminal->shown, NO_TITLE POP_TITLE);
	terminal->shows_question = false;
	show(terminal);
}

void terminal_replay(struct terminal *terminal, struct cursor bytes)
{
	terminal->output.to = terminal->out_fd;
	terminal->filter.drops_queries = true;
	escape_filter(&terminal->filter, bytes, &terminal->shown);
	terminal->filter.drops_queries = false;
	show(terminal);
}

/* SIGWINCH alone won't do: Node, for one, ignores it unless the size has changed. */
void terminal_redraw(struct terminal *terminal)
{
	struct winsize size;
	terminal_resize(terminal);
	if (ioctl(terminal->master_fd, TIOCGWINSZ, &size) < 0 || size.ws_col < 2)
		return;
	size.ws_col--;
	ioctl(terminal->master_fd, TIOCSWINSZ, &size);
	terminal->widen_at_ms = clock_now_ms() + REDRAW_MS;
}

void terminal_detach(struct terminal *terminal, struct text *modes)
{
	escape_put_modes(&terminal->filter, modes);
	escape_restore_screen(&terminal->filter, &terminal->shown);
	terminal->master_fd = terminal->input.from = terminal->output.from = -1;
	show(terminal);
	pump_flush(&terminal->output);
}

bool terminal_recheck(struct terminal *terminal)
{
	if (terminal->widen_at_ms > 0 && clock_now_ms() >= terminal->widen_at_ms) {
		terminal->widen_at_ms = 0;
		terminal_resize(terminal);
	}
	if (terminal->input.from < 0 || terminal->is_raw)
		return terminal->widen_at_ms > 0;
	terminal->wants_raw |= !has_ordinary_mode(terminal->master_fd);
	terminal->may_read = is_foreground(terminal->in_fd) &&
			     (terminal->wants_raw || has_ordinary_mode(terminal->in_fd));

	if (terminal->may_read && terminal->wants_raw &&
	    tcgetattr(terminal->in_fd, &terminal->saved) == 0) {
		struct termios raw = terminal->saved;
		cfmakeraw(&raw);

		/* The rest of a pipeline still needs its newlines turned into new lines. */
		if (!isatty(STDOUT_FILENO))
			raw.c_oflag = terminal->saved.c_oflag;
		terminal->is_raw = tcsetattr(terminal->in_fd, TCSANOW, &raw) == 0;
		terminal_resize(terminal);
	}
	if (terminal->is_raw) {
		escape_resume_reports(&terminal->filter, &terminal->shown);
		show(terminal);
	}
	return !terminal->is_raw || terminal->widen_at_ms > 0;
}

/* Reports are the command's. What its pty has no room for is dropped. */
static bool pass_reports(struct terminal *terminal)
{
	struct pump reports = { terminal->in_fd, terminal->master_fd, (char[PUMP_BYTES]){ 0 } };
	ssize_t size = pump_fill(&reports);
	escape_see_input(&terminal->filter, cursor_over(reports.bytes, reports.size));
	pump_flush(&reports);
	return size > 0 || size == -EAGAIN;
}

/* Otherwise the terminal would type them at the user's shell. */
static void collect_reports(struct terminal *terminal)
{
	if (!escape_pause_reports(&terminal->filter, &terminal->shown))
		return;
	show(terminal);
	struct pump *output = &terminal->output;
	uint64_t end_ms = clock_now_ms() + REPORTS_TIMEOUT_MS;
	while (terminal->filter.statuses_owed > 0 && clock_now_ms() < end_ms) {
		struct pollfd waits[] = { { terminal->in_fd, POLLIN },
					  { pump_is_empty(output) ? -1 : output->to, POLLOUT } };
		if (poll(waits, COUNT_OF(waits), REPORTS_SILENCE_MS) == 0 ||
		    (waits[0].revents && !pass_reports(terminal)) ||
		    (waits[1].revents && !pump_flush(output)))
			break;
	}

	/* Output that a stalled terminal hasn't taken may ask for more. */
	output->at = output->size;
	terminal->filter.statuses_owed = 0;
}

void terminal_release(struct terminal *terminal)
{
	if (terminal->is_raw) {
		collect_reports(terminal);
		tcsetattr(terminal->in_fd, TCSANOW, &terminal->saved);
	}
	terminal->is_raw = terminal->may_read = terminal->saw_suspend_key = false;
}

void terminal_resize(const struct terminal *terminal)
{
	struct winsize size;
	if (terminal->master_fd >= 0 && ioctl(terminal->out_fd, TIOCGWINSZ, &size) == 0)
		ioctl(terminal->master_fd, TIOCSWINSZ, &size);
}

void terminal_waits(const struct terminal *terminal, struct pollfd waits[TERMINAL_WAITS])
{
	waits[0] = pump_wait(&terminal->input);
	if (pump_is_empty(&terminal->input) && !terminal->may_read)
		waits[0].fd = -1;
	waits[1] = pump_wait(&terminal->output);
}

static void push_end_of_file(struct terminal *terminal)
{
	struct termios mode;
	if (tcgetattr(terminal->master_fd, &mode) < 0)
		return;
	terminal->input.bytes[0] = (char)mode.c_cc[VEOF];
	terminal->input.size = 1;
}

static void read_input(struct terminal *terminal, short events)
{
	terminal_recheck(terminal);
	if (!terminal->may_read)
		return;

	struct pump *input = &terminal->input;
	ssize_t size = pump_fill(input);
	if (size == 0 && !(terminal->is_detachable && terminal->is_raw))
		push_end_of_file(terminal);
	if (size < 0 && size != -EAGAIN)
		terminal_release(terminal);
	if (size <= 0 && (events & (POLLHUP | POLLERR | POLLNVAL)))
		input->from = -1;
	if (size <= 0)
		return;

	escape_see_input(&terminal->filter, cursor_over(input->bytes, input->size));
	if (!terminal->is_raw && terminal->echo.size < PUMP_BYTES)
		text_add(&terminal->echo, input->bytes, input->size);
	if (terminal->is_raw && memchr(input->bytes, terminal->saved.c_cc[VSUSP], input->size))
		terminal->saw_suspend_key = true;
	terminal->saw_interrupt_key =
		terminal->is_raw && memchr(input->bytes, terminal->saved.c_cc[VINTR], input->size);
}

/* A terminal that isn't raw adds its own carriage returns, and has echoed the input itself. */
static void undo_pty_processing(struct terminal *terminal, struct pump *output)
{
	size_t kept = 0;
	for (size_t i = 0; i < output->size; i++)
		if (output->bytes[i] != '\r' || i + 1 == output->size ||
		    output->bytes[i + 1] != '\n')
			output->bytes[kept++] = output->bytes[i];
	output->size = kept;

	struct text *echo = &terminal->echo;
	size_t size = min_u64(echo->size, output->size);
	if (size > 0 && memcmp(echo->data, output->bytes, size) == 0) {
		output->at = size;
		echo->size -= size;
		memmove(echo->data, echo->data + size, echo->size);
	} else {
		echo->size = 0;
	}
}

/* Returns whether there was anything to read. */
static bool read_output(struct terminal *terminal)
{
	char bytes[PUMP_BYTES];
	struct pump written = { .from = terminal->output.from, .bytes = bytes };
	ssize_t size = pump_fill(&written);
	output_tail_add(&terminal->tail, bytes, written.size);
	if ((size <= 0 && size != -EAGAIN) ||
	    (terminal->reads_left > 0 && --terminal->reads_left == 0))
		terminal->output.from = -1;
	if (size <= 0)
		return false;

	terminal->output.at = terminal->shown.size = 0;

	/* A prompt for a password turns the echo off first. */
	terminal_recheck(terminal);
	if (!terminal->is_raw)
		undo_pty_processing(terminal, &written);
	escape_filter(&terminal->filter, cursor_over(bytes + written.at, written.size - written.at),
		      &terminal->shown);

	/* An agent at work sets its own title again and again. */
	if (terminal->shows_question && strstr(text_string(&terminal->shown), "\033]"))
		text_put(&terminal->shown, QUESTION_TITLE);
	show(terminal);
	return true;
}

void terminal_relay(struct terminal *terminal, const struct pollfd waits[TERMINAL_WAITS])
{
	if (waits[0].revents && pump_is_empty(&terminal->input))
		read_input(terminal, waits[0].revents);
	if (waits[0].revents)
		pump_flush(&terminal->input);
	if (waits[1].revents && pump_is_empty(&terminal->output))
		read_output(terminal);
	if (waits[1].revents)
		pump_flush(&terminal->output);
}

bool terminal_drain(struct terminal *terminal)
{
	struct pump *output = &terminal->output;
	do
		pump_flush(output);
	while (pump_is_empty(output) && output->from >= 0 && read_output(terminal));
	return pump_is_empty(output);
}

void terminal_finish(struct terminal *terminal, int signal_fd)
{
	while (!terminal_drain(terminal)) {
		struct pollfd waits[] = { pump_wait(&terminal->output), { signal_fd, POLLIN } };
		if ((poll(waits, COUNT_OF(waits), -1) < 0 && errno != EINTR) ||
		    signal_asks_to_end(signals_next(signal_fd, &(bool){ false })))
			return;
	}
}

void terminal_close(struct terminal *terminal)
{
	size_t size = terminal->shown.size;
	escape_restore_keyboard(&terminal->filter, &terminal->shown);
	terminal_end_question(terminal);
	if (terminal->shown.size > size)
		pump_flush(&terminal->output);
	terminal_release(terminal);
	close_fd(&terminal->in_fd);
	close_fd(&terminal->out_fd);
	text_free(&terminal->echo);
	text_free(&terminal->shown);
}
