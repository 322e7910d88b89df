#include "net/source.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/program.h"
#include "net/login/lend.h"
#include "net/source_messages.h"
#include "result/result.h"

#define COMMAND_S 120 /* someone may have to unlock a vault */
#define OUTPUT_BYTES_MAX (64 * KIB)
#define WORD_ENDS " \t\n;|&<>()'\"=`"

static bool is_writable(struct pool *pool, const struct plan *plan, const char *path)
{
	struct resolved place;
	if (path[0] != '/')
		return false;
	resolve_path(pool, path, &place);
	return path_holder(place.path, &plan->writable) ||
	       resolved_link_in(&place, &plan->writable);
}

static int check_words(struct pool *pool, const struct plan *plan, const char *command,
		       struct error *err)
{
	for (size_t size; *(command += strspn(command, WORD_ENDS)); command += size) {
		const char *word = pool_copy(pool, command, size = strcspn(command, WORD_ENDS));
		const char *in_home = after_prefix(word, "~/") ?: after_prefix(word, "$HOME/");
		if (is_writable(pool, plan,
				in_home ? path_join(pool, plan->host.home, in_home) : word))
			return refuse(
				err,
				"its command names %s, which the sandbox could change. Keep that outside the project",
				word);
	}
	return 0;
}

/* Ours, without the paths and the entries of search paths that the sandbox can write to. */
static struct strings list_variables(struct pool *pool, const struct plan *plan)
{
	struct strings variables = { 0 };
	for (char **item = environ; *item; item++) {
		AUTO_TEXT struct text kept = { 0 };
		char *rest = (char *)pool_string(pool, *item);
		const char *name = strsep(&rest, "=");
		for (const char *entry; (entry = strsep(&rest, ":"));)
			if (!is_writable(pool, plan, entry))
				text_printf(&kept, "%c%s", kept.size > 0 ? ':' : '=', entry);
		pool->failed |= kept.failed;
		if (kept.size > 0)
			strings_add(pool, &variables, pool_printf(pool, "%s%s", name, kept.data));
	}
	strings_add(pool, &variables, "PWD=/");
	return variables;
}

/* Its standard error is dropped, since the value could be there. Returns a pid. */
static pid_t spawn(const char *command, const struct strings *variables, int output_fd,
		   bool has_terminal)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	if (posix_spawnattr_init(&attributes) != 0 || posix_spawn_file_actions_init(&actions) != 0)
		return -ENOMEM;
	sigset_t none, all;
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						      (has_terminal ? 0 : POSIX_SPAWN_SETSID));
	bool is_arranged = !posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO) &&
			   !posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
							     O_RDONLY, 0) &&
			   !posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null",
							     O_WRONLY, 0) &&
			   !posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1) &&
			   !posix_spawn_file_actions_addchdir_np(&actions, "/");
	pid_t pid = 0;
	int error = is_arranged ? posix_spawn(&pid, "/bin/sh", &actions, &attributes,
					      (char *[]){ "sh", "-c", (char *)command, NULL },
					      (char *const *)variables->items)
				: ENOMEM;
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return error ? -error : pid;
}

/* Reads until the command exits, since a daemon that it starts may keep the pipe open. */
static int collect(pid_t pid, int output_fd, int channel_fd, struct text *output, struct error *err)
{
	AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (pidfd < 0)
		return fail(err, -errno, "wait for its command");
	struct pollfd waits[] = { { output_fd, POLLIN }, { pidfd, POLLIN }, { channel_fd, 0 } };
	for (uint64_t end_ms = clock_now_ms() + COMMAND_S * UINT64_C(1000);;) {
		int count = poll(waits, COUNT_OF(waits), (int)excess(end_ms, clock_now_ms()));
		if (count < 0 && errno == EINTR)
			continue;
		if (count <= 0 || waits[2].revents)
			return refuse(err, "its command did not end within %d seconds", COMMAND_S);
		if (!waits[0].revents)
			return 0;
		char bytes[4 * KIB];
		ssize_t size = read(output_fd, bytes, sizeof(bytes));
		if (size <= 0)
			waits[0].fd = -1;
		else
			text_add(output, bytes, (size_t)size);
		if (output->size > OUTPUT_BYTES_MAX || output->failed)
			return refuse(err, "its command printed more than %d KiB",
				      (int)(OUTPUT_BYTES_MAX / KIB));
	}
}

/* `channel_fd` is -1 for a command that has the terminal. Else its closing ends the command. */
static int capture(const char *command, const struct strings *variables, int channel_fd,
		   struct text *output, struct error *err)
{
	int ends[2], how = 0;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail(err, -errno, "run its command");
	AUTO_CLOSE int output_fd = ends[0];
	pid_t pid = spawn(command, variables, ends[1], channel_fd < 0);
	close(ends[1]);
	if (pid < 0)
		return fail(err, pid, "run its command");

	int status = collect(pid, output_fd, channel_fd, output, err);
	if (status < 0)
		kill(channel_fd < 0 ? pid : -pid, SIGKILL);
	while (waitpid(pid, &how, 0) < 0 && errno == EINTR)
		continue;
	if (status < 0 || how == 0)
		return status;

	/* By hand it might well be found, in the project. */
	if (WIFEXITED(how) && WEXITSTATUS(how) == EXIT_NOT_FOUND)
		return refuse(err,
			      "its command names a program that was not found (status %d). "
			      "It runs in /, with the project taken off its PATH",
			      EXIT_NOT_FOUND);
	return refuse(err, "its command %s %d. To see why, run it by hand, in /",
		      WIFEXITED(how) ? "exited with status" : "was ended by signal",
		      WIFEXITED(how) ? WEXITSTATUS(how) : WTERMSIG(how));
}

/* The value is the first line that has anything, as password stores put notes after it. */
static int read_value(struct pool *pool, const struct text *output, const char **value,
		      struct error *err)
{
	const char *line = after_prefix(text_string(output), "\xef\xbb\xbf") ?: text_string(output);
	line += strspn(line, " \t\r\n");
	size_t size = strcspn(line, "\r\n");
	while (size > 0 && strchr(" \t", line[size - 1]))
		size--;
	if (strlen(text_string(output)) != output->size)
		return refuse(err, "what its command printed is not text");
	if (size == 0)
		return refuse(err, "its command printed nothing");
	*value = pool_copy(pool, line, size);
	return pool_check(pool, err) ?: network_check_secret(*value, err);
}

static int run(struct pool *pool, const struct plan *plan, const struct secret_source *source,
	       int channel_fd, const char **value, struct error *err)
{
	AUTO_TEXT struct text output = { 0 };
	struct strings variables = list_variables(pool, plan);
	if (check_words(pool, plan, source->command, err) < 0 || pool_check(pool, err) < 0 ||
	    capture(source->command, &variables, channel_fd, &output, err) < 0 ||
	    read_value(pool, &output, value, err) < 0)
		return error_prefix(err, "--secret-from %s", source->variable);
	return 0;
}

int source_run(struct pool *pool, const struct plan *plan, const struct secret_source *source,
	       const char **value, struct error *err)
{
	return run(pool, plan, source, -1, value, err);
}

int source_capture(struct pool *pool, const struct plan *plan, const char *command,
		   struct text *output, struct error *err)
{
	struct strings variables = list_variables(pool, plan);
	return pool_check(pool, err) ?: capture(command, &variables, -1, output, err);
}

/* The broker has read hostile bytes, so it never names a command, a host or a file. */
static bool serve_one(const struct plan *plan, struct loan *loan, int channel_fd)
{
	struct source_message request, reply = { FROM_SOURCE_VALUE, .answer = { 0 } };
	if (channel_receive(channel_fd, &SOURCE_PROTOCOL, SOURCE_SERVES, &request) < 0)
		return false;
	const struct agent_login *login = plan->policy->network.login;
	if (request.kind == TO_SOURCE_GRANT)
		return login && loan_grant(loan, plan, &request.request, &reply) &&
		       channel_send(channel_fd, &SOURCE_PROTOCOL, &reply, -1) == 0;
	if (login && same(request.renew.variable, login->secret_name)) {
		loan_renew(loan, plan, &reply);
		return channel_send(channel_fd, &SOURCE_PROTOCOL, &reply, -1) == 0;
	}
	const struct secret_source *source =
		network_find_source(&plan->policy->network, request.renew.variable);
	if (!source)
		return false;

	AUTO_POOL struct pool pool = { 0 };
	struct error err;
	const char *text = err.text;
	if (run(&pool, plan, source, channel_fd, &text, &err) < 0) {
		reply.kind = FROM_SOURCE_FAILED;
		text = err.text;
	}
	snprintf(reply.answer.variable, sizeof(reply.answer.variable), "%s", source->variable);
	snprintf(reply.answer.text, sizeof(reply.answer.text), "%s", text);
	return channel_send(channel_fd, &SOURCE_PROTOCOL, &reply, -1) == 0;
}

/* It lives to end its command when hutch is killed. */
static void serve(const void *plan, int channel_fd)
{
	signal(SIGCHLD, SIG_DFL);
	struct loan loan = { "" };
	while (serve_one(plan, &loan, channel_fd))
		continue;
}

int source_start(const struct plan *plan, int *channel_fd, struct error *err)
{
	int pidfd = program_fork_server(serve, plan, -1, channel_fd);
	return pidfd < 0 ? fail(err, pidfd, "prepare to renew secrets") : pidfd;
}
