#include "init/command.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/affinity.h"
#include "base/clock.h"
#include "base/fd.h"
#include "init/messages.h"

/* A stopped process can have a timer wake it, so while all should be stopped, we say it again. */
#define STOP_AGAIN_MS 20
#define WAIT_MAX_MS 60000
#define UNREAD_BYTES_MAX 16384

struct reaper {
	int channel_fd, terminal_fd;
	pid_t command;
	int status;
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
static int execute(const struct init_config *config)
{
	char *const *argv = (char *const *)config->argv, *const *envp = (char *const *)config->envp;
	if (strchr(argv[0], '/')) {
		execvpe(argv[0], argv, envp);
		return errno;
	}

	int reason = ENOENT;
	for (const char *folder = search_path(config->envp);; folder++) {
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
_Noreturn static void become_command(const struct init_config *config,
				     const struct affinity *affinity, int channel_fd,
				     int terminal_fd)
{
	sigset_t none;
	sigemptyset(&none);
	bool failed = !affinity_restore(affinity) ||
		      (config->shield_init && config->shield_init() < 0) || setpgid(0, 0) < 0 ||
		      (terminal_fd >= 0 && tcsetpgrp(terminal_fd, getpid()) < 0) ||
		      sigprocmask(SIG_SETMASK, &none, NULL) < 0;
	int error = failed ? errno : execute(config);
	init_send(channel_fd,
		  (struct init_message){ FROM_INIT_EXEC_FAILED, .exec_failed = { error } });
	_exit(1);
}

static pid_t start_command(const struct init_config *config, int channel_fd, int terminal_fd)
{
	struct affinity affinity;
	affinity_pin(&affinity);
	pid_t pid = vfork(); /* NOLINT(*vfork): the child only makes system calls */
	if (pid == 0)
		become_command(config, &affinity, channel_fd, terminal_fd); /* NOLINT(*Vfork) */
	int reason = errno;
	affinity_restore(&affinity);
	errno = reason;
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
			return;
		}
		/* A flood of stops must leave room in the channel for the last message. */
		int unread = 0;
		if (WSTOPSIG(status) == SIGTSTP || !reaper->all_stopped)
			if (ioctl(reaper->channel_fd, TIOCOUTQ, &unread) == 0 &&
			    unread < UNREAD_BYTES_MAX)
				init_send_signal(reaper->channel_fd, FROM_INIT_STOPPED,
						 WSTOPSIG(status));
	}
}

void command_signal_all(int signal, bool *all_stopped)
{
	kill(-1, signal);
	if (signal == SIGSTOP || signal == SIGCONT)
		*all_stopped = signal == SIGSTOP;
}

static bool obey(struct reaper *reaper)
{
	struct init_message message;
	if (init_receive(reaper->channel_fd, INIT_RUNS_COMMAND, &message) < 0)
		return false;

	if (message.kind == TO_INIT_SIGNAL_ALL) {
		/* A shell that woke before its job would take the job for stopped. */
		pid_t job = message.signal.number == SIGCONT ? tcgetpgrp(reaper->terminal_fd) : 0;
		if (job > 1)
			kill(-job, SIGCONT);
		command_signal_all(message.signal.number, &reaper->all_stopped);
	} else if (message.kind == TO_REAPER_HANG_UP && reaper->terminal_fd >= 0) {
		kill(reaper->command, SIGHUP);
	} else if (message.kind == TO_REAPER_KEY) {
		pid_t job = tcgetpgrp(reaper->terminal_fd);
		kill(job > 1 ? -job : -reaper->command, message.signal.number);
	} else if (message.kind == TO_INIT_SIGNAL) {
		if (getpgid(reaper->command) != reaper->command)
			kill(reaper->command, message.signal.number);
		kill(-reaper->command, message.signal.number);
	}
	init_close_fds(&message);
	return true;
}

int command_wait(int channel_fd, int signal_fd, uint64_t deadline_ms, bool all_stopped)
{
	if (all_stopped)
		kill(-1, SIGSTOP);
	uint64_t wait_ms = all_stopped ? STOP_AGAIN_MS : WAIT_MAX_MS;
	if (deadline_ms > 0)
		wait_ms = min_u64(wait_ms, excess(deadline_ms, clock_now_ms()));

	struct pollfd fds[] = { { channel_fd, POLLIN }, { signal_fd, POLLIN } };
	if (wait_ms == 0 || (poll(fds, COUNT_OF(fds), (int)wait_ms) < 0 && errno != EINTR))
		return -1;
	struct signalfd_siginfo info;
	while (fds[1].revents && read(signal_fd, &info, sizeof(info)) < 0 && errno == EINTR)
		continue;
	return fds[0].revents != 0;
}

int command_watch_children(struct error *err)
{
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	signal(SIGCHLD, SIG_DFL);
	int fd = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
	return fd < 0 ? fail(err, -errno, "watch for the command's end") : fd;
}

int command_fail_to_start(struct error *err)
{
	return fail(err, -errno, "start the command") == -EAGAIN
		       ? error_advise(err, "The sandbox has as many processes as --pids allows")
		       : err->code;
}

int command_run(const struct init_config *config, int channel_fd, int terminal_fd,
		struct error *err)
{
	AUTO_CLOSE int signal_fd = command_watch_children(err);
	if (signal_fd < 0)
		return signal_fd;
	struct reaper reaper = { channel_fd, terminal_fd,
				 start_command(config, channel_fd, terminal_fd),
				 COMMAND_ABANDONED };
	if (reaper.command < 0)
		return command_fail_to_start(err);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		close(fd);
	while (reaper.status == COMMAND_ABANDONED) {
		int news = command_wait(channel_fd, signal_fd, config->deadline_ms,
					reaper.all_stopped);
		if (news < 0 || (news > 0 && !obey(&reaper)))
			break;
		reap(&reaper);
	}
	return reaper.status;
}

void command_report_end(int channel_fd, int status, const struct error *err)
{
	if (status < 0)
		init_send_failure(channel_fd, err);
	else
		init_send(channel_fd,
			  (struct init_message){
				  FROM_INIT_EXITED,
				  .exited = { status == COMMAND_ABANDONED ? SIGKILL : status } });
}
