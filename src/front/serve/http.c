#include "front/serve/http.h"

#include <stdlib.h>

#include "front/serve/api.h"
#include "front/serve/parse.h"
#include "front/serve/peers.h"
#include "front/serve/proxy.h"
#include "front/serve/traffic.h"

#define CONNECTION_BYTES (128 * KIB) /* half of it bounds a request's head */

/* The rest of a refused request is read, so that the client gets to see why. */
#define DROPPED_BYTES_MAX (64 * MIB)

struct route {
	const char *method, *path;
	api_handler *handle;
};

static bool count_state(const struct sandbox *sandbox, void *counts)
{
	((unsigned *)counts)[sandbox->state]++;
	return false;
}

static int prometheus(struct request *request, const char *unused, json_t *body, struct error *err)
{
	(void)unused, (void)body, (void)err;
	struct server *server = request->server;
	unsigned counts[STATE_COUNT] = { 0 };
	registry_visit(&server->registry, count_state, counts);
	AUTO_TEXT struct text text = { 0 };
	text_put(&text, "# TYPE hutch_sandboxes gauge\n");
	for (size_t state = 0; state < STATE_COUNT; state++)
		text_printf(&text, "hutch_sandboxes{state=\"%s\"} %u\n", STATE_NAMES[state],
			    counts[state]);
	text_printf(
		&text,
		"# TYPE hutch_sandboxes_limit gauge\nhutch_sandboxes_limit %llu\n"
		"# TYPE hutch_sandboxes_created_total counter\nhutch_sandboxes_created_total %llu\n"
		"# TYPE hutch_sandboxes_expired_total counter\nhutch_sandboxes_expired_total %llu\n"
		"# TYPE hutch_connections gauge\nhutch_connections %u\n"
		"# TYPE hutch_responses_total counter\n",
		(unsigned long long)server->settings.sandboxes_max,
		(unsigned long long)server->created, (unsigned long long)server->expired,
		connections_count(&server->connections));
	for (size_t digit = 1; digit < COUNT_OF(server->responses); digit++)
		text_printf(&text, "hutch_responses_total{status=\"%zuxx\"} %llu\n", digit,
			    (unsigned long long)server->responses[digit]);
	request_answer_text(request, MHD_HTTP_OK, "text/plain; version=0.0.4", text_string(&text));
	return 0;
}

static int knows_signature(struct request *request, const char *unused, json_t *body,
			   struct error *err)
{
	(void)unused, (void)body, (void)err;
	request_answer(request, MHD_HTTP_OK,
		       traffic_knows_signature(request) ? json_pack("[b]", true) : json_array());
	return 0;
}

static const struct route ROUTES[] = {
	{ "POST", "/sandboxes", api_create },
	{ "GET", "/sandboxes", api_list },
	{ "GET", "/sandboxes/*", api_get },
	{ "DELETE", "/sandboxes/*", api_kill },
	{ "POST", "/sandboxes/*/connect", api_connect },
	{ "POST", "/sandboxes/*/timeout", api_set_timeout },
	{ "POST", "/sandboxes/*/pause", api_pause },
	{ "PUT", "/sandboxes/*/network", api_set_network },
	{ "GET", "/sandboxes/*/metrics", api_metrics },
	{ "POST", "/sandboxes/*/snapshots", api_snapshot },
	{ "POST", "/sandboxes/*/fork", api_fork },
	{ "GET", "/snapshots", api_list_snapshots },
	{ "DELETE", "/templates/*", api_remove_snapshot },
	{ "GET", "/metrics", prometheus },
	{ "GET", PEERS_SIGNATURE_PATH, knows_signature },
};

/* Returns what stands for the "*", or "", or NULL if the route is another. */
static const char *match(struct request *request, const struct route *route)
{
	return same(request->method, route->method)
		       ? parse_route(&request->pool, route->path, request->path)
		       : NULL;
}

static bool has_key(const struct request *request)
{
	return secret_matches(request_header(request, "X-API-Key") ?: request_bearer(request),
			      request->server->settings.key);
}

static int refuse_large(struct error *err)
{
	return fail_saying(err, -EFBIG, "a request's body may have at most %d KiB",
			   (int)(REQUEST_BODY_BYTES_MAX / KIB));
}

static uint64_t stated_length(const struct request *request)
{
	return strtoull(request_header(request, "Content-Length") ?: "", NULL, 10);
}

static int find_route(struct request *request, struct error *err)
{
	if (request->target[0] != '/' || !http_is_method(request->method))
		return refuse(err, "this is not a proxy");
	int status = traffic_route(request, err);
	if (status != 0)
		return status < 0 ? status : 0;
	if (same(request->path, "/health")) {
		request_answer(request, MHD_HTTP_OK, json_pack("{ss}", "status", "ok"));
		return 0;
	}
	if (request_header(request, "Origin"))
		return fail_saying(err, -EACCES, "web pages can't call this server");
	if (!has_key(request))
		return fail_saying(
			err, -EKEYREJECTED,
			"the API key is missing or wrong. Use the E2B_API_KEY that hutch serve printed");
	if (stated_length(request) > REQUEST_BODY_BYTES_MAX)
		return refuse_large(err);
	for (request->route = ROUTES; request->route < ROUTES + COUNT_OF(ROUTES); request->route++)
		if (match(request, request->route))
			return 0;
	return fail_saying(err, -ENOSYS, "hutch does not support %s %.128s", request->method,
			   request->path);
}

static int call_route(struct request *request, struct error *err)
{
	const char *id = match(request, request->route);
	const struct peer *peer = request_peer_for(request, id);
	if (peer)
		return proxy_to_peer(request, peer, err);
	json_error_t why;
	json_auto_t *body = request->body.size > 0
				    ? json_loadb(request->body.data, request->body.size,
						 JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &why)
				    : json_object();
	if (!json_is_object(body) && !json_is_null(body))
		return refuse(err, "the body is not a JSON object%s%s", body ? "" : ": ",
			      body ? "" : why.text);
	if (request->route->handle(request, id, body, err) < 0)
		return err->code;
	if (!request->response && !request->upstream)
		request_answer(request, MHD_HTTP_NO_CONTENT, NULL);
	return 0;
}

static void set_waiting(const struct request *request, bool waits)
{
	connections_set_waiting(&request->server->connections, request->connection, waits);
}

static enum MHD_Result respond(struct request *request)
{
	struct error err;
	if (!request->response)
		set_waiting(request, false);
	if ((!request->response && !request->upstream && call_route(request, &err) < 0) ||
	    (!request->response && request->upstream && proxy_respond(request, &err) < 0))
		request_fail(request, &err);

	/* Anybody can get a peer's refusal, and then leave it unread. */
	if (request->status >= MHD_HTTP_BAD_REQUEST)
		set_waiting(request, true);
	request->server->responses[min_u64(request->status / 100,
					   COUNT_OF(request->server->responses) - 1)]++;
	return request->response
		       ? MHD_queue_response(request->connection, request->status, request->response)
		       : MHD_NO;
}

static enum MHD_Result begin(struct request *request)
{
	struct error err;
	request->has_begun = true;
	if ((pool_check(&request->pool, &err) ?: find_route(request, &err)) < 0) {
		request_fail(request, &err);
		if (!request->response)
			return MHD_NO;
	}
	if (request->has_token && request->upstream)
		set_waiting(request, false);
	return request->response && stated_length(request) > DROPPED_BYTES_MAX ? respond(request)
									       : MHD_YES;
}

static enum MHD_Result take_body(struct request *request, const char *bytes, size_t size)
{
	struct error err;
	if (request->response)
		return (request->dropped_bytes += size) > DROPPED_BYTES_MAX ? MHD_NO : MHD_YES;
	if (request->upstream) {
		set_waiting(request, false);
		proxy_send(request, bytes, size);
		set_waiting(request, !request->has_token);
		return MHD_YES;
	}
	text_add(&request->body, bytes, size);
	if (request->body.size <= REQUEST_BODY_BYTES_MAX && !request->body.failed)
		return MHD_YES;
	refuse_large(&err);
	request_fail(request, &err);
	return request->response ? MHD_YES : MHD_NO;
}

/* It is called for the head, for each piece of the body, and once more. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
				  const char *method, const char *version, const char *bytes,
				  size_t *size, void **context)
{
	(void)server, (void)connection, (void)version;
	struct request *request = *context;
	if (!request)
		return MHD_NO;
	request->method = method;
	request->path = path;
	if (!request->has_begun)
		return begin(request);
	size_t given = *size;
	*size = 0;
	return given > 0 ? take_body(request, bytes, given) : respond(request);
}

static void *on_target(void *server, const char *target, struct MHD_Connection *connection)
{
	struct request *request = malloc(sizeof(*request));
	if (!request)
		return NULL;
	*request = (struct request){ server, connection };

	/* The time that the connection lay idle must not count against this request. */
	set_waiting(request, true);
	request->target = pool_string(&request->pool, target);
	return request;
}

static void on_end(void *unused, struct MHD_Connection *connection, void **context,
		   enum MHD_RequestTerminationCode why)
{
	(void)unused, (void)connection, (void)why;
	struct request *request = *context;
	if (!request)
		return;

	/* After an upgrade this comes at the tunnel's start. */
	set_waiting(request, request->status != MHD_HTTP_SWITCHING_PROTOCOLS);
	if (request->response)
		MHD_destroy_response(request->response);
	upstream_close(request->upstream);
	text_free(&request->body);
	pool_free(&request->pool);
	free(request);
	*context = NULL;
}

int http_start(struct server *server, int listen_fd, struct error *err)
{
	const struct settings *settings = &server->settings;
	struct MHD_OptionItem tls[] = {
		{ settings->tls_cert ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0,
		  (void *)settings->tls_cert },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)settings->tls_key },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2" },
		{ MHD_OPTION_END },
	};
	unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
			 MHD_ALLOW_UPGRADE | (settings->tls_cert ? MHD_USE_TLS : 0);
	/* clang-format off */
	if (MHD_start_daemon(flags, 0, NULL, NULL, on_request, server,
		MHD_OPTION_LISTEN_SOCKET, listen_fd,
		MHD_OPTION_CONNECTION_LIMIT, server->connections.most,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
		MHD_OPTION_THREAD_STACK_SIZE, (size_t)THREAD_STACK_BYTES,
		MHD_OPTION_URI_LOG_CALLBACK, on_target, server,
		MHD_OPTION_NOTIFY_COMPLETED, on_end, NULL,
		MHD_OPTION_NOTIFY_CONNECTION, connections_notify, &server->connections,
		MHD_OPTION_ARRAY, tls,
		MHD_OPTION_END))
		return 0;
	/* clang-format on */
	if (settings->tls_cert)
		return refuse(
			err,
			"TLS can't start. Is --tls-key the key of --tls-cert, with no passphrase?");
	return fail(err, -errno, "start the HTTP server");
}
