/*
 * E2B's envd, as a program that each request starts inside a lasting sandbox. It reads one HTTP
 * request from standard input, and answers on standard output. The caller keeps the input open
 * for as long as it wants a stream.
 *
 *   envd            with a command's rights
 *   envd --root     with sudo's, if there is that
 *   envd PORT       passes the bytes to that port instead
 *
 * It has no right that the sandbox lacks, so it guards nothing, and its callers distrust it.
 */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "front/envd/relay.h"
#include "front/envd/routes.h"
#include "init/sudo.h"
#include "net/rules/host.h"

#define PROCESS "POST /process.Process/"
#define FILESYSTEM "POST /filesystem.Filesystem/"

enum route_kind {
	ROUTE_PLAIN, /* the handler reads the body */
	ROUTE_UNARY, /* the other three are Connect's */
	ROUTE_SERVER_STREAM,
	ROUTE_CLIENT_STREAM, /* the handler reads the messages */
};

static int health(struct request *request, json_t *message, struct error *err)
{
	(void)request, (void)message, (void)err;
	return 0;
}

static int list_variables(struct request *request, json_t *message, struct error *err)
{
	(void)message, (void)err;
	request->answer = json_incref(request->env) ?: json_object();
	return 0;
}

/* A final "/" stands for all that is beneath. */
static const struct route {
	const char *name;
	handler *handle;
	enum route_kind kind;
} ROUTES[] = {
	{ PROCESS "Start", processes_start, ROUTE_SERVER_STREAM },
	{ PROCESS "Connect", processes_connect, ROUTE_SERVER_STREAM },
	{ PROCESS "List", processes_list, ROUTE_UNARY },
	{ PROCESS "Update", processes_update, ROUTE_UNARY },
	{ PROCESS "SendInput", processes_send_input, ROUTE_UNARY },
	{ PROCESS "StreamInput", processes_stream_input, ROUTE_CLIENT_STREAM },
	{ PROCESS "SendSignal", processes_send_signal, ROUTE_UNARY },
	{ PROCESS "CloseStdin", processes_close_stdin, ROUTE_UNARY },
	{ FILESYSTEM "Stat", filesystem_stat, ROUTE_UNARY },
	{ FILESYSTEM "MakeDir", filesystem_make_dir, ROUTE_UNARY },
	{ FILESYSTEM "Move", filesystem_move, ROUTE_UNARY },
	{ FILESYSTEM "ListDir", filesystem_list_dir, ROUTE_UNARY },
	{ FILESYSTEM "Remove", filesystem_remove, ROUTE_UNARY },
	{ FILESYSTEM "WatchDir", watch_stream, ROUTE_SERVER_STREAM },
	{ FILESYSTEM "CreateWatcher", watch_create, ROUTE_UNARY },
	{ FILESYSTEM "GetWatcherEvents", watch_get_events, ROUTE_UNARY },
	{ FILESYSTEM "RemoveWatcher", watch_remove, ROUTE_UNARY },
	{ "GET /files", transfer_download },
	{ "POST /files", transfer_upload },
	{ "POST /execute", interpreter_execute },
	{ "POST /contexts", interpreter_create_context },
	{ "GET /contexts", interpreter_list_contexts },
	{ "POST /contexts/", interpreter_restart_context },
	{ "DELETE /contexts/", interpreter_remove_context },
	{ "GET /metrics", metrics_sample },
	{ "GET /envs", list_variables },
	{ "GET /health", health },
};

static const struct route *find_route(struct request *request)
{
	const char *name =
		pool_printf(&request->pool, "%s %s", request->head.method, request->path);
	for (const struct route *route = ROUTES; route < ROUTES + COUNT_OF(ROUTES); route++)
		if (ends_with(route->name, "/") ? after_prefix(name, route->name) != NULL
						: same(name, route->name))
			return route;
	return NULL;
}

static int handle(struct request *request, const struct route *route, struct error *err)
{
	if (!route)
		return fail_saying(err, -ENOSYS, "hutch does not support %s %.128s",
				   request->head.method, request->path);
	if (route->kind != ROUTE_PLAIN &&
	    !strstr(fields_find(&request->head.fields, "Content-Type") ?: "", "json"))
		return fail_saying(err, -ENOSYS, "only Connect's JSON encoding is supported");
	json_t *message = NULL;
	if (route->kind == ROUTE_UNARY && request_read_json(request, &message, err) < 0)
		return err->code;
	if (route->kind == ROUTE_SERVER_STREAM && request_read_message(request, &message, err) < 0)
		return err->code;
	return route->handle(request, message, err) ?: pool_check(&request->pool, err);
}

static void answer(void)
{
	struct request request = { 0 };
	struct error err;
	int status = request_open(&request, &err);
	const struct route *route = request.path ? find_route(&request) : NULL;
	enum route_kind kind = route ? route->kind : ROUTE_PLAIN;
	status = status ?: handle(&request, route, &err);

	if (kind == ROUTE_SERVER_STREAM || kind == ROUTE_CLIENT_STREAM)
		reply_end_messages(&request, status < 0 ? &err : NULL);
	else if (request.has_replied && status == 0)
		reply_end();
	else if (status == 0)
		reply_json(request.answer ?: kind == ROUTE_UNARY ? json_object() : NULL);
	else if (!request.has_replied)
		reply_error(&err, kind == ROUTE_UNARY);
}

int main(int count, char **words)
{
	uint16_t port;
	if (count > 1 && same(words[1], "--root") && user_has_sudo())
		execl(SUDO_PATH, "sudo", "-E", words[0], NULL);
	signal(SIGPIPE, SIG_IGN);
	if (count > 1 && port_parse(words[1], strlen(words[1]), &port))
		_exit(relay_port(port));
	answer();
	_exit(EXIT_SUCCESS);
}
