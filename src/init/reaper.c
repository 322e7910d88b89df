#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/lists.h"
#include "init/ancestry.h"
#include "init/command.h"
#include "init/exec.h"

#define LOOK_AGAIN_MS 1000

enum wait_slot {
	WAIT_CHILDREN,
	WAIT_CHANNEL,
	WAIT_MASTER,
	WAIT_OUTPUT,
	WAIT_ERROR,
	WAIT_COUNT
};

static bool has_children(void)
{
	pid_t pid;
	while ((pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
		continue;
	return pid == 0 || (ancestry_is_needed() && ancestry_has_others());
}

/* Once the caller has taken the last of the command's output, it leaves its ends to us. */
static void take_leftovers(struct pollfd *waits, int master_fd)
{
	struct init_message message;
	if (init_receive(waits[WAIT_CHANNEL].fd, INIT_RUNS_COMMAND, &message) < 0) {
		close_fd(&waits[WAIT_CHANNEL].fd);
		waits[WAIT_MASTER].fd = master_fd;
		return;
	}
	if (message.kind == TO_REAPER_LEFTOVERS) {
		waits[WAIT_OUTPUT].fd = message.leftovers.output_fd;
		waits[WAIT_ERROR].fd = message.leftovers.error_fd;
	}
}

/* A service would die or hang if no one read what it writes. */
static void linger(int channel_fd, int master_fd)
{
	struct pollfd waits[WAIT_COUNT];
	for (size_t i = 0; i < WAIT_COUNT; i++)
		waits[i] = (struct pollfd){ -1, POLLIN };
	waits[WAIT_CHILDREN].fd = command_watch_children(&(struct error){ 0 });
	waits[WAIT_CHANNEL].fd = channel_fd;
	int wait_ms = ancestry_is_needed() ? LOOK_AGAIN_MS : -1;
	while (has_children() && (poll(waits, WAIT_COUNT, wait_ms) >= 0 || errno == EINTR)) {
		char bytes[16 * KIB];
		for (size_t i = 0; i < WAIT_COUNT; i++) {
			if (waits[i].revents && i == WAIT_CHANNEL)
				take_leftovers(waits, master_fd);
			else if (waits[i].revents && read(waits[i].fd, bytes, sizeof(bytes)) <= 0 &&
				 (waits[i].revents & ~POLLIN))
				waits[i].fd = -1;
		}
	}
}

static int prepare(const struct exec_message *request, struct init_config *config,
		   struct pool *pool, int *master_fd, int *terminal_fd, struct error *err)
{
	struct strings parts[EXEC_PART_COUNT] = { 0 };
	int status = lists_read(pool, request->lists_fd, parts, EXEC_PART_COUNT);
	if (status == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
		status = errno == EINVAL ? ancestry_begin(request->number) : -errno;
	if (status < 0)
		return fail(err, status, "take the command over");
	*config = (struct init_config){ .argv = parts[EXEC_ARGUMENTS].items,
					.envp = parts[EXEC_VARIABLES].items,
					.directory = strings_first(&parts[EXEC_DIRECTORY]) ?: "" };
	if (chdir(config->directory) < 0)
		return fail(err, -errno, "enter %s", config->directory);

	struct session session = request->session;
	for (size_t i = 0; i < COUNT_OF(session.streams); i++)
		session.streams[i] =
			request->streams[i] < 0 ? STREAM_TERMINAL : request->streams[i];
	if (session_start(&session, master_fd, terminal_fd, err) < 0)
		return err->code;

	status = close_others((int[]){ request->channel_fd, *master_fd, *terminal_fd }, 3);
	if (status == 0)
		status = init_send(
			request->channel_fd,
			(struct init_message){ FROM_INIT_STARTED, .started = { *master_fd } });
	return status < 0 ? fail(err, status, "take the command over") : 0;
}

/* An exit status other than 0 has init end all that is left. */
void reaper_run(const struct exec_message *request)
{
	struct pool pool = { 0 };
	struct init_config config;
	struct error err;
	int channel_fd = request->channel_fd, master_fd = -1, terminal_fd = -1;
	int status = prepare(request, &config, &pool, &master_fd, &terminal_fd, &err);
	if (status == 0)
		status = command_run(&config, channel_fd, terminal_fd, &err);
	if (status < 0)
		init_send_failure(channel_fd, &err);
	if (status < 0 || status == COMMAND_ABANDONED)
		_exit(EXIT_FAILURE);

	bool leaves_processes = has_children();
	struct exited_message exited = { status, exec_usage_of_children() };
	exited.usage.leaves_processes = leaves_processes;
	if (init_send(channel_fd, (struct init_message){ FROM_INIT_EXITED, .exited = exited }) < 0)
		_exit(EXIT_FAILURE);
	linger(channel_fd, master_fd);
	_exit(EXIT_SUCCESS);
}
