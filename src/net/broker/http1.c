/*
 * Follows an HTTP/1.1 connection, one exchange at a time. A request that was sent early waits until
 * the response before it has ended, so both sides always agree on where each message begins.
 */
#include "net/broker/connection.h"

#include <strings.h>

#include "net/wire/body.h"

/* A refused request's body is read and dropped, to keep the connection, if it is no longer. */
#define DISCARDED_BYTES_MAX (64 * KIB)

struct flow {
	enum {
		FLOW_HEAD,
		FLOW_BODY,
		FLOW_DONE
	} state;
	size_t scanned;
	struct body body;
};

struct exchange {
	struct flow request, response;
	uint64_t begun_ms, heard_ms; /* from the client first, and from the server last */
	bool is_head, wants_upgrade, is_refused;
};

struct http1 {
	struct exchange exchange;
	bool has_admitted;
	struct pool pool; /* for the admitted head, until there is a server to send it to */
	struct head head;
};

void http1_free(struct http1 *http1)
{
	if (http1)
		pool_free(&http1->pool);
	free(http1);
}

/* In the midst of a response, no other can be given. */
static bool fail_exchange(struct connection *connection, struct refusal refusal)
{
	bool has_answered = connection->http1->exchange.response.state != FLOW_HEAD;
	connection_refuse(connection, refusal);
	return !has_answered || connection_close(connection, true);
}

static void put_data(struct cursor data, bool is_chunked, struct text *out)
{
	if (data.left == 0)
		return;
	if (is_chunked)
		text_printf(out, "%zx\r\n", data.left);
	text_add(out, (const char *)data.at, data.left);
	if (is_chunked)
		text_put(out, "\r\n");
}

static void put_text(struct text *text, bool is_chunked, struct text *out)
{
	put_data(cursor_over(text_string(text), text->size), is_chunked, out);
	out->failed |= text->failed;
	text_free(text);
}

static void put_redacted(const struct redactor *redactor, struct text *text, struct text *out)
{
	if (redactor && redactor->needles)
		redact_whole(redactor->needles, cursor_over(text_string(text), text->size), out);
	else
		text_add(out, text_string(text), text->size);
	out->failed |= text->failed;
}

static bool end_body(struct flow *flow, struct cursor trailers, struct redactor *redactor,
		     struct text *out)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text text = { 0 };
	bool is_chunked = flow->body.framing == FRAMING_CHUNKED;
	struct fields fields;
	if (is_chunked && http_read_trailers(&pool, trailers, &fields))
		return false;
	if (redactor) {
		redactor_flush(redactor, &text);
		redactor_free(redactor);
		put_text(&text, is_chunked, out);
	}
	if (is_chunked) {
		text_put(&text, "0\r\n");
		http_write_fields(&fields, &text);
		put_redacted(redactor, &text, out);
	}
	flow->state = FLOW_DONE;
	return true;
}

/* Returns 1 for progress, and -1 if the body is malformed. `to` may be NULL, to drop it. */
static int move_body(struct flow *flow, struct stream *from, struct stream *to,
		     struct redactor *redactor)
{
	bool is_chunked = flow->body.framing == FRAMING_CHUNKED;
	if (to && !redactor && !is_chunked && flow->body.left > 0)
		return stream_pass(from, to, &flow->body.left);
	if (to && stream_backlog(to) >= STREAM_BACKLOG_BYTES)
		return 0;

	AUTO_TEXT struct text dropped = { 0 }, shown = { 0 };
	struct text *out = to ? &to->out.text : &dropped;
	struct cursor rest = buffer_view(&from->in), piece;
	enum body_event event;
	while ((event = body_next(&flow->body, &rest, &piece)) == BODY_DATA)
		if (redactor)
			redactor_feed(redactor, piece, &shown);
		else
			put_data(piece, is_chunked, out);
	put_text(&shown, is_chunked, out);
	if (event == BODY_MALFORMED || (event == BODY_END && !end_body(flow, piece, redactor, out)))
		return -1;
	return buffer_drop_before(&from->in, rest) || event == BODY_END ||
	       stream_fill(from, HTTP_HEAD_BYTES_MAX);
}

/* After these, the client could name another host, or send requests that we can't read. */
static bool may_upgrade(const struct route *route, const struct head *head)
{
	const char *to = fields_find(&head->fields, "upgrade");
	size_t count = 0;
	for (size_t i = 0; i < head->fields.count; i++)
		count += field_is_like(&head->fields.items[i], "upgrade");
	if (count != 1)
		return false;
	if (route_is_inspected(route))
		return strcasecmp(to, "websocket") == 0 && same(head->method, "GET");
	return !strcasestr(to, "h2") && !strcasestr(to, "http") && !strcasestr(to, "tls");
}

/* A request that was meant for a proxy names the host in its first line. */
static struct request as_request(struct pool *pool, const struct head *head)
{
	struct request request = { pool, head->method, NULL, head->target, head->fields };
	if (strncasecmp(head->target, "http://", strlen("http://")) == 0 ||
	    strncasecmp(head->target, "https://", strlen("https://")) == 0) {
		const char *authority = strstr(head->target, "//") + strlen("//"),
			   *rest = authority + strcspn(authority, "/?");
		request.authority = pool_copy(pool, authority, (size_t)(rest - authority));
		request.target = pool_printf(pool, "%s%s", rest[0] == '/' ? "" : "/", rest);
	}
	return request;
}

static bool refuse_request(struct connection *connection, const struct head *head,
			   const struct refusal *refusal)
{
	struct exchange *exchange = &connection->http1->exchange;
	if (head->framing != FRAMING_LENGTH || head->length > DISCARDED_BYTES_MAX ||
	    head->minor_version == 0 || fields_find(&head->fields, "expect") ||
	    fields_list(&head->fields, "connection", "close") ||
	    (refusal->reason != REASON_NO_RULE && refusal->reason != REASON_DENIED))
		return connection_refuse(connection, *refusal);

	audit_refuse(&connection->broker->audit, &connection->route.target, refusal);
	refusal_write_http1(refusal, &connection->route.target, false,
			    &connection->client.out.text);
	exchange->is_refused = true;
	exchange->response.state = FLOW_DONE;
	return true;
}

static bool take_request(struct connection *connection, size_t size)
{
	struct http1 *http1 = connection->http1;
	struct exchange *exchange = &http1->exchange;
	struct head *head = &http1->head;
	struct buffer *in = &connection->client.in;
	const char *problem =
		http_read_request(&http1->pool, cursor_over(buffer_view(in).at, size), head);
	if (problem)
		return connection_refuse(
			connection,
			refusal_new(REASON_MALFORMED, "a request is malformed: %s", problem));
	buffer_drop(in, size);
	exchange->request = (struct flow){ FLOW_BODY, .body = body_begin(head) };
	exchange->is_head = same(head->method, "HEAD");
	exchange->wants_upgrade = may_upgrade(&connection->route, head);
	if (!exchange->wants_upgrade)
		fields_remove(&head->fields, "upgrade");
	if (!fields_find(&head->fields, "host"))
		fields_add(
			&http1->pool, &head->fields, "Host",
			pool_string(&http1->pool, target_as_rule(&connection->route.target).text));

	struct request request = as_request(&http1->pool, head);
	struct audit_entry entry;
	struct refusal refusal;
	if (!request_admit(&connection->broker->settings, &connection->route, &request, &entry,
			   &refusal))
		return refuse_request(connection, head, &refusal);
	if (route_is_inspected(&connection->route))
		audit_allow(&connection->broker->audit, &entry);
	head->target = request.target;
	head->fields = request.fields;
	return http1->has_admitted = connection->is_established = true;
}

static bool read_request_head(struct connection *connection)
{
	struct exchange *exchange = &connection->http1->exchange;
	struct stream *client = &connection->client;
	struct cursor bytes = buffer_view(&client->in);
	if (cursor_skip(&bytes, "\r\n"))
		return buffer_drop_before(&client->in, bytes);
	if (stream_backlog(client) >= STREAM_BACKLOG_BYTES)
		return false;

	size_t size = http_block_size(bytes, &exchange->request.scanned);
	if (size > 0)
		return take_request(connection, size);
	if (bytes.left >= HTTP_HEAD_BYTES_MAX)
		return connection_refuse(connection,
					 refusal_new(REASON_OVERSIZED,
						     "the head of a request is larger than %d KiB",
						     (int)(HTTP_HEAD_BYTES_MAX / KIB)));
	if (stream_fill(client, HTTP_HEAD_BYTES_MAX))
		return true;
	if (bytes.left == 0)
		return client->at_end && connection_close(connection, false);
	if (client->at_end)
		return connection_refuse(connection,
					 refusal_new(REASON_MALFORMED, "a request broke off"));
	exchange->begun_ms = exchange->begun_ms ?: connection->now_ms;
	return connection_is_due(connection, exchange->begun_ms + CONNECTION_HANDSHAKE_MS) &&
	       connection_refuse(connection,
				 refusal_new(REASON_SLOW, "the head of a request came too slowly"));
}

static bool send_request_head(struct connection *connection)
{
	struct http1 *http1 = connection->http1;
	struct head *head = &http1->head;
	if (connection->plain_proxy) {
		struct target target = connection->route.target;
		target.port = target.port == PORT_HTTP ? 0 : target.port;
		head->target = pool_printf(&http1->pool, "http://%s%s", target_format(&target).text,
					   head->target[0] == '/' ? head->target : "");
		dial_authorise_proxy(&http1->pool, connection->plain_proxy, &head->fields);
		if (connection->plain_proxy->credentials)
			connection->redactor.needles = &connection->broker->settings.needles;
	}
	http_write_request(head, &connection->server.out.text);
	connection->server.out.text.failed |= http1->pool.failed;
	http1->has_admitted = false;
	return true;
}

static bool step_request(struct connection *connection)
{
	struct http1 *http1 = connection->http1;
	struct exchange *exchange = &http1->exchange;
	struct stream *client = &connection->client, *server = &connection->server;
	if (exchange->request.state == FLOW_HEAD)
		return read_request_head(connection);
	if (http1->has_admitted)
		return connection->is_connected ? send_request_head(connection)
						: stream_fill(client, HTTP_HEAD_BYTES_MAX);
	pool_free(&http1->pool);

	struct stream *to = exchange->is_refused ? NULL : server;
	int status = exchange->request.state == FLOW_DONE
			     ? stream_fill(client, HTTP_HEAD_BYTES_MAX)
			     : move_body(&exchange->request, client, to, NULL);
	if (status < 0)
		return fail_exchange(connection, refusal_new(REASON_MALFORMED,
							     "a request's chunks are malformed"));
	if (status > 0 || !client->at_end || stream_backlog(server) > 0)
		return status > 0;

	/* The client has no more to say. If it is still listening, it gets its answer. */
	bool is_whole = exchange->request.state == FLOW_DONE;
	if (client->was_aborted || (!is_whole && exchange->response.state == FLOW_DONE))
		return connection_close(connection, false);
	if (!is_whole)
		buffer_free(&client->in);
	return stream_is_drained(client) && !exchange->is_refused && stream_shut(server);
}

static bool refuse_response(struct connection *connection, const char *problem)
{
	return fail_exchange(connection, refusal_new(REASON_UNREACHABLE,
						     "its response is malformed: %s", problem));
}

static bool take_response(struct connection *connection, size_t size)
{
	struct exchange *exchange = &connection->http1->exchange;
	struct buffer *in = &connection->server.in;
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text text = { 0 };
	struct head head;
	const char *problem = http_read_response(&pool, cursor_over(buffer_view(in).at, size),
						 exchange->is_head, &head);
	if (problem)
		return refuse_response(connection, problem);
	if (head.status == 101 &&
	    (!exchange->wants_upgrade || exchange->request.state != FLOW_DONE))
		return refuse_response(connection, "it switches protocols unasked");

	buffer_drop(in, size);
	http_write_response(&head, &text);
	put_redacted(&connection->redactor, &text, &connection->client.out.text);
	if (head.status == 101 && !connection->route.has_secret)
		connection->redactor.needles = NULL;
	if (head.status >= 200)
		exchange->response = (struct flow){ FLOW_BODY, .body = body_begin(&head) };
	return head.status != 101 || connection_enter(connection, PHASE_RELAYING);
}

static bool read_response_head(struct connection *connection)
{
	struct stream *server = &connection->server;
	struct cursor bytes = buffer_view(&server->in);
	if (stream_backlog(&connection->client) >= STREAM_BACKLOG_BYTES)
		return false;
	size_t size = http_block_size(bytes, &connection->http1->exchange.response.scanned);
	if (size > 0)
		return take_response(connection, size);
	if (bytes.left >= HTTP_HEAD_BYTES_MAX)
		return refuse_response(connection, "the head is too large");

	/* A client may try again after a bare close, which it would not after our own reply. */
	return stream_fill(server, HTTP_HEAD_BYTES_MAX) ||
	       (server->at_end && connection_close(connection, server->was_aborted));
}

static bool read_response_body(struct connection *connection)
{
	struct exchange *exchange = &connection->http1->exchange;
	struct flow *flow = &exchange->response;
	struct stream *client = &connection->client, *server = &connection->server;
	struct redactor *redactor = connection->redactor.needles ? &connection->redactor : NULL;
	int status = move_body(flow, server, client, redactor);
	if (status < 0)
		return refuse_response(connection, "its chunks are malformed");
	if (status > 0 || stream_backlog(client) > 0) {
		exchange->heard_ms = UINT64_MAX;
		return status > 0;
	}

	exchange->heard_ms = min_u64(exchange->heard_ms, connection->now_ms);
	AUTO_TEXT struct text held = { 0 };
	bool is_whole = server->at_end && flow->body.framing == FRAMING_UNTIL_CLOSE;
	if (redactor && is_whole)
		redactor_flush(redactor, &held);
	else if (redactor && redactor->held > 0 &&
		 connection_is_due(connection, exchange->heard_ms + REDACT_PAUSE_MS))
		redactor_pause(redactor, &connection->broker->hint_count, &held);
	bool progress = held.size > 0;
	put_text(&held, flow->body.framing == FRAMING_CHUNKED, &client->out.text);
	return server->at_end ? connection_close(connection, server->was_aborted) : progress;
}

static bool step_response(struct connection *connection)
{
	const struct http1 *http1 = connection->http1;
	const struct exchange *exchange = &http1->exchange;
	struct stream *server = &connection->server;
	if (!connection->is_connected || http1->has_admitted || exchange->is_refused)
		return false;
	if (exchange->request.state != FLOW_HEAD && exchange->response.state != FLOW_DONE)
		return exchange->response.state == FLOW_HEAD ? read_response_head(connection)
							     : read_response_body(connection);

	/* With no response due, a server speaks only to say that it is hanging up. */
	stream_fill(server, 1);
	struct cursor unasked = buffer_view(&server->in);
	if (!connection->is_established && server->tls && unasked.left > 0 && *unasked.at != 'H') {
		connection_refuse(connection, route_refuse_protocol(&connection->route));
		return connection_close(connection, true);
	}
	bool still_listens = exchange->request.state == FLOW_BODY && !server->write_failed;
	return !still_listens && (server->at_end || buffer_size(&server->in) > 0) &&
	       connection_close(connection, false);
}

bool http1_step(struct connection *connection)
{
	if (!connection->http1 && !(connection->http1 = calloc(1, sizeof(*connection->http1))))
		return connection_close(connection, true);
	struct http1 *http1 = connection->http1;
	struct exchange *exchange = &http1->exchange;
	struct stream *client = &connection->client, *server = &connection->server;

	bool progress = (http1->has_admitted || connection->dial) && !connection->is_connected &&
			dial_step(connection);
	progress |= connection->phase == PHASE_HTTP1 && step_request(connection);
	progress |= connection->phase == PHASE_HTTP1 && step_response(connection);
	if (connection->phase != PHASE_HTTP1)
		return true;

	/* Writing waits until there is no more to add, so that a head and its body go together. */
	if (!progress || stream_backlog(server) >= STREAM_BACKLOG_BYTES || server->piped > 0)
		progress |= connection->is_connected && stream_flush(server);
	if (!progress || stream_backlog(client) >= STREAM_BACKLOG_BYTES || client->piped > 0)
		progress |= stream_flush(client);
	if (client->write_failed)
		return connection_enter(connection, PHASE_OVER);
	if (exchange->request.state != FLOW_DONE || exchange->response.state != FLOW_DONE ||
	    stream_backlog(server) > 0)
		return progress;
	*exchange = (struct exchange){ 0 };
	return true;
}
