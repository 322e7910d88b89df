/* E2B's process service. Each command has a monitor, which these ask. */
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/lists.h"
#include "front/envd/daemon.h"
#include "front/envd/monitor.h"
#include "front/envd/routes.h"
#include "init/sudo.h"

static int ask(long long pid, enum monitor_request what)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int fd = daemon_connect(pool_printf(&pool, MONITOR_PREFIX "%lld", pid));
	if (fd < 0)
		return fd;
	return write_all(fd, &(char){ (char)what }, 1) < 0 ? -ESRCH : take_fd(&fd);
}

static json_t *describe_all(struct request *request)
{
	json_t *all = json_array();
	const struct strings pids = daemon_list(&request->pool, MONITOR_PREFIX);
	for (size_t i = 0; i < pids.count; i++) {
		AUTO_CLOSE int fd = ask(strtoll(pids.items[i], NULL, 10), MONITOR_DESCRIBE);
		AUTO_TEXT struct text unread = { 0 };
		json_t *one;
		if (fd >= 0 && daemon_receive(NULL, fd, &unread, 0, &one) > 0)
			json_array_append_new(all, one);
	}
	return all;
}

static long long select_pid(struct request *request, const json_t *message)
{
	const json_t *selector = json_object_get(message, "process"),
		     *tag = json_object_get(selector, "tag");
	json_auto_t *all = tag ? describe_all(request) : NULL;
	for (size_t i = 0; i < json_array_size(all); i++)
		if (json_equal(json_object_get(json_array_get(all, i), "tag"), tag))
			return json_whole(json_array_get(all, i), "pid");
	return json_whole(selector, "pid");
}

static int explain(int status, struct error *err)
{
	if (status == -ESRCH)
		return fail_saying(err, status, "there is no such process");
	if (status == -ENOTTY)
		return refuse(
			err,
			"a process has either a terminal or a standard input, and this one has the other");
	if (status == -EPIPE)
		return fail_saying(err, status,
				   "the process's standard input is closed, or was not asked for");
	return status < 0 ? fail(err, status, "reach the process") : 0;
}

/* Takes the connection over, or the failure to make one. */
static int conclude(int connection_fd, struct error *err)
{
	AUTO_CLOSE int fd = connection_fd;
	int status = fd;
	if (fd >= 0)
		shutdown(fd, SHUT_WR);
	if (fd >= 0 && read(fd, &status, sizeof(status)) != sizeof(status))
		status = -ESRCH;
	return explain(status, err);
}

static int follow(struct request *request, int fd, uint64_t deadline_ms, struct error *err)
{
	AUTO_TEXT struct text unread = { 0 };
	for (;;) {
		json_auto_t *event = NULL;
		int status =
			fd < 0 ? fd : daemon_receive(request, fd, &unread, deadline_ms, &event);
		status = -(int)json_whole(event, "errno") ?: status;
		if (status == -ETIMEDOUT)
			return fail_saying(err, status, "the time is up");
		if (status < 0)
			return explain(status, err);
		reply_message(request, status > 0 ? json_pack("{sO}", "event", event)
						  : json_pack("{s{s{}}}", "event", "keepalive"));
		if (json_object_get(event, "end"))
			return 0;
	}
}

static int set_variables(json_t *variables, struct error *err)
{
	const char *name;
	json_t *value;
	json_object_foreach (variables, name, value)
		if (!json_is_string(value) || setenv(name, json_string_value(value), true) < 0)
			return refuse(err, "'%.64s' can't be set as a variable", name);
	return 0;
}

static struct winsize read_size(const json_t *message)
{
	const json_t *size = json_object_get(json_object_get(message, "pty"), "size");
	return (struct winsize){ (uint16_t)json_whole(size, "rows"),
				 (uint16_t)json_whole(size, "cols") };
}

/* sudo would set these by itself. */
static void add_sudo(struct request *request, const json_t *variables, struct command *command)
{
	static const char *const KEPT[] = { "PATH", "HOME", "SHELL" };
	struct pool *pool = &request->pool;
	const char *sudo = SUDO_PATH;
	const char *const words[] = { sudo, "-u", request->user.name, "-D", command->folder };
	for (size_t i = 0; i < COUNT_OF(words); i++)
		strings_add(pool, &command->words, words[i]);
	for (size_t i = 0; i < COUNT_OF(KEPT); i++)
		if (json_object_get(variables, KEPT[i]) || json_object_get(request->env, KEPT[i]))
			strings_add(pool, &command->words,
				    pool_printf(pool, "%s=%s", KEPT[i], getenv(KEPT[i])));
	strings_add(pool, &command->words, "--");
	command->folder = NULL;
}

static int read_command(struct request *request, json_t *message, struct command *command,
			struct error *err)
{
	struct pool *pool = &request->pool;
	json_t *config = json_object_get(message, "process"),
	       *variables = json_object_get(config, "envs");
	const json_t *arguments = json_object_get(config, "args");
	*command = (struct command){
		.folder = user_path(pool, &request->user, json_text(config, "cwd")),
		.has_stdin = !json_is_false(json_object_get(message, "stdin")),
		.has_terminal = json_is_object(json_object_get(message, "pty")),
		.size = read_size(message),
		.timeout_ms = request->timeout_ms,
		.description = json_pack("{sO* sO*}", "config", config, "tag",
					 json_object_get(message, "tag")),
	};
	struct stat st;
	if (stat(command->folder, &st) < 0 ? errno != EACCES : !S_ISDIR(st.st_mode))
		return refuse(err, "cwd '%s' does not exist", command->folder);
	setenv("PWD", command->folder, true);
	if (set_variables(request->env, err) < 0 || set_variables(variables, err) < 0)
		return err->code;
	if (!request->user.is_default)
		add_sudo(request, variables, command);
	strings_add(pool, &command->words, json_text(config, "cmd"));
	for (size_t i = 0; i < json_array_size(arguments); i++) {
		const char *word = json_string_value(json_array_get(arguments, i));
		if (!word)
			return refuse(err, "args must be strings");
		strings_add(pool, &command->words, word);
	}
	return pool_check(pool, err);
}

int processes_start(struct request *request, json_t *message, struct error *err)
{
	struct command command;
	if (read_command(request, message, &command, err) < 0)
		return err->code;
	AUTO_CLOSE int fd = monitor_start(&command);
	int status = follow(request, fd, 0, err);
	if (status < 0 && !request->has_replied)
		return refuse(err, "cannot run '%s': %s", strings_first(&command.words),
			      error_reason(status));
	return status;
}

int processes_connect(struct request *request, json_t *message, struct error *err)
{
	AUTO_CLOSE int fd = ask(select_pid(request, message), MONITOR_FOLLOW);
	return follow(request, fd, request->timeout_ms ? clock_now_ms() + request->timeout_ms : 0,
		      err);
}

int processes_list(struct request *request, json_t *message, struct error *err)
{
	(void)message, (void)err;
	request->answer = json_pack("{so}", "processes", describe_all(request));
	return 0;
}

int processes_update(struct request *request, json_t *message, struct error *err)
{
	if (!json_object_get(message, "pty"))
		return 0;
	struct winsize size = read_size(message);
	int fd = ask(select_pid(request, message), MONITOR_RESIZE);
	write_all(fd, &size, sizeof(size));
	return conclude(fd, err);
}

static int send_input(long long pid, const json_t *input, struct error *err)
{
	bool is_typed = json_object_get(input, "pty");
	const char *encoded = json_text(input, is_typed ? "pty" : "stdin");
	AUTO_TEXT struct text bytes = { 0 };
	if (!base64_decode(encoded, strlen(encoded), &bytes) || bytes.failed)
		return refuse(err, "the input is not base64");
	int fd = ask(pid, is_typed ? MONITOR_TYPE : MONITOR_STDIN);
	write_all(fd, bytes.data, bytes.size);
	return conclude(fd, err);
}

int processes_send_input(struct request *request, json_t *message, struct error *err)
{
	return send_input(select_pid(request, message), json_object_get(message, "input"), err);
}

int processes_stream_input(struct request *request, json_t *message, struct error *err)
{
	long long pid = 0;
	int status;
	for (; (status = request_read_message(request, &message, err)) > 0; json_decref(message)) {
		const json_t *start = json_object_get(message, "start"),
			     *data = json_object_get(message, "data");
		pid = start ? select_pid(request, start) : pid;
		if (data && send_input(pid, json_object_get(data, "input"), err) < 0)
			return err->code;
	}
	if (status == 0)
		reply_message(request, json_object());
	return status;
}

/* To all of the command's group, so that a shell's children go with it. */
int processes_send_signal(struct request *request, json_t *message, struct error *err)
{
	const char *name = json_text(message, "signal");
	long long number = same(name, "SIGNAL_SIGKILL")   ? SIGKILL
			   : same(name, "SIGNAL_SIGTERM") ? SIGTERM
							  : json_whole(message, "signal");
	if (number < 1 || number >= NSIG)
		return refuse(err, "there is no such signal");
	long long pid = select_pid(request, message);
	AUTO_CLOSE int fd = ask(pid, MONITOR_DESCRIBE);
	return explain(fd < 0 ? fd : kill((pid_t)-pid, (int)number) < 0 ? -errno : 0, err);
}

int processes_close_stdin(struct request *request, json_t *message, struct error *err)
{
	return conclude(ask(select_pid(request, message), MONITOR_CLOSE_STDIN), err);
}
