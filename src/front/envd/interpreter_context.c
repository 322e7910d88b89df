#include "front/envd/interpreter_context.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "front/envd/daemon.h"
#include "front/envd/reply.h"

#define CALLS_MAX 256
#define INTERRUPT_AGAIN_MS 2000

struct call {
	int fd;
	json_t *message;
};

struct context {
	const char *id, *folder;
	const struct language *language;
	int listen_fd, signal_fd;
	struct kernel kernel;
	struct call waiting[CALLS_MAX];
	size_t waiting_count;
	int client_fd;       /* of the present call, until it has all of `answer` or has gone */
	struct text answer;  /* while there is any, the kernel's output waits */
	bool is_busy;        /* the kernel has not ended its call */
	bool has_lost_state; /* and nobody has been told */
	uint64_t interrupt_at_ms;
};

json_t *context_describe(const char *id, const struct language *language, const char *folder)
{
	return json_pack("{ss ss so}", "id", id, "language", language->name, "cwd",
			 json_unicode(folder));
}

/* In ASCII, since the JavaScript SDK decodes each piece of a stream by itself. */
static void put_line(struct text *lines, json_t *message)
{
	char *line = json_dumps(message, JSON_COMPACT | JSON_ENSURE_ASCII);
	if (line)
		text_printf(lines, "%s\n", line);
	free(line);
	json_decref(message);
}

void context_put_error(struct text *lines, const char *name, const char *value)
{
	put_line(lines, json_pack("{ss ss ss ss++}", "type", "error", "name", name, "value", value,
				  "traceback", name, ": ", value));
}

static void drop_front(struct text *text, size_t size)
{
	if (size == text->size)
		text_free(text);
	else
		memmove(text->data, text->data + size, (text->size -= size) + 1);
}

/* Returns false if the other side has closed. */
static bool write_some(int fd, struct text *text)
{
	ssize_t size = write(fd, text->data, text->size);
	if (size > 0)
		drop_front(text, (size_t)size);
	return size >= 0 || errno == EAGAIN;
}

static bool has_listener(const struct context *context)
{
	return context->is_busy && context->client_fd >= 0;
}

static void put_output(struct context *context, enum kernel_output which, const char *bytes,
		       size_t size)
{
	if (size == 0 || !has_listener(context))
		return;
	put_line(&context->answer,
		 json_pack("{ss so sI}", "type", which == KERNEL_STDOUT ? "stdout" : "stderr",
			   "text", json_unicode_bytes(bytes, size), "timestamp",
			   (json_int_t)clock_real_ns()));
}

/* Without a last character of UTF-8 whose end is still to come. */
static size_t whole_characters(const struct text *text)
{
	for (size_t back = 1; back <= 3 && back <= text->size; back++) {
		uint8_t byte = (uint8_t)text->data[text->size - back];
		size_t needed = 1 + (size_t)(byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);
		if ((byte & 0xc0) != 0x80)
			return needed > back ? text->size - back : text->size;
	}
	return text->size;
}

/* Reads what is in the pipe now, and no more, since its writers may never stop. */
static void read_output(struct kernel *kernel, enum kernel_output which)
{
	struct text *unread = &kernel->unread[which];
	int held = 0, *fd = &kernel->output_fds[which];
	ioctl(*fd, FIONREAD, &held);
	size_t most = (size_t)held ?: 1;
	ssize_t size =
		text_reserve(unread, most) ? read(*fd, unread->data + unread->size, most) : 0;
	if (size > 0)
		unread->data[unread->size += (size_t)size] = '\0';
	else if (size == 0)
		close_fd(fd);
}

static void pass_output(struct context *context, bool is_last)
{
	for (enum kernel_output which = KERNEL_STDOUT; which <= KERNEL_STDERR; which++) {
		struct text *unread = &context->kernel.unread[which];
		read_output(&context->kernel, which);
		size_t size = is_last ? unread->size : whole_characters(unread);
		put_output(context, which, unread->data, size);
		drop_front(unread, size);
	}
}

static void end_call(struct context *context)
{
	if (has_listener(context))
		text_put(&context->answer, "\n");
	context->is_busy = false;
}

/* What was printed before an event goes before it. */
static void pass_events(struct context *context)
{
	struct text *unread = &context->kernel.unread[KERNEL_EVENTS];
	size_t scanned = unread->size;
	read_output(&context->kernel, KERNEL_EVENTS);
	for (const char *end;
	     (end = memchr(text_string(unread) + scanned, '\n', unread->size - scanned));
	     scanned = 0) {
		size_t size = (size_t)(end - unread->data) + 1;
		pass_output(context, size == 1);
		if (size == 1)
			end_call(context);
		else if (has_listener(context))
			text_add(&context->answer, unread->data, size);
		drop_front(unread, size);
	}
}

static void fail_call(struct context *context, const char *name, const char *value)
{
	if (has_listener(context))
		context_put_error(&context->answer, name, value);
	end_call(context);
}

static void reap(struct context *context)
{
	struct signalfd_siginfo signal_info;
	siginfo_t info = { 0 };
	if (read(context->signal_fd, &signal_info, sizeof(signal_info)) < 0 ||
	    waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid == 0)
		return;
	pass_events(context);
	pass_output(context, true);
	context->has_lost_state = !has_listener(context) && context->kernel.call_count > 0;
	int status = kernel_stop(&context->kernel);
	AUTO_POOL struct pool pool = { 0 };
	const char *how = WIFEXITED(status)
				  ? pool_printf(&pool, "exit status %d", WEXITSTATUS(status))
				  : pool_printf(&pool, "signal: %s", strsignal(WTERMSIG(status)));
	fail_call(context, "DeadKernelError",
		  pool_printf(&pool, "%s ended (%s), so the context's state is lost",
			      context->language->words[0], how));
}

static void begin_call(struct context *context, const json_t *message)
{
	static const char LOST[] = "hutch: the context's kernel had ended, so its state is lost\n";
	struct kernel *kernel = &context->kernel;
	json_t *env = json_object_get(message, "env");
	const char *code = json_text(message, "code");
	pass_output(context, true);
	if (kernel->call_count == 0 && kernel_is_stale(kernel, env))
		kernel_stop(kernel);
	context->is_busy = true;
	context->interrupt_at_ms = 0;
	if (context->has_lost_state)
		put_output(context, KERNEL_STDERR, LOST, strlen(LOST));
	context->has_lost_state = false;
	int status =
		kernel->pid > 0 ? 0 : kernel_start(kernel, context->language, context->folder, env);
	if (status < 0) {
		fail_call(context, "DeadKernelError", error_reason(status));
		return;
	}
	kernel->call_count += code[0] != '\0';
	put_line(&context->answer, json_pack("{ss sI}", "type", "number_of_executions",
					     "execution_count", kernel->call_count));
	kernel_add_call(kernel, env, json_object_get(message, "env_vars"), code);
	if (kernel->unsent.failed)
		kill(kernel->pid, SIGKILL);
}

/* A call whose client has given up is not run. */
static void take_next_call(struct context *context)
{
	while (!context->is_busy && context->client_fd < 0 && context->waiting_count > 0) {
		struct call call = context->waiting[0];
		memmove(context->waiting, context->waiting + 1,
			--context->waiting_count * sizeof(call));
		context->client_fd = call.fd;
		if (poll(&(struct pollfd){ call.fd, POLLIN }, 1, 0) > 0)
			close_fd(&context->client_fd);
		else
			begin_call(context, call.message);
		json_decref(call.message);
	}
}

static void queue_call(struct context *context, int *fd, json_t *message)
{
	if (context->waiting_count < CALLS_MAX) {
		fcntl(*fd, F_SETFL, O_NONBLOCK);
		context->waiting[context->waiting_count++] =
			(struct call){ take_fd(fd), json_incref(message) };
		return;
	}
	AUTO_TEXT struct text lines = { 0 };
	context_put_error(&lines, "BusyError", "too many calls are waiting for this context");
	text_put(&lines, "\n");
	write_all(*fd, lines.data, lines.size);
}

static void accept_request(struct context *context)
{
	AUTO_CLOSE int fd = accept4(context->listen_fd, NULL, NULL, SOCK_CLOEXEC);
	AUTO_TEXT struct text unread = { 0 };
	json_auto_t *message = NULL;
	if (fd < 0 || daemon_receive(NULL, fd, &unread, 0, &message) <= 0)
		return;
	long long request = json_whole(message, "ask");
	if (request == CONTEXT_EXECUTE) {
		queue_call(context, &fd, message);
		return;
	}
	if (request == CONTEXT_RESTART || request == CONTEXT_REMOVE) {
		kernel_stop(&context->kernel);
		context->has_lost_state = false;
	}
	if (request == CONTEXT_RESTART)
		fail_call(context, "ContextRestarting", "the context was restarted");
	if (request == CONTEXT_REMOVE)
		close_fd(&context->listen_fd);
	daemon_send(fd, context_describe(context->id, context->language, context->folder));
}

/* The signal is repeated, since the first may come before the code has begun. */
static int interrupt_if_abandoned(struct context *context)
{
	if (!context->is_busy || context->client_fd >= 0)
		return -1;
	uint64_t now_ms = clock_now_ms();
	if (now_ms >= context->interrupt_at_ms) {
		kill(-context->kernel.pid, SIGINT);
		context->interrupt_at_ms = now_ms + INTERRUPT_AGAIN_MS;
	}
	return (int)(context->interrupt_at_ms - now_ms);
}

static void answer_client(struct context *context, bool has_hung_up)
{
	struct text *answer = &context->answer;
	if (has_hung_up || answer->failed ||
	    (answer->size > 0 && !write_some(context->client_fd, answer)) ||
	    (answer->size == 0 && !context->is_busy)) {
		close_fd(&context->client_fd);
		text_free(answer);
	}
}

static void turn(struct context *context)
{
	enum {
		LISTEN,
		SIGNAL,
		CLIENT,
		INPUT,
		OUTPUTS
	};
	struct kernel *kernel = &context->kernel;
	bool is_behind = context->answer.size > 0;
	struct pollfd polls[OUTPUTS + KERNEL_OUTPUT_COUNT] = {
		[LISTEN] = { context->listen_fd, POLLIN },
		[SIGNAL] = { context->signal_fd, POLLIN },
		[CLIENT] = { context->client_fd, is_behind ? POLLIN | POLLOUT : POLLIN },
		[INPUT] = { kernel->unsent.size > 0 ? kernel->input_fd : -1, POLLOUT },
	};
	for (size_t i = 0; i < KERNEL_OUTPUT_COUNT; i++)
		polls[OUTPUTS + i] =
			(struct pollfd){ is_behind ? -1 : kernel->output_fds[i], POLLIN };
	poll(polls, COUNT_OF(polls), interrupt_if_abandoned(context));

	if (polls[INPUT].revents && !write_some(kernel->input_fd, &kernel->unsent))
		kill(kernel->pid, SIGKILL);
	if (polls[OUTPUTS + KERNEL_STDOUT].revents || polls[OUTPUTS + KERNEL_STDERR].revents)
		pass_output(context, false);
	if (polls[OUTPUTS + KERNEL_EVENTS].revents)
		pass_events(context);
	if (polls[SIGNAL].revents)
		reap(context);
	if (polls[LISTEN].revents)
		accept_request(context);
	answer_client(context, polls[CLIENT].revents & ~POLLOUT);
}

int context_start(const char *id, const struct language *language, const char *folder)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int listen_fd = daemon_listen(pool_printf(&pool, CONTEXT_PREFIX "%s", id));
	pid_t pid = listen_fd < 0 ? listen_fd : daemon_fork(&listen_fd, 1);
	if (pid != 0)
		return pid < 0 ? pid : 0;

	sigset_t children;
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_BLOCK, &children, NULL);
	struct context context = { id,
				   folder,
				   language,
				   listen_fd,
				   signalfd(-1, &children, SFD_CLOEXEC),
				   KERNEL_NONE,
				   .client_fd = -1 };
	while (context.listen_fd >= 0 && context.signal_fd >= 0) {
		take_next_call(&context);
		turn(&context);
	}
	_exit(EXIT_SUCCESS);
}
