#include "init/exec.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/dir.h"
#include "init/ancestry.h"
#include "init/command.h"

/* Processes that outrun a sweep for this long take all the others with them. */
#define SWEEP_TIMEOUT_MS 5000

struct host {
	int channel_fd;
	struct {
		int number;
		pid_t pid;
	} reapers[EXECS_MAX];
	size_t count;
	int last_number;
	uint64_t deadline_ms;
	bool is_supervised; /* the server now checks that they stay stopped */
	bool all_stopped, is_ending, has_orphans;
};

struct exec_usage exec_usage_of_children(void)
{
	struct rusage usage = { 0 };
	getrusage(RUSAGE_CHILDREN, &usage);
	return (struct exec_usage){ clock_cpu_ms(&usage), (uint64_t)usage.ru_maxrss * KIB };
}

/* Returns `count` if there is none. */
static size_t find_reaper(const struct host *host, pid_t pid)
{
	size_t at = 0;
	while (at < host->count && host->reapers[at].pid != pid)
		at++;
	return at;
}

/* Returns whether any child is left. */
static bool reap(struct host *host)
{
	int status;
	pid_t pid;
	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
		size_t at = find_reaper(host, pid);
		if (at < host->count && WIFSTOPPED(status) && !host->all_stopped)
			kill(pid, SIGCONT);
		if (at == host->count || WIFSTOPPED(status))
			continue;
		host->reapers[at] = host->reapers[--host->count];
		host->has_orphans |= status != 0;
	}
	return pid == 0;
}

/* With no subreapers, init is also the parent of what the listed commands have left running. */
static bool is_claimed(const struct host *host, pid_t pid)
{
	int number = ancestry_is_needed() ? ancestry_of(pid) : -1;
	for (size_t at = 0; at < host->count; at++)
		if (host->reapers[at].pid == pid || host->reapers[at].number == number)
			return true;
	return false;
}

/* One that has died is found too until it is reaped, so its own children can't be missed. */
static bool kill_orphans(const struct host *host)
{
	bool found = false;

	/* The filter knows no openat2(), which dir_open() needs. */
	AUTO_DIR struct dir dir = { open_trusted(AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY) };
	for (const char *name; (name = dir_next(&dir));) {
		char path[32], text[256];
		pid_t pid = (pid_t)strtol(name, NULL, 10);
		snprintf(path, sizeof(path), "%d/stat", pid);
		char *rest = pid > 1 && read_small(dir.fd, path, text, sizeof(text)) > 0
				     ? stat_field(text, STAT_FIELD_PARENT)
				     : NULL;
		if (!rest || strtol(rest, &rest, 10) != 1 || is_claimed(host, pid))
			continue;
		pid_t group = (pid_t)strtol(rest, NULL, 10);
		if (group > 1)
			kill(-group, SIGKILL);
		kill(pid, SIGKILL);
		found = true;
	}
	return found || dir.fd < 0 || dir.error < 0;
}

static void sweep(struct host *host)
{
	for (uint64_t end_ms = clock_now_ms() + SWEEP_TIMEOUT_MS; kill_orphans(host); reap(host)) {
		if (clock_now_ms() >= end_ms) {
			kill(-1, SIGKILL);
			break;
		}
		clock_sleep_ms(1);
	}
	host->has_orphans = false;
}

static void start_exec(struct host *host, const struct exec_message *request)
{
	host->last_number = request->number;
	pid_t pid = host->count < EXECS_MAX ? fork() : -1;
	if (pid == 0)
		reaper_run(request);
	if (pid > 0) {
		host->reapers[host->count].number = request->number;
		host->reapers[host->count++].pid = pid;
		return;
	}

	struct error err;
	if (host->count < EXECS_MAX)
		command_fail_to_start(&err);
	else
		refuse_as(&err, ERROR_BUSY, "%d commands are running in this sandbox already",
			  EXECS_MAX);
	init_send_failure(request->channel_fd, &err);
}

/* Once it is off the list, a reaper is an orphan like any other. */
static void end_exec(struct host *host, const struct end_exec_message *request)
{
	uint64_t before_ms = exec_usage_of_children().cpu_ms;
	for (size_t at = 0; at < host->count; at++)
		if (host->reapers[at].number == request->number)
			host->reapers[at] = host->reapers[--host->count];
	sweep(host);
	struct exec_usage usage = { exec_usage_of_children().cpu_ms - before_ms };
	init_send(request->channel_fd,
		  (struct init_message){ FROM_INIT_EXITED, .exited = { SIGKILL, usage } });
}

static bool obey(struct host *host)
{
	struct init_message message;
	int status = init_receive(host->channel_fd, INIT_SERVES_EXECS, &message);
	if (status < 0)
		return status == -EMFILE;
	if (message.kind == TO_INIT_EXEC) {
		start_exec(host, &message.exec);
	} else if (message.kind == TO_INIT_END_EXEC) {
		end_exec(host, &message.end_exec);
	} else if (message.kind == TO_INIT_DEADLINE) {
		host->deadline_ms = message.deadline.at_ms;
	} else if (message.kind == TO_INIT_SIGNAL_ALL) {
		command_signal_all(message.signal.number, &host->all_stopped);
		host->is_supervised = message.signal.number == 0;
		host->is_ending |=
			message.signal.number == SIGTERM || message.signal.number == SIGKILL;
	}
	init_close_fds(&message);
	return true;
}

int exec_serve(const struct init_config *config, int channel_fd, struct error *err)
{
	AUTO_CLOSE int signal_fd = command_watch_children(err);
	if (signal_fd < 0)
		return signal_fd;
	struct host host = { .channel_fd = channel_fd, .deadline_ms = config->deadline_ms };
	int told_number = 0;
	for (int news; (news = command_wait(channel_fd, signal_fd, host.deadline_ms,
					    host.all_stopped && !host.is_supervised)) >= 0;) {
		if (news > 0 && !obey(&host))
			break;
		bool is_idle = !reap(&host);
		while (host.has_orphans) {
			sweep(&host);
			is_idle = !reap(&host);
		}
		if (is_idle && host.is_ending)
			return 0;
		if (is_idle && told_number != host.last_number) {
			told_number = host.last_number;
			init_send(channel_fd,
				  (struct init_message){ FROM_INIT_IDLE, .idle = { told_number } });
		}
	}
	return SIGKILL;
}
