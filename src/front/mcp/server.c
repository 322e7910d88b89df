/* Answers requests, and moves the calls of tools along side by side. */
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "front/mcp/mcp.h"

#define WAIT_MAX_MS 60000
#define PROGRESS_EVERY_MS 1000

#define SANDBOX_KEY "sandbox"

#define META "io.modelcontextprotocol/"

/* It has no handshake: each request names it. */
#define STATELESS_VERSION "2026-07-28"

/* Those that begin with "initialize". The newest comes first. */
static const char *const VERSIONS[] = { "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05",
					NULL };

/* The client may have given us a pipe that doesn't block. */
static bool write_line(const char *line, size_t size)
{
	for (size_t at = 0; at < size;) {
		ssize_t written = write(STDOUT_FILENO, line + at, size - at);
		if (written >= 0)
			at += (size_t)written;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ STDOUT_FILENO, POLLOUT }, 1, -1);
		else if (errno != EINTR)
			return false;
	}
	return true;
}

/* Each of these takes its last argument over. */
static void send_line(struct server *server, json_t *message)
{
	char *line = json_dumps(message, JSON_COMPACT);
	json_decref(message);
	size_t size = line ? strlen(line) : 0;
	if (line)
		line[size++] = '\n';
	server->is_broken |= !line || !write_line(line, size);
	free(line);
}

/* MCP has no null id. */
static void send_message(struct server *server, json_t *id, const char *kind, json_t *content)
{
	send_line(server, json_pack("{ss sO* so}", "jsonrpc", "2.0", "id", id, kind, content));
}

static void notify(struct server *server, const char *method, json_t *parameters)
{
	send_line(server, json_pack("{ss ss so}", "jsonrpc", "2.0", "method", method, "params",
				    parameters));
}

static void send_error(struct server *server, json_t *id, enum rpc_code code, const char *problem)
{
	send_message(server, id, "error",
		     json_pack("{si so}", "code", code, "message", json_unicode(problem)));
}

static json_t *server_info(void)
{
	return json_pack("{ss ss}", "name", "hutch", "version", HUTCH_VERSION);
}

/* Takes `result` over. */
static void send_result(struct server *server, json_t *id, bool has_type, json_t *result)
{
	if (has_type) {
		json_t *common = json_pack("{ss s{so}}", "resultType", "complete", "_meta",
					   META "serverInfo", server_info());
		json_object_update_recursive(result, common);
		json_decref(common);
	}
	send_message(server, id, "result", result);
}

static json_t *meta_of(const struct rpc_message *request, const char *key)
{
	return json_object_get(json_object_get(request->parameters, "_meta"), key);
}

static bool is_stateless(const struct rpc_message *request)
{
	return meta_of(request, META "protocolVersion") != NULL;
}

void call_answer(struct call *call)
{
	/* A client may show the model only the structured part, so that has the message too. */
	if (call->has_failed && !call->structured)
		call->structured =
			json_pack("{ss so}", "error_code", error_kind_name(call->error_kind),
				  "message", json_unicode_bytes(call->text.data, call->text.size));
	if (!call->id)
		return;
	json_t *content = json_pack("[{ss so}]", "type", "text", "text",
				    json_unicode_bytes(call->text.data, call->text.size));
	json_array_extend(content, call->images);
	send_result(call->server, call->id, call->is_stateless,
		    json_pack("{so sO* sb}", "content", content, "structuredContent",
			      call->structured, "isError", call->has_failed));
	json_decref(call->id);
	call->id = NULL;
}

static bool wants_progress(const struct call *call)
{
	return call->id && call->progress_token;
}

/* In seconds since the request came. A client can then tell a long call from a lost one. */
static void report_progress(struct call *call)
{
	uint64_t now_ms = clock_now_ms();
	if (!wants_progress(call) || now_ms < call->progress_due_ms)
		return;
	call->progress_due_ms = now_ms + PROGRESS_EVERY_MS;
	notify(call->server, "notifications/progress",
	       json_pack("{sO sI}", "progressToken", call->progress_token, "progress",
			 (json_int_t)((now_ms - call->came_ms) / 1000)));
}

static void call_free(struct call *call)
{
	TAILQ_REMOVE(&call->server->calls, call, link);
	call->server->call_count--;
	exchange_free(call->exchange);
	hutch_free(call->process);
	json_decref(call->progress_token);
	json_decref(call->images);
	json_decref(call->id);
	json_decref(call->arguments);
	json_decref(call->structured);
	text_free(&call->text);
	free(call);
}

/* Takes the argument that all tools share out of the others. */
static int choose_sandbox(struct call *call, struct error *err)
{
	const struct server *server = call->server;
	const json_t *given = json_object_get(call->arguments, SANDBOX_KEY);
	const char *name = json_text(call->arguments, SANDBOX_KEY);
	bool is_default = !given || json_is_null(given);
	for (size_t i = 0; !call->sandbox && i < server->sandbox_count; i++)
		if (is_default || same(name, server->sandboxes[i].name))
			call->sandbox = &server->sandboxes[i];
	json_object_del(call->arguments, SANDBOX_KEY);
	return call->sandbox
		       ? 0
		       : refuse_as(
				 err, ERROR_NOT_FOUND,
				 "this server has no such sandbox. It has only those that the user gave it, and the forks that it made");
}

static int begin(struct call *call, struct error *err)
{
	if (!call->tool->is_for_job && choose_sandbox(call, err) < 0)
		return err->code;
	return rpc_check(call->tool->parameters, call->arguments, err) < 0
		       ? error_classify(err, ERROR_USAGE)
		       : 0;
}

/* Returns whether the call is over. */
static bool advance(struct call *call)
{
	struct error err;
	hutch_process *ended = call->process;
	const struct hutch_result *last = ended ? hutch_result(ended) : NULL;
	call->process = NULL;
	call->has_ended = false;
	int status = 0;
	if (ended && !last)
		status = fail(&err, -ENOMEM, "read the result");
	else if (!call->has_begun)
		status = begin(call, &err);
	call->has_begun = true;
	if (status == 0)
		status = call->tool->advance(call, last, &err);
	hutch_free(ended);
	if (status < 0) {
		text_put(&call->text, err.text);
		call->has_failed = true;
		call->error_kind = err.kind;
	}
	if (status != CALL_GOES_ON)
		call_answer(call);
	return status != CALL_GOES_ON;
}

static void move_calls(struct server *server)
{
	bool is_serial_running = false;
	for (struct call *call = TAILQ_FIRST(&server->calls), *next; call; call = next) {
		next = TAILQ_NEXT(call, link);
		bool is_serial = call->tool->is_serial;
		bool is_wanted = call->id || call->job > 0 || (is_serial && call->has_begun);
		bool is_ready = call->process ? call->has_ended && call->job == 0
					      : !(is_serial && is_serial_running);
		bool is_over = !call->process || call->has_ended;
		if (is_wanted)
			is_over = is_ready && advance(call);
		if (is_over) {
			call_free(call);
			continue;
		}
		if (call->process && !call->has_ended && call->attend)
			call->attend(call);
		if (call->process && !call->has_ended && hutch_wait(call->process, 0) == 0) {
			call->has_ended = true;
			next = TAILQ_FIRST(&server->calls);
			is_serial_running = false;
			continue;
		}
		is_serial_running |= is_serial;
		report_progress(call);
	}
}

static void take_call(struct server *server, const struct rpc_message *request)
{
	const struct tool *tool = TOOLS;
	while (tool->name && !same(tool->name, json_text(request->parameters, "name")))
		tool++;
	struct call *call =
		tool->name && server->call_count < MCP_CALLS_MAX ? malloc(sizeof(*call)) : NULL;
	if (!call) {
		send_error(server, request->id, tool->name ? RPC_INVALID : RPC_BAD_PARAMETERS,
			   tool->name ? "too many calls are under way"
				      : "there is no tool of that name");
		return;
	}
	json_t *token = meta_of(request, "progressToken");
	*call = (struct call){
		.server = server,
		.progress_token =
			json_is_string(token) || json_is_integer(token) ? json_incref(token) : NULL,
		.came_ms = clock_now_ms(),
		.tool = tool,
		.is_stateless = is_stateless(request),
		.id = json_incref(request->id),
		.arguments = json_incref(json_object_get(request->parameters, "arguments"))
	};
	call->progress_due_ms = call->came_ms + PROGRESS_EVERY_MS;
	TAILQ_INSERT_TAIL(&server->calls, call, link);
	server->call_count++;
}

static void cancel(struct server *server, const json_t *id)
{
	struct call *call;
	TAILQ_FOREACH(call, &server->calls, link)
	{
		if (!json_equal(call->id, id))
			continue;
		json_decref(call->id);
		call->id = NULL;
		if (call->process && !call->tool->is_serial && !call->exchange)
			hutch_cancel(call->process);
	}
}

static json_t *instructions(const struct server *server)
{
	AUTO_TEXT struct text rules = { 0 };
	sandboxes_describe(server, &rules);
	return json_unicode_bytes(rules.data, rules.size);
}

static json_t *initialize_result(const struct server *server, const char *version)
{
	return json_pack("{ss s{s{}} so so}", "protocolVersion",
			 listed(VERSIONS, version) ? version : VERSIONS[0], "capabilities", "tools",
			 "serverInfo", server_info(), "instructions", instructions(server));
}

static json_t *list_versions(void)
{
	json_t *versions = json_pack("[s]", STATELESS_VERSION);
	for (const char *const *version = VERSIONS; *version; version++)
		json_array_append_new(versions, json_string(*version));
	return versions;
}

/* The next server may have another policy, so a client should keep nothing. */
static json_t *uncached(json_t *result)
{
	json_object_update_new(result, json_pack("{si ss}", "ttlMs", 0, "cacheScope", "private"));
	return result;
}

static json_t *discover_result(const struct server *server)
{
	return uncached(json_pack("{so s{s{}} so}", "supportedVersions", list_versions(),
				  "capabilities", "tools", "instructions", instructions(server)));
}

static json_t *describe_arguments(const struct server *server, const struct tool *tool)
{
	json_t *schema = rpc_describe(tool->parameters);
	if (server->fresh_max == 0)
		json_object_del(json_object_get(schema, "properties"), "fresh");
	if (!tool->is_for_job && server->sandbox_count + server->forks_max > 1)
		json_object_set_new(json_object_get(schema, "properties"), SANDBOX_KEY,
				    json_pack("{ss ss+}", "type", "string", "description",
					      "Default: ", server->sandboxes[0].name));
	return schema;
}

static json_t *list_tools(const struct server *server)
{
	json_t *tools = json_array();
	for (const struct tool *tool = TOOLS; tool->name; tool++)
		if (tool->advance != tool_fork || server->forks_max > 0)
			json_array_append_new(
				tools, json_pack("{ss ss so s{sb}}", "name", tool->name,
						 "description", tool->description, "inputSchema",
						 describe_arguments(server, tool), "annotations",
						 "readOnlyHint", tool->only_reads));
	return json_pack("{so}", "tools", tools);
}

/* Nothing here changes, so a subscription is to nothing, and ends at once. */
static void subscribe(struct server *server, json_t *id)
{
	notify(server, "notifications/subscriptions/acknowledged",
	       json_pack("{s{sO} s{}}", "_meta", META "subscriptionId", id, "notifications"));
	send_result(server, id, true, json_pack("{s{sO}}", "_meta", META "subscriptionId", id));
}

static void answer_stateless(struct server *server, const struct rpc_message *request)
{
	const char *version = json_string_value(meta_of(request, META "protocolVersion"));
	json_t *id = request->id;
	if (version && !same(version, STATELESS_VERSION))
		send_message(server, id, "error",
			     json_pack("{si ss s{so ss}}", "code", RPC_BAD_VERSION, "message",
				       "a request can't name that revision", "data", "supported",
				       list_versions(), "requested", version));
	else if (!version || !json_is_object(meta_of(request, META "clientCapabilities")))
		send_error(server, id, RPC_BAD_PARAMETERS,
			   "\"_meta\" needs " META "protocolVersion and " META
			   "clientCapabilities");
	else if (same(request->method, "server/discover"))
		send_result(server, id, true, discover_result(server));
	else if (same(request->method, "tools/list"))
		send_result(server, id, true, uncached(list_tools(server)));
	else if (same(request->method, "tools/call"))
		take_call(server, request);
	else if (same(request->method, "subscriptions/listen"))
		subscribe(server, id);
	else
		send_error(server, id, RPC_NO_METHOD, "this server has no such method");
}

static void dispatch(struct server *server, const struct rpc_message *message)
{
	const char *method = message->method;
	json_t *id = message->id;
	if (message->code)
		send_error(server, id, message->code, message->problem);
	else if (method && !id && same(method, "notifications/cancelled"))
		cancel(server, json_object_get(message->parameters, "requestId"));
	else if (!method || !id)
		return;
	else if (same(method, "initialize"))
		send_message(server, id, "result",
			     initialize_result(server,
					       json_text(message->parameters, "protocolVersion")));
	else if (is_stateless(message) || same(method, "server/discover"))
		answer_stateless(server, message);
	else if (same(method, "ping"))
		send_message(server, id, "result", json_object());
	else if (same(method, "tools/list"))
		send_message(server, id, "result", list_tools(server));
	else if (same(method, "tools/call"))
		take_call(server, message);
	else
		send_error(server, id, RPC_NO_METHOD, "this server has no such method");
}

/* Returns false at the end of the input, which also ends a last line. */
static bool read_requests(struct server *server)
{
	char bytes[64 * KIB] = "\n";
	ssize_t got = read(STDIN_FILENO, bytes, sizeof(bytes));
	if (got < 0 && (errno == EINTR || errno == EAGAIN))
		return true;
	for (size_t at = 0, size = got > 0 ? (size_t)got : 1; at < size;) {
		struct rpc_message message;
		at += rpc_read(&server->reader, bytes + at, size - at, &message);
		dispatch(server, &message);
		json_decref(message.whole);
	}
	return got > 0;
}

/* Adds what to poll for it, and returns when it needs a turn at the latest. */
static uint64_t watch(const struct call *call, struct pollfd *waits, size_t *count)
{
	if (call->has_ended)
		return UINT64_MAX;
	if (call->process)
		waits[(*count)++] = (struct pollfd){ hutch_fd(call->process), POLLIN };
	for (size_t i = 0; i < COUNT_OF(call->streams); i++)
		if (call->streams[i].events)
			waits[(*count)++] = call->streams[i];
	return min_u64(call->due_ms ?: UINT64_MAX,
		       wants_progress(call) ? call->progress_due_ms : UINT64_MAX);
}

void server_serve(struct server *server)
{
	TAILQ_INIT(&server->calls);
	for (bool has_input = true; !server->is_broken; move_calls(server)) {
		struct pollfd waits[1 + 3 * MCP_CALLS_MAX] = { { has_input ? STDIN_FILENO : -1,
								 POLLIN } };
		size_t count = 1;
		uint64_t wait_ms = WAIT_MAX_MS;
		bool has_work = has_input;
		struct call *call;
		TAILQ_FOREACH(call, &server->calls, link)
		{
			has_work |= call->job == 0 && !call->has_ended;
			wait_ms = min_u64(wait_ms,
					  excess(watch(call, waits, &count), clock_now_ms()));
		}
		if (!has_work || (poll(waits, count, (int)wait_ms) < 0 && errno != EINTR))
			break;
		if (waits[0].revents)
			has_input = read_requests(server);
	}
	for (struct call *call = TAILQ_FIRST(&server->calls), *next; call; call = next) {
		next = TAILQ_NEXT(call, link);
		call_free(call);
	}
	fresh_close(server);
	text_free(&server->reader.line);
}
