/*
 * Follows an HTTP/1.1 connection, one exchange at a time. A request that was sent early waits until
 * the response before it has ended, so both sides always agree on where each message begins.
 */
#include "net/broker/connection.h"

#include <strings.h>

#include "net/broker/filter.h"
#include "net/wire/body.h"

/* A refused request's body is read and dropped, to keep the connection, if it is no longer. */
#define DISCARDED_BYTES_MAX (64 * KIB)

struct flow {
	enum {
		FLOW_HEAD,
		FLOW_HELD, /* by a filter */
		FLOW_BODY,
		FLOW_DONE
	} state;
	size_t scanned;
	struct head head; /* its fields and target are the transaction's */
	struct body body;
};

struct exchange {
	struct flow request, response;
	uint64_t begun_ms, heard_ms; /* from the client first, and from the server last */
	bool wants_upgrade, is_answered;
};

struct http1 {
	struct exchange exchange;
	struct transaction transaction;
	bool has_admitted; /* a request that waits for a server to be sent to */
};

void http1_free(struct http1 *http1)
{
	if (http1)
		transaction_free(&http1->transaction);
	free(http1);
}

/* In the midst of a response, no other can be given. */
static bool fail_exchange(struct connection *connection, struct refusal refusal)
{
	bool has_answered = connection->http1->exchange.response.state > FLOW_HELD;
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

enum progress {
	PROGRESS_NONE,
	PROGRESS_SOME,
	PROGRESS_MALFORMED,
	PROGRESS_ANSWERED, /* by a filter */
};

/* What becomes of a body. */
struct sink {
	struct stream *to;               /* NULL to drop it */
	struct redactor *redactor;       /* or NULL */
	struct transaction *transaction; /* that filters it; or NULL */
};

static enum progress move_body(struct flow *flow, struct stream *from, struct sink sink)
{
	bool is_chunked = flow->body.framing == FRAMING_CHUNKED;
	if (sink.to && !sink.redactor && !sink.transaction && !is_chunked && flow->body.left > 0)
		return stream_pass(from, sink.to, &flow->body.left);
	if (sink.to && stream_backlog(sink.to) >= STREAM_BACKLOG_BYTES)
		return PROGRESS_NONE;

	AUTO_TEXT struct text dropped = { 0 }, shown = { 0 };
	struct text *out = sink.to ? &sink.to->out.text : &dropped;
	struct cursor rest = buffer_view(&from->in), piece;
	enum body_event event;
	while ((event = body_next(&flow->body, &rest, &piece)) == BODY_DATA) {
		if (sink.transaction &&
		    transaction_filter_body(sink.transaction, piece, false) != VERDICT_PASS)
			return PROGRESS_ANSWERED;
		if (sink.redactor)
			redactor_feed(sink.redactor, piece, &shown);
		else
			put_data(piece, is_chunked, out);
	}
	put_text(&shown, is_chunked, out);
	if (event == BODY_END && sink.transaction &&
	    transaction_filter_body(sink.transaction, cursor_over("", 0), true) != VERDICT_PASS)
		return PROGRESS_ANSWERED;
	if (event == BODY_MALFORMED ||
	    (event == BODY_END && !end_body(flow, piece, sink.redactor, out)))
		return PROGRESS_MALFORMED;
	return buffer_drop_before(&from->in, rest) || event == BODY_END ||
	       stream_fill(from, HTTP_HEAD_BYTES_MAX);
}

/* Adds what has come to a held message. The body's end is left for move_body() to find again. */
static enum progress hold_body(struct flow *flow, struct stream *from, struct message *message)
{
	struct cursor rest = buffer_view(&from->in), piece;
	enum body_event event;
	do {
		struct body before = flow->body;
		struct cursor unread = rest;
		event = body_next(&flow->body, &rest, &piece);
		if (event == BODY_DATA)
			text_add(&message->body, (const char *)piece.at, piece.left);
		if (event == BODY_END) {
			flow->body = before;
			rest = unread;
		}
	} while (event == BODY_DATA);
	if (event == BODY_MALFORMED)
		return PROGRESS_MALFORMED;
	message->is_whole =
		event == BODY_END || (flow->body.framing == FRAMING_UNTIL_CLOSE && from->at_end);
	return buffer_drop_before(&from->in, rest) || message->is_whole ||
	       stream_fill(from, HTTP_HEAD_BYTES_MAX);
}

/* Makes a head that has been read the filters' to judge. */
static void hold(struct flow *flow, struct message *message)
{
	flow->state = FLOW_HELD;
	flow->body = body_begin(&flow->head);
	message->fields = flow->head.fields;
	message->is_whole = flow->head.framing == FRAMING_LENGTH && flow->head.length == 0;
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
static void read_target(struct transaction *transaction, const char *target)
{
	transaction->target = target;
	if (strncasecmp(target, "http://", strlen("http://")) != 0 &&
	    strncasecmp(target, "https://", strlen("https://")) != 0)
		return;
	const char *authority = strstr(target, "//") + strlen("//"),
		   *rest = authority + strcspn(authority, "/?");
	transaction->authority =
		pool_copy(&transaction->pool, authority, (size_t)(rest - authority));
	transaction->target =
		pool_printf(&transaction->pool, "%s%s", rest[0] == '/' ? "" : "/", rest);
}

/* Gives the client the response that a filter has made. */
static bool answer(struct connection *connection)
{
	struct exchange *exchange = &connection->http1->exchange;
	struct transaction *transaction = &connection->http1->transaction;
	const struct head *request = &exchange->request.head;
	const struct fields *fields = &transaction->request.fields;
	struct head head = { .status = transaction->status,
			     .phrase = transaction->phrase,
			     .minor_version = 1,
			     .fields = transaction->response.fields };
	bool closes = transaction->should_close || exchange->request.state != FLOW_HELD ||
		      request->framing != FRAMING_LENGTH || request->length > DISCARDED_BYTES_MAX ||
		      request->minor_version == 0 || fields_find(fields, "expect") ||
		      fields_list(fields, "connection", "close");
	if (exchange->response.state > FLOW_HELD)
		return connection_close(connection, true);
	if (closes)
		fields_add(&transaction->pool, &head.fields, "Connection", "close");

	struct text *out = &connection->client.out.text;
	http_write_response(&head, out);
	put_text(&transaction->response.body, false, out);
	exchange->is_answered = true;
	exchange->request.state = FLOW_BODY;
	exchange->response.state = FLOW_DONE;
	return !closes || connection_close(connection, false);
}

static bool take_request(struct connection *connection, size_t size)
{
	struct exchange *exchange = &connection->http1->exchange;
	struct transaction *transaction = &connection->http1->transaction;
	struct pool *pool = &transaction->pool;
	struct head *head = &exchange->request.head;
	struct buffer *in = &connection->client.in;
	const char *problem = http_read_request(pool, cursor_over(buffer_view(in).at, size), head);
	if (problem)
		return connection_refuse(
			connection,
			refusal_new(REASON_MALFORMED, "a request is malformed: %s", problem));
	buffer_drop(in, size);
	exchange->wants_upgrade = may_upgrade(&connection->route, head);
	if (!exchange->wants_upgrade)
		fields_remove(&head->fields, "upgrade");
	if (!fields_find(&head->fields, "host"))
		fields_add(pool, &head->fields, "Host",
			   pool_string(pool, target_as_rule(&connection->route.target).text));

	transaction->broker = connection->broker;
	transaction->route = &connection->route;
	transaction->method = head->method;
	read_target(transaction, head->target);
	hold(&exchange->request, &transaction->request);
	return true;
}

static bool refuse_chunks(struct connection *connection)
{
	return fail_exchange(connection,
			     refusal_new(REASON_MALFORMED, "a request's chunks are malformed"));
}

static bool filter_request(struct connection *connection)
{
	struct http1 *http1 = connection->http1;
	struct flow *flow = &http1->exchange.request;
	struct message *request = &http1->transaction.request;
	struct stream *client = &connection->client;
	enum verdict verdict = transaction_filter_request(&http1->transaction);
	if (verdict == VERDICT_ANSWERED)
		return answer(connection);
	if (verdict == VERDICT_PASS) {
		flow->state = FLOW_BODY;
		return http1->has_admitted = connection->is_established = true;
	}
	if (verdict == VERDICT_WAIT)
		return stream_fill(client, HTTP_HEAD_BYTES_MAX) ||
		       (client->was_aborted && connection_close(connection, false));

	if (fields_list(&request->fields, "expect", "100-continue")) {
		fields_remove(&request->fields, "expect");
		text_put(&client->out.text, "HTTP/1.1 100 Continue\r\n\r\n");
	}
	enum progress progress = hold_body(flow, client, request);
	if (progress == PROGRESS_MALFORMED)
		return refuse_chunks(connection);
	return progress == PROGRESS_SOME || (client->at_end && connection_close(connection, false));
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
	struct transaction *transaction = &http1->transaction;
	struct head head = http1->exchange.request.head;
	head.target = transaction->target;
	head.fields = transaction->request.fields;
	if (connection->plain_proxy) {
		struct target target = connection->route.target;
		target.port = target.port == PORT_HTTP ? 0 : target.port;
		head.target =
			pool_printf(&transaction->pool, "http://%s%s", target_format(&target).text,
				    head.target[0] == '/' ? head.target : "");
		dial_authorise_proxy(&transaction->pool, connection->plain_proxy, &head.fields);
		if (connection->plain_proxy->credentials)
			connection->redactor.needles = &connection->broker->secrets.needles;
	}
	struct text *out = &connection->server.out.text;
	http_write_request(&head, out);
	put_text(&transaction->request.body, head.framing == FRAMING_CHUNKED, out);
	out->failed |= transaction->pool.failed;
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
	if (exchange->request.state == FLOW_HELD)
		return filter_request(connection);
	if (http1->has_admitted)
		return connection->is_connected ? send_request_head(connection)
						: stream_fill(client, HTTP_HEAD_BYTES_MAX);

	struct sink sink = { exchange->is_answered ? NULL : server };
	if (sink.to && route_is_inspected(&connection->route))
		sink.transaction = &http1->transaction;
	enum progress progress = exchange->request.state == FLOW_DONE
					 ? stream_fill(client, HTTP_HEAD_BYTES_MAX)
					 : move_body(&exchange->request, client, sink);
	if (progress == PROGRESS_MALFORMED)
		return refuse_chunks(connection);
	if (progress == PROGRESS_ANSWERED)
		return answer(connection);
	if (progress == PROGRESS_SOME || !client->at_end || stream_backlog(server) > 0)
		return progress == PROGRESS_SOME;

	/* The client has no more to say. If it is still listening, it gets its answer. */
	bool is_whole = exchange->request.state == FLOW_DONE;
	if (client->was_aborted || (!is_whole && exchange->response.state == FLOW_DONE))
		return connection_close(connection, false);
	if (!is_whole)
		buffer_free(&client->in);
	return stream_is_drained(client) && !exchange->is_answered && stream_shut(server);
}

static bool refuse_response(struct connection *connection, const char *problem)
{
	return fail_exchange(connection, refusal_new(REASON_UNREACHABLE,
						     "its response is malformed: %s", problem));
}

static void put_response_head(struct connection *connection, const struct head *head)
{
	AUTO_TEXT struct text text = { 0 };
	http_write_response(head, &text);
	put_redacted(&connection->redactor, &text, &connection->client.out.text);
}

static bool take_response(struct connection *connection, size_t size)
{
	struct exchange *exchange = &connection->http1->exchange;
	struct transaction *transaction = &connection->http1->transaction;
	struct buffer *in = &connection->server.in;
	struct cursor block = cursor_over(buffer_view(in).at, size);
	struct head *head = &exchange->response.head;

	/* There may be any number of interim responses, so those aren't kept. */
	AUTO_POOL struct pool scratch = { 0 };
	bool is_interim = size > strlen("HTTP/1.1 10") && block.at[strlen("HTTP/1.1 ")] == '1' &&
			  memcmp(block.at + strlen("HTTP/1.1 "), "101", 3) != 0;
	const char *problem = http_read_response(is_interim ? &scratch : &transaction->pool, block,
						 same(transaction->method, "HEAD"), head);
	if (problem)
		return refuse_response(connection, problem);
	if (head->status == 101 &&
	    (!exchange->wants_upgrade || exchange->request.state != FLOW_DONE))
		return refuse_response(connection, "it switches protocols unasked");
	buffer_drop(in, size);
	if (is_interim) {
		put_response_head(connection, head);
		return true;
	}
	transaction->status = head->status;
	transaction->phrase = head->phrase;
	hold(&exchange->response, &transaction->response);
	return true;
}

/* The host's connection is in the midst of a response, so there has to be a new one. */
static bool retry(struct connection *connection)
{
	struct exchange *exchange = &connection->http1->exchange;
	exchange->response = (struct flow){ 0 };
	exchange->request.head.framing = FRAMING_LENGTH;
	exchange->request.body = (struct body){ .at = BODY_AT_DATA };
	exchange->request.state = FLOW_HELD;
	stream_close(&connection->server, false);
	connection->is_connected = connection->route.is_verified = false;
	return !connection->client.tls || connection_enter(connection, PHASE_HANDSHAKING);
}

static bool release_response(struct connection *connection)
{
	struct flow *flow = &connection->http1->exchange.response;
	struct message *response = &connection->http1->transaction.response;
	flow->state = FLOW_BODY;
	flow->head.fields = response->fields;
	put_response_head(connection, &flow->head);

	AUTO_TEXT struct text shown = { 0 };
	struct text *body = &response->body;
	if (connection->redactor.needles) {
		redactor_feed(&connection->redactor, cursor_over(text_string(body), body->size),
			      &shown);
		text_free(body);
		body = &shown;
	}
	put_text(body, flow->body.framing == FRAMING_CHUNKED, &connection->client.out.text);
	if (flow->head.status != 101)
		return true;
	if (!connection->route.has_secret)
		connection->redactor.needles = NULL;
	return connection_enter(connection, PHASE_RELAYING);
}

static bool filter_response(struct connection *connection)
{
	struct transaction *transaction = &connection->http1->transaction;
	enum verdict verdict = transaction_filter_response(transaction);
	if (verdict == VERDICT_PASS)
		return release_response(connection);
	if (verdict == VERDICT_ANSWERED)
		return answer(connection);
	if (verdict != VERDICT_NEEDS_BODY)
		return verdict == VERDICT_RETRY && retry(connection);

	enum progress progress = hold_body(&connection->http1->exchange.response,
					   &connection->server, &transaction->response);
	if (progress == PROGRESS_MALFORMED)
		return refuse_response(connection, "its chunks are malformed");
	return progress == PROGRESS_SOME ||
	       (connection->server.at_end && refuse_response(connection, "it broke off"));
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
	enum progress moved = move_body(flow, server, (struct sink){ client, redactor });
	if (moved == PROGRESS_MALFORMED)
		return refuse_response(connection, "its chunks are malformed");
	if (moved == PROGRESS_SOME || stream_backlog(client) > 0) {
		exchange->heard_ms = UINT64_MAX;
		return moved == PROGRESS_SOME;
	}

	exchange->heard_ms = min_u64(exchange->heard_ms, connection->now_ms);
	AUTO_TEXT struct text held = { 0 };
	bool is_whole = server->at_end && flow->body.framing == FRAMING_UNTIL_CLOSE;
	if (redactor && is_whole)
		redactor_flush(redactor, &held);
	else if (redactor && redactor->held > 0 && !server->at_end)
		redactor_pause(redactor,
			       connection_is_due(connection, exchange->heard_ms + REDACT_PAUSE_MS),
			       &connection->broker->hint_count, &held);
	bool progress = held.size > 0;
	put_text(&held, flow->body.framing == FRAMING_CHUNKED, &client->out.text);
	return server->at_end ? connection_close(connection, server->was_aborted) : progress;
}

static bool step_response(struct connection *connection)
{
	const struct http1 *http1 = connection->http1;
	const struct exchange *exchange = &http1->exchange;
	struct stream *server = &connection->server;
	if (!connection->is_connected || http1->has_admitted || exchange->is_answered ||
	    exchange->request.state == FLOW_HELD)
		return false;
	if (exchange->response.state == FLOW_HELD)
		return filter_response(connection);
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
	transaction_free(&http1->transaction);
	return true;
}
