#include "front/envd/monitor.h"

#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utmp.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/fd.h"
#include "front/envd/daemon.h"

#define FOLLOWERS_MAX 64
#define EVENT_BYTES (32 * KIB) /* a socket that polls as writable has room for one */

/* What the command left in the background may hold its pipes. This much is awaited after its end.
 */
#define LATE_MS 100
#define LATE_BYTES (2 * MIB)

/* Longer than this between two turns, the sandbox was paused, which a time-out doesn't count. */
#define TURN_MS 1000

struct monitor {
	const struct command *command;
	pid_t pid;
	int input_fd, output_fds[2], listen_fd, signal_fd;
	struct pollfd followers[FOLLOWERS_MAX];
	size_t follower_count;
	uint64_t run_ms, ended_at_ms, late_bytes;
	int wait_status;
	bool has_timed_out;
};

static void tell_all(struct monitor *monitor, json_t *event)
{
	for (size_t i = monitor->follower_count; i-- > 0;)
		if (daemon_send(monitor->followers[i].fd, json_incref(event)) < 0) {
			close(monitor->followers[i].fd);
			monitor->followers[i] = monitor->followers[--monitor->follower_count];
		}
	json_decref(event);
}

static void add_follower(struct monitor *monitor, int *fd)
{
	if (monitor->follower_count == FOLLOWERS_MAX)
		daemon_send(*fd, json_pack("{si}", "errno", EMFILE));
	else if (daemon_send(*fd, json_pack("{s{si}}", "start", "pid", monitor->pid)) == 0)
		monitor->followers[monitor->follower_count++] =
			(struct pollfd){ take_fd(fd), POLLOUT };
}

static int open_streams(struct monitor *monitor, int theirs[3])
{
	const struct command *command = monitor->command;
	if (command->has_terminal) {
		if (openpty(&monitor->input_fd, &theirs[0], NULL, NULL, &command->size) < 0)
			return -errno;
		fcntl(monitor->input_fd, F_SETFD, FD_CLOEXEC);
		return (monitor->output_fds[0] = fcntl(monitor->input_fd, F_DUPFD_CLOEXEC, 0)) < 0
			       ? -errno
			       : 0;
	}
	for (int stream = !command->has_stdin; stream <= STDERR_FILENO; stream++) {
		int ends[2];
		if (pipe2(ends, O_CLOEXEC) < 0)
			return -errno;
		theirs[stream] = ends[stream > 0];
		*(stream > 0 ? &monitor->output_fds[stream - 1] : &monitor->input_fd) =
			ends[stream == 0];
	}
	return 0;
}

static _Noreturn void become_command(const struct command *command, const int theirs[3],
				     int error_fd)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	bool is_ready = (command->has_terminal ? login_tty(theirs[0]) : setsid()) >= 0;
	for (int stream = 0; !command->has_terminal && stream <= STDERR_FILENO; stream++)
		is_ready &= theirs[stream] < 0 || dup2(theirs[stream], stream) >= 0;
	if (is_ready && (!command->folder || chdir(command->folder) == 0))
		execvp(command->words.items[0], (char *const *)command->words.items);
	write_all(error_fd, &(int){ -errno }, sizeof(int));
	_exit(EXIT_FAILURE);
}

static int launch(struct monitor *monitor)
{
	sigset_t children;
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_BLOCK, &children, NULL);
	int theirs[3] = { -1, -1, -1 }, errors[2], status = open_streams(monitor, theirs);
	if (status < 0 || (monitor->signal_fd = signalfd(-1, &children, SFD_CLOEXEC)) < 0 ||
	    pipe2(errors, O_CLOEXEC) < 0 || (monitor->pid = fork()) < 0)
		return status ?: -errno;
	if (monitor->pid == 0)
		become_command(monitor->command, theirs, errors[1]);
	close(errors[1]);
	for (size_t i = 0; i < COUNT_OF(theirs); i++)
		close_fd(&theirs[i]);
	AUTO_CLOSE int error_fd = errors[0];
	if (read(error_fd, &status, sizeof(status)) > 0)
		return status;

	char name[32];
	snprintf(name, sizeof(name), MONITOR_PREFIX "%d", monitor->pid);
	if ((monitor->listen_fd = daemon_listen(name)) < 0)
		kill(-monitor->pid, SIGKILL);
	return monitor->listen_fd < 0 ? monitor->listen_fd : 0;
}

/* A command that reads nothing would block us, so a child does the writing. */
static int feed(const struct monitor *monitor, int fd)
{
	pid_t pid = daemon_fork((int[]){ fd, monitor->input_fd }, 2);
	if (pid != 0)
		return pid;
	char bytes[EVENT_BYTES];
	int status = 0;
	for (ssize_t size; status == 0 && (size = read(fd, bytes, sizeof(bytes))) > 0;)
		status = write_all(monitor->input_fd, bytes, (size_t)size);
	write_all(fd, &status, sizeof(status));
	_exit(EXIT_SUCCESS);
}

/* Returns what to answer with, or a positive number if that is seen to. */
static int serve(struct monitor *monitor, int *fd)
{
	bool has_terminal = monitor->command->has_terminal;
	struct winsize size;
	char request = 0;
	if (read(*fd, &request, 1) < 1)
		return 1;
	switch (request) {
	case MONITOR_FOLLOW:
		add_follower(monitor, fd);
		return 1;
	case MONITOR_DESCRIBE:
		json_object_set_new(monitor->command->description, "pid",
				    json_integer(monitor->pid));
		daemon_send(*fd, json_incref(monitor->command->description));
		return 1;
	case MONITOR_STDIN:
	case MONITOR_TYPE:
		if (has_terminal != (request == MONITOR_TYPE))
			return -ENOTTY;
		return monitor->input_fd < 0 ? -EPIPE : feed(monitor, *fd);
	case MONITOR_RESIZE:
		if (!has_terminal || read(*fd, &size, sizeof(size)) != sizeof(size))
			return -ENOTTY;
		return ioctl(monitor->input_fd, TIOCSWINSZ, &size) < 0 ? -errno : 0;
	case MONITOR_CLOSE_STDIN:
		if (!has_terminal)
			close_fd(&monitor->input_fd);
		return has_terminal ? -ENOTTY : 0;
	default:
		return -EINVAL;
	}
}

static void accept_request(struct monitor *monitor)
{
	AUTO_CLOSE int fd = accept4(monitor->listen_fd, NULL, NULL, SOCK_CLOEXEC);
	int status = fd < 0 ? 1 : serve(monitor, &fd);
	if (status <= 0)
		write_all(fd, &status, sizeof(status));
}

static void pass_output(struct monitor *monitor, size_t which)
{
	char bytes[EVENT_BYTES];
	ssize_t size = read(monitor->output_fds[which], bytes, sizeof(bytes));
	if (size <= 0)
		close_fd(&monitor->output_fds[which]);
	if (size <= 0 || monitor->follower_count == 0)
		return;
	monitor->late_bytes += monitor->ended_at_ms > 0 ? (size_t)size : 0;
	AUTO_TEXT struct text encoded = { 0 };
	base64_encode(bytes, (size_t)size, &encoded);
	const char *name = monitor->command->has_terminal ? "pty"
			   : which == 0                   ? "stdout"
							  : "stderr";
	tell_all(monitor, json_pack("{s{ss}}", "data", name, encoded.data));
}

static void reap(struct monitor *monitor)
{
	struct signalfd_siginfo info;
	int status;
	if (read(monitor->signal_fd, &info, sizeof(info)) < 0)
		return;
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
		if (pid == monitor->pid) {
			monitor->wait_status = status;
			monitor->ended_at_ms = clock_now_ms();
			close_fd(&monitor->listen_fd);
			close_fd(&monitor->input_fd);
		}
}

static void keep_time(struct monitor *monitor, uint64_t passed_ms)
{
	monitor->run_ms += min_u64(passed_ms, TURN_MS);
	if (monitor->command->timeout_ms > 0 && monitor->run_ms >= monitor->command->timeout_ms &&
	    monitor->ended_at_ms == 0) {
		monitor->has_timed_out = true;
		kill(-monitor->pid, SIGKILL);
	}
}

static int time_to_wait(const struct monitor *monitor)
{
	if (monitor->ended_at_ms > 0)
		return monitor->follower_count > 0 ? LATE_MS : -1;
	if (monitor->command->timeout_ms == 0 || monitor->has_timed_out)
		return -1;
	return (int)min_u64(excess(monitor->command->timeout_ms, monitor->run_ms), TURN_MS);
}

/* The slowest follower sets the command's pace. */
static void turn(struct monitor *monitor)
{
	struct pollfd polls[] = { { monitor->listen_fd, POLLIN },
				  { monitor->signal_fd, POLLIN },
				  { monitor->output_fds[0], POLLIN },
				  { monitor->output_fds[1], POLLIN },
				  { -1, POLLOUT } };
	poll(monitor->followers, monitor->follower_count, 0);
	for (size_t i = 0; i < monitor->follower_count; i++)
		if (!monitor->followers[i].revents) {
			polls[2].fd = polls[3].fd = -1;
			polls[4].fd = monitor->followers[i].fd;
		}
	uint64_t before_ms = clock_now_ms();
	poll(polls, COUNT_OF(polls), time_to_wait(monitor));
	if (polls[0].revents)
		accept_request(monitor);
	for (size_t which = 0; which < COUNT_OF(monitor->output_fds); which++)
		if (polls[2 + which].revents)
			pass_output(monitor, which);
	if (polls[1].revents)
		reap(monitor);
	keep_time(monitor, clock_now_ms() - before_ms);
}

/* E2B's clients skip "signal", which is for hutch's own. */
static json_t *describe_end(const struct monitor *monitor)
{
	int status = monitor->wait_status;
	if (monitor->has_timed_out)
		return json_pack("{si}", "errno", ETIMEDOUT);
	json_t *text = WIFEXITED(status) ? json_sprintf("exit status %d", WEXITSTATUS(status))
					 : json_sprintf("signal: %s", strsignal(WTERMSIG(status)));
	return json_pack("{s{si sb sO* so si}}", "end", "exitCode",
			 WIFEXITED(status) ? WEXITSTATUS(status) : -1, "exited", WIFEXITED(status),
			 "error", status != 0 ? text : NULL, "status", text, "signal",
			 WIFEXITED(status) ? 0 : WTERMSIG(status));
}

static bool has_outputs(const struct monitor *monitor)
{
	return monitor->output_fds[0] >= 0 || monitor->output_fds[1] >= 0;
}

static bool is_over(const struct monitor *monitor)
{
	if (monitor->ended_at_ms == 0)
		return false;
	if (!has_outputs(monitor) || monitor->follower_count == 0 ||
	    monitor->late_bytes > LATE_BYTES)
		return true;
	struct pollfd outputs[] = { { monitor->output_fds[0], POLLIN },
				    { monitor->output_fds[1], POLLIN } };
	return clock_now_ms() >= monitor->ended_at_ms + LATE_MS &&
	       poll(outputs, COUNT_OF(outputs), 0) == 0;
}

static void attend(struct monitor *monitor)
{
	while (!is_over(monitor))
		turn(monitor);
	tell_all(monitor, describe_end(monitor));
	while (monitor->follower_count > 0)
		close(monitor->followers[--monitor->follower_count].fd);

	/* Or what is left would die of SIGPIPE. */
	while (has_outputs(monitor))
		turn(monitor);
}

int monitor_start(const struct command *command)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	pid_t pid = daemon_fork(&theirs, 1);
	if (pid != 0)
		return pid < 0 ? pid : take_fd(&ours);

	struct monitor monitor = { command, .input_fd = -1, .output_fds = { -1, -1 } };
	int status = launch(&monitor);
	if (status < 0) {
		daemon_send(theirs, json_pack("{si}", "errno", -status));
		_exit(EXIT_FAILURE);
	}
	add_follower(&monitor, &theirs);
	attend(&monitor);
	_exit(EXIT_SUCCESS);
}
