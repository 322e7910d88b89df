/*
 * run_code: one request to the interpreter behind the sandbox's envd. To close envd's input
 * interrupts the code. To cancel envd could kill the interpreter, so that comes only later.
 */
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "front/lib/output.h"
#include "front/mcp/execution.h"
#include "front/mcp/mcp.h"
#include "plan/core/plan.h"

#define CODE_BYTES_MAX MIB
#define GRACE_MS 20000 /* for a busy machine: envd ends at once, unless it is tampered with */
#define READ_BYTES (64 * KIB)
#define PIPE_BYTES_MAX MIB

/* The interpreter starts in the folder where commands do, and not at home. */
#define EXECUTE "/execute?here=1"
#define RESTART "/contexts/python/restart?here=1"

struct exchange {
	struct text request;
	size_t sent;
	int input_fd, output_fd;
	bool has_timed_out;
	struct execution execution;
};

void exchange_free(struct exchange *exchange)
{
	if (!exchange)
		return;
	close_fd(&exchange->input_fd);
	close_fd(&exchange->output_fd);
	text_free(&exchange->request);
	execution_free(&exchange->execution);
	free(exchange);
}

static bool receive(struct exchange *exchange)
{
	char bytes[READ_BYTES];
	ssize_t size = read(exchange->output_fd, bytes, sizeof(bytes));
	if (size > 0)
		execution_add(&exchange->execution, bytes, (size_t)size);
	if (size == 0 || exchange->execution.state >= EXECUTION_COMPLETE)
		close_fd(&exchange->output_fd);
	return size > 0;
}

static void send_more(struct exchange *exchange)
{
	ssize_t size = write(exchange->input_fd, exchange->request.data + exchange->sent,
			     exchange->request.size - exchange->sent);
	if (size > 0)
		exchange->sent += (size_t)size;
	else if (errno == EPIPE)
		exchange->sent = exchange->request.size;
}

static void attend(struct call *call)
{
	struct exchange *exchange = call->exchange;
	receive(exchange);
	bool is_due = call->due_ms > 0 && clock_now_ms() >= call->due_ms;
	if (exchange->input_fd >= 0 && (is_due || !call->id || exchange->output_fd < 0)) {
		exchange->has_timed_out = is_due && exchange->output_fd >= 0;
		close_fd(&exchange->input_fd);
		call->due_ms = clock_now_ms() + GRACE_MS;
	} else if (is_due) {
		hutch_cancel(call->process);
		call->due_ms = 0;
	}
	int input_fd = exchange->sent < exchange->request.size ? exchange->input_fd : -1;
	if (input_fd >= 0)
		send_more(exchange);
	call->streams[0] = (struct pollfd){ input_fd, POLLOUT };
	call->streams[1] = (struct pollfd){ exchange->output_fd, POLLIN };
}

static int take_stream(hutch_process *process, int stream)
{
	AUTO_CLOSE int fd = hutch_take_stream(process, stream);
	return fd < 0 || fcntl(fd, F_SETFL, O_NONBLOCK) == 0 ? take_fd(&fd) : -errno;
}

/* Takes `body` over. */
static int post(struct call *call, const char *target, json_t *body, struct error *err)
{
	char *json = json_dumps(body, JSON_COMPACT);
	json_decref(body);
	exchange_free(call->exchange);
	struct exchange *exchange = call->exchange = json ? malloc(sizeof(*exchange)) : NULL;
	if (exchange) {
		*exchange = (struct exchange){ .input_fd = -1,
					       .output_fd = -1,
					       .execution = EXECUTION_EMPTY };
		text_printf(
			&exchange->request,
			"POST %s HTTP/1.1\r\nHost: envd\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
			target, strlen(json), json);
	}
	free(json);
	if (!exchange || exchange->request.failed)
		return fail(err, -ENOMEM, "pass the code on");
	if (call_exec(call, (const char *[]){ PLAN_ENVD, NULL }, 0, err) < 0)
		return err->code;
	exchange->input_fd = take_stream(call->process, STDIN_FILENO);
	exchange->output_fd = take_stream(call->process, STDOUT_FILENO);
	if (exchange->input_fd < 0 || exchange->output_fd < 0)
		return fail(err, -EIO, "pass the code on");
	call->attend = attend;
	call->due_ms = clock_now_ms() + 1 +
		       (uint64_t)(call_number(call, "timeout", MCP_DEFAULT_TIMEOUT_S) * 1000);
	return CALL_GOES_ON;
}

static bool has_failed(const struct exchange *exchange)
{
	return exchange->has_timed_out || exchange->execution.has_failed ||
	       exchange->execution.state != EXECUTION_COMPLETE;
}

/* What hutch refused meanwhile is on standard error. */
static int report(struct call *call, const struct hutch_result *last)
{
	struct exchange *exchange = call->exchange;
	struct execution *execution = &exchange->execution;
	struct hutch_output output = capture_output(&execution->text);
	output_put(&call->text, &output);
	call_end_line(call);
	output_put(&call->text, &last->err);
	call_end_line(call);
	if (exchange->has_timed_out)
		text_printf(
			&call->text,
			"[interrupted at its timeout of %g seconds. If it ignores that, use restart]",
			call_number(call, "timeout", MCP_DEFAULT_TIMEOUT_S));
	else if (execution->state != EXECUTION_COMPLETE && last->started)
		text_put(&call->text, "[the interpreter's answer was cut short or malformed]");
	text_put(&call->text, call->text.size > 0 ? "" : "[no output]");
	call->images = json_incref(execution->images);
	call->has_failed = has_failed(exchange);
	call->error_kind = error_kind_parse(last->error_code);
	return CALL_DONE;
}

static bool has_earlier(const struct call *call)
{
	for (const struct call *other = TAILQ_FIRST(&call->server->calls); other != call;
	     other = TAILQ_NEXT(other, link))
		if (other->tool == call->tool && other->sandbox == call->sandbox)
			return true;
	return false;
}

/* While it waits its turn it has no process, so it is called on every turn. */
int tool_run_code(struct call *call, const struct hutch_result *last, struct error *err)
{
	for (size_t i = 0; last && i < PIPE_BYTES_MAX / READ_BYTES && receive(call->exchange); i++)
		continue;
	bool restarts = call_is_set(call, "restart");
	if (last && (call->step > restarts || has_failed(call->exchange)))
		return report(call, last);
	const char *code = call_string(call, "code");
	if (strlen(code) > CODE_BYTES_MAX)
		return refuse_as(err, ERROR_USAGE,
				 "code may have at most 1 MiB. Put the data in a file");
	if (has_earlier(call))
		return CALL_GOES_ON;
	if (call->step++ == 0 && restarts)
		return post(call, RESTART, json_object(), err);
	return post(call, EXECUTE, json_pack("{ss}", "code", code), err);
}
