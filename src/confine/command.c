#include "confine/command.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "confine/channel.h"

/* A stopped process can have a timer wake it, so while all should be stopped, we say it again. */
#define STOP_AGAIN_MS 20
#define WAIT_MAX_MS 60000
#define UNREAD_BYTES_MAX 16384

struct reaper {
	int channel_fd, terminal_fd;
	pid_t command;
	int status;
	bool command_ended;
	bool all_stopped;
};

static const char *search_path(const char *const *envp)
{
	for (; *envp; envp++)
		if (after_prefix(*envp, "PATH="))
			return *envp + strlen("PATH=");
	return "";
}

/* Like execvpe(), but it searches the command's PATH, not ours. Returns an errno. */
static int execute(const struct orders *orders)
{
	char *const *argv = (char *const *)orders->argv, *const *envp = (char *const *)orders->envp;
	if (strchr(argv[0], '/')) {
		execvpe(argv[0], argv, envp);
		return errno;
	}

	int reason = ENOENT;
	for (const char *folder = search_path(orders->envp);; folder++) {
		char path[PATH_MAX];
		int size = (int)strcspn(folder, ":");
		struct stat st;
		if (snprintf(path, sizeof(path), "%.*s/%s", size ? size : 1, size ? folder : ".",
			     argv[0]) < (int)sizeof(path) &&
		    stat(path, &st) == 0 && !S_ISDIR(st.st_mode)) {
			execvpe(path, argv, envp);
			reason = errno;
			if (reason != EACCES && reason != ENOENT)
				return reason;
		}
		folder += size;
		if (*folder == '\0')
			return reason;
	}
}

/* In a process group of its own, the command can be stopped from the keyboard. */
_Noreturn static void become_command(const struct orders *orders, int channel_fd, int terminal_fd)
{
	sigset_t none;
	sigemptyset(&none);
	bool failed = setpgid(0, 0) < 0 ||
		      (terminal_fd >= 0 && tcsetpgrp(terminal_fd, getpid()) < 0) ||
		      sigprocmask(SIG_SETMASK, &none, NULL) < 0;
	channel_tell(channel_fd, MESSAGE_EXEC_FAILED, failed ? errno : execute(orders));
	_exit(1);
}

static pid_t start_command(const struct orders *orders, int channel_fd, int terminal_fd)
{
	pid_t pid = vfork(); /* NOLINT(*vfork): the child only makes system calls */
	if (pid == 0)
		become_command(orders, channel_fd, terminal_fd); /* NOLINT(*Vfork) */
	return pid;
}

static void reap(struct reaper *reaper)
{
	int status;
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
		if (pid != reaper->command)
			continue;
		if (!WIFSTOPPED(status)) {
			reaper->status = status;
			reaper->command_ended = true;
			return;
		}
		/* A flood of stops must leave room in the channel for the last message. */
		int unread = 0;
		if (WSTOPSIG(status) == SIGTSTP || !reaper->all_stopped)
			if (ioctl(reaper->channel_fd, TIOCOUTQ, &unread) == 0 &&
			    unread < UNREAD_BYTES_MAX)
				channel_tell(reaper->channel_fd, MESSAGE_STOPPED, WSTOPSIG(status));
	}
}

static bool obey(struct reaper *reaper)
{
	struct message message;
	if (channel_receive(reaper->channel_fd, &message) < 0)
		return false;

	if (message.kind == MESSAGE_SIGNAL_ALL) {
		/* A shell that woke before its job would take the job for stopped. */
		pid_t job = message.value == SIGCONT ? tcgetpgrp(reaper->terminal_fd) : 0;
		if (job > 1)
			kill(-job, SIGCONT);
		kill(-1, message.value);
		if (message.value == SIGSTOP || message.value == SIGCONT)
			reaper->all_stopped = message.value == SIGSTOP;
	} else if (message.kind == MESSAGE_SIGNAL) {
		if (getpgid(reaper->command) != reaper->command)
			kill(reaper->command, message.value);
		kill(-reaper->command, message.value);
	}
	return true;
}

static void serve(struct reaper *reaper, int signal_fd, uint64_t deadline_ms)
{
	while (!reaper->command_ended) {
		uint64_t wait_ms = reaper->all_stopped ? STOP_AGAIN_MS : WAIT_MAX_MS;
		if (deadline_ms > 0)
			wait_ms = min_u64(wait_ms, excess(deadline_ms, clock_now_ms()));

		struct pollfd fds[] = { { .fd = reaper->channel_fd, .events = POLLIN },
					{ .fd = signal_fd, .events = POLLIN } };
		if (wait_ms == 0 ||
		    (poll(fds, COUNT_OF(fds), (int)wait_ms) < 0 && errno != EINTR) ||
		    (fds[0].revents && !obey(reaper)))
			return;

		struct signalfd_siginfo info;
		if (fds[1].revents && read(signal_fd, &info, sizeof(info)) > 0)
			reap(reaper);
		if (reaper->all_stopped)
			kill(-1, SIGSTOP);
	}
}

int command_run(const struct orders *orders, int channel_fd, int terminal_fd, struct error *err)
{
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	signal(SIGCHLD, SIG_DFL);
	AUTO_CLOSE int signal_fd = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signal_fd < 0)
		return fail(err, -errno, "watch for the command's end");

	struct reaper reaper = { .channel_fd = channel_fd,
				 .terminal_fd = terminal_fd,
				 .status = SIGKILL };
	reaper.command = start_command(orders, channel_fd, terminal_fd);
	if (reaper.command < 0)
		return fail(err, -errno, "start the command");
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		close(fd);
	serve(&reaper, signal_fd, orders->deadline_ms);

	/* The kernel would end them when we exit, but then their processor time would be lost. */
	kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		continue;
	channel_tell(channel_fd, MESSAGE_EXITED, reaper.status);
	return 0;
}
