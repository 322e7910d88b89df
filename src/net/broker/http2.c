/*
 * Joins two HTTP/2 sessions, stream by stream. nghttp2 checks framing and keeps the header tables.
 * A side is given more window only as the other takes what it sent, which bounds what is held here.
 */
#include "net/broker/connection.h"

#include <nghttp2/nghttp2.h>

#define STREAMS_MAX 100
#define EXCHANGES_MAX (4 * STREAMS_MAX) /* with those that one side has yet to close */
#define STREAM_WINDOW_BYTES MIB
#define QUEUED_FRAMES_MAX 4096 /* for a side that provokes replies and doesn't read them */

/* nghttp2 renews a window when half is used. Streams that stall must not keep it from that. */
#define SESSION_WINDOW_BYTES (STREAM_WINDOW_BYTES * 3 * STREAMS_MAX)

#define HEADS_MAX 16 /* of one response, with the interim ones */

enum side {
	CLIENT,
	SERVER
};

/* Half of a stream: what one side sends on it. */
struct half {
	int32_t id; /* on that side; 0 once it is closed there */
	struct pool pool;
	struct fields fields; /* the block being read, or the trailers */
	size_t field_bytes, head_count;
	struct buffer body;
	size_t owed; /* window that the side is yet to get back */
	bool has_head, has_trailers, has_ended;
};

struct exchange {
	LIST_ENTRY(exchange) link;
	struct half halves[2];
	struct redactor redactor;
	uint64_t drained_ms; /* since when the client has had all that it may; or 0 */
};

struct http2 {
	struct connection *connection;
	nghttp2_session *sessions[2];
	LIST_HEAD(, exchange) exchanges;
	size_t count;
	bool server_is_gone;
};

static enum side side_of(const struct http2 *http2, const nghttp2_session *session)
{
	return session == http2->sessions[SERVER] ? SERVER : CLIENT;
}

static void forget_fields(struct half *half)
{
	pool_free(&half->pool);
	half->fields = (struct fields){ 0 };
	half->field_bytes = 0;
}

static void exchange_free(struct http2 *http2, struct exchange *exchange)
{
	LIST_REMOVE(exchange, link);
	http2->count--;
	for (enum side side = CLIENT; side <= SERVER; side++) {
		pool_free(&exchange->halves[side].pool);
		buffer_free(&exchange->halves[side].body);
	}
	redactor_free(&exchange->redactor);
	free(exchange);
}

void http2_free(struct http2 *http2)
{
	if (!http2)
		return;
	nghttp2_session_del(http2->sessions[CLIENT]);
	nghttp2_session_del(http2->sessions[SERVER]);
	while (!LIST_EMPTY(&http2->exchanges))
		exchange_free(http2, LIST_FIRST(&http2->exchanges));
	free(http2);
}

static void give_window(struct http2 *http2, struct exchange *exchange, enum side side)
{
	struct half *half = &exchange->halves[side];
	size_t size = excess(half->owed, buffer_size(&half->body));
	half->owed -= size;
	if (size > 0 && half->id)
		nghttp2_session_consume(http2->sessions[side], half->id, size);
	else if (size > 0)
		nghttp2_session_consume_connection(http2->sessions[side], size);
}

static void reset(struct http2 *http2, const struct exchange *exchange, enum side side,
		  uint32_t code)
{
	if (exchange->halves[side].id)
		nghttp2_submit_rst_stream(http2->sessions[side], 0, exchange->halves[side].id,
					  code);
}

/* Tells the side that there is more for it. */
static void resume(struct http2 *http2, const struct exchange *exchange, enum side side)
{
	if (exchange->halves[side].id)
		nghttp2_session_resume_data(http2->sessions[side], exchange->halves[side].id);
}

/* Returns NULL if there is no memory. */
static nghttp2_nv *as_pairs(struct half *half)
{
	nghttp2_nv *pairs = pool_alloc(&half->pool, half->fields.count * sizeof(*pairs));
	for (size_t i = 0; pairs && i < half->fields.count; i++) {
		const struct field *field = &half->fields.items[i];
		pairs[i] = (nghttp2_nv){ (uint8_t *)field->name, (uint8_t *)field->value,
					 strlen(field->name), strlen(field->value),
					 field->is_secret ? NGHTTP2_NV_FLAG_NO_INDEX : 0 };
	}
	return half->pool.failed ? NULL : pairs;
}

static ssize_t provide_body(nghttp2_session *session, int32_t id, uint8_t *out, size_t room,
			    uint32_t *flags, nghttp2_data_source *source, void *context)
{
	struct http2 *http2 = context;
	struct exchange *exchange = source->ptr;
	enum side from = side_of(http2, session) == CLIENT ? SERVER : CLIENT;
	struct half *half = &exchange->halves[from];
	if (half->body.text.failed)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;

	size_t size = min_u64(room, buffer_size(&half->body));
	memcpy(out, buffer_view(&half->body).at, size);
	buffer_drop(&half->body, size);
	give_window(http2, exchange, from);
	if (!half->has_ended || buffer_size(&half->body) > 0)
		return size > 0 ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;

	*flags |=
		NGHTTP2_DATA_FLAG_EOF | (half->has_trailers ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
	nghttp2_nv *pairs = half->has_trailers ? as_pairs(half) : NULL;
	if (half->has_trailers &&
	    (!pairs || nghttp2_submit_trailer(session, id, pairs, half->fields.count) < 0))
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	return (ssize_t)size;
}

static bool send_response(struct http2 *http2, struct exchange *exchange, bool has_body)
{
	struct half *half = &exchange->halves[SERVER];
	nghttp2_session *session = http2->sessions[CLIENT];
	int32_t id = exchange->halves[CLIENT].id;
	nghttp2_nv *pairs = as_pairs(half);
	const char *status = fields_find(&half->fields, ":status");
	if (!pairs || !status || ++half->head_count > HEADS_MAX)
		return false;
	if (status[0] == '1')
		return nghttp2_submit_headers(session, 0, id, NULL, pairs, half->fields.count,
					      NULL) == 0;
	half->has_head = true;
	nghttp2_data_provider body = { { .ptr = exchange }, provide_body };
	return nghttp2_submit_response(session, id, pairs, half->fields.count,
				       has_body ? &body : NULL) == 0;
}

static bool refuse_request(struct http2 *http2, struct exchange *exchange,
			   const struct refusal *refusal)
{
	const struct target *target = &http2->connection->route.target;
	struct half *half = &exchange->halves[SERVER];
	audit_refuse(&http2->connection->broker->audit, target, refusal);
	fields_add(&half->pool, &half->fields, ":status",
		   pool_printf(&half->pool, "%d", reason_status(refusal->reason)));
	fields_add(&half->pool, &half->fields, "content-type", "text/plain; charset=utf-8");
	fields_add(&half->pool, &half->fields, "hutch-refusal", reason_name(refusal->reason));
	refusal_write_body(refusal, target, &half->body.text);
	half->has_ended = true;
	return send_response(http2, exchange, !same(refusal->method, "HEAD"));
}

static bool send_request(struct http2 *http2, struct exchange *exchange, bool has_body)
{
	struct connection *connection = http2->connection;
	struct half *half = &exchange->halves[CLIENT];
	struct request request = { &half->pool, fields_find(&half->fields, ":method") ?: "",
				   fields_find(&half->fields, ":authority"),
				   fields_find(&half->fields, ":path") ?: "", half->fields };
	struct audit_entry entry;
	struct refusal refusal;
	half->has_head = connection->is_established = true;
	if (!request_admit(&connection->broker->settings, &connection->route, &request, &entry,
			   &refusal))
		return refuse_request(http2, exchange, &refusal);
	if (http2->server_is_gone)
		return false;
	if (route_is_inspected(&connection->route))
		audit_allow(&connection->broker->audit, &entry);

	half->fields = request.fields;
	for (size_t i = 0; i < half->fields.count; i++) {
		struct field *field = &half->fields.items[i];
		if (same(field->name, ":path"))
			field->value = request.target;
		else if (same(field->name, ":scheme"))
			field->value = connection->server.tls ? "https" : "http";
	}
	nghttp2_nv *pairs = as_pairs(half);
	nghttp2_data_provider body = { { .ptr = exchange }, provide_body };
	int32_t id = pairs ? nghttp2_submit_request(http2->sessions[SERVER], NULL, pairs,
						    half->fields.count, has_body ? &body : NULL,
						    exchange)
			   : -1;
	exchange->halves[SERVER].id = id > 0 ? id : 0;
	return id > 0;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	struct http2 *http2 = context;
	if (side_of(http2, session) == SERVER || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;
	struct exchange *exchange =
		http2->count < (size_t)EXCHANGES_MAX ? calloc(1, sizeof(*exchange)) : NULL;
	if (!exchange)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	exchange->halves[CLIENT].id = frame->hd.stream_id;
	exchange->redactor.needles = http2->connection->redactor.needles;
	LIST_INSERT_HEAD(&http2->exchanges, exchange, link);
	http2->count++;
	return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, exchange);
}

static const char *copy_field(struct half *half, const struct needles *needles, struct cursor bytes)
{
	if (!needles)
		return pool_copy(&half->pool, (const char *)bytes.at, bytes.left);
	AUTO_TEXT struct text text = { 0 };
	redact_whole(needles, bytes, &text);
	return pool_text(&half->pool, &text);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
		     void *context)
{
	(void)flags;
	struct exchange *exchange =
		nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	if (!exchange)
		return 0;
	enum side side = side_of(context, session);
	struct half *half = &exchange->halves[side];
	half->field_bytes += name_size + value_size;
	if (half->field_bytes > HTTP_HEAD_BYTES_MAX || half->fields.count == HTTP_FIELDS_MAX)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	const struct needles *needles = side == SERVER ? exchange->redactor.needles : NULL;
	fields_add(&half->pool, &half->fields,
		   copy_field(half, needles, cursor_over(name, name_size)),
		   copy_field(half, needles, cursor_over(value, value_size)));
	return 0;
}

static void on_headers(struct http2 *http2, struct exchange *exchange, enum side side,
		       bool has_body)
{
	struct half *half = &exchange->halves[side];
	if (half->has_head) {
		fields_remove(&half->fields, "host");
		half->has_trailers = half->fields.count > 0;
		return;
	}
	if (side == CLIENT && !send_request(http2, exchange, has_body))
		reset(http2, exchange, CLIENT, NGHTTP2_REFUSED_STREAM);
	if (side == SERVER && exchange->halves[CLIENT].id &&
	    !send_response(http2, exchange, has_body))
		reset(http2, exchange, SERVER, NGHTTP2_INTERNAL_ERROR);
	forget_fields(half);
}

static void send_goaway(struct http2 *http2)
{
	nghttp2_session *session = http2->sessions[CLIENT];
	if (!http2->server_is_gone)
		nghttp2_submit_goaway(session, 0, nghttp2_session_get_last_proc_stream_id(session),
				      NGHTTP2_NO_ERROR, NULL, 0);
	http2->server_is_gone = true;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	struct http2 *http2 = context;
	enum side side = side_of(http2, session);
	if (frame->hd.type == NGHTTP2_GOAWAY && side == SERVER)
		send_goaway(http2);
	struct exchange *exchange =
		nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	if (!exchange || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
		return 0;

	bool is_last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
	if (frame->hd.type == NGHTTP2_HEADERS)
		on_headers(http2, exchange, side, !is_last);
	if (is_last && side == SERVER)
		redactor_flush(&exchange->redactor, &exchange->halves[SERVER].body.text);
	exchange->halves[side].has_ended |= is_last;
	resume(http2, exchange, !side);
	return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
		   size_t size, void *context)
{
	(void)flags;
	struct exchange *exchange = nghttp2_session_get_stream_user_data(session, id);
	enum side side = side_of(context, session);
	if (!exchange || !exchange->halves[!side].id)
		return nghttp2_session_consume(session, id, size);

	struct half *half = &exchange->halves[side];
	half->owed += size;
	if (side == SERVER && exchange->redactor.needles)
		redactor_feed(&exchange->redactor, cursor_over(data, size), &half->body.text);
	else
		text_add(&half->body.text, (const char *)data, size);
	exchange->drained_ms = side == SERVER ? 0 : exchange->drained_ms;
	give_window(context, exchange, side);
	resume(context, exchange, !side);
	return 0;
}

/* What a side has sent whole is still delivered. */
static void close_half(struct http2 *http2, struct exchange *exchange, enum side side,
		       uint32_t code)
{
	struct half *own = &exchange->halves[side], *other = &exchange->halves[!side];
	own->id = 0;
	buffer_free(&other->body);
	give_window(http2, exchange, !side);
	if (side == CLIENT && (!own->has_ended || code != NGHTTP2_NO_ERROR || !other->has_ended))
		reset(http2, exchange, SERVER, NGHTTP2_CANCEL);
	if (side == SERVER && !own->has_ended)
		reset(http2, exchange, CLIENT, code ?: NGHTTP2_INTERNAL_ERROR);
	if (other->id)
		return;
	buffer_free(&own->body);
	give_window(http2, exchange, side);
	exchange_free(http2, exchange);
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
	struct exchange *exchange = nghttp2_session_get_stream_user_data(session, id);
	if (exchange)
		close_half(context, exchange, side_of(context, session), code);
	return 0;
}

static bool open_sessions(struct http2 *http2)
{
	nghttp2_session_callbacks *callbacks = NULL;
	nghttp2_option *option = NULL;
	bool is_open =
		nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&option) == 0;
	if (is_open) {
		nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks,
									on_begin_headers);
		nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
		nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
		nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
		nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
		nghttp2_option_set_no_auto_window_update(option, 1);
		nghttp2_option_set_no_closed_streams(option, 1);
		nghttp2_option_set_max_send_header_block_length(option, 2 * HTTP_HEAD_BYTES_MAX);
		is_open = nghttp2_session_server_new2(&http2->sessions[CLIENT], callbacks, http2,
						      option) == 0 &&
			  nghttp2_session_client_new2(&http2->sessions[SERVER], callbacks, http2,
						      option) == 0;
	}
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_option_del(option);

	static const nghttp2_settings_entry SETTINGS[] = {
		{ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MAX },
		{ NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW_BYTES },
		{ NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_HEAD_BYTES_MAX },
		{ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 }, /* only a client may say this */
	};
	for (enum side side = CLIENT; is_open && side <= SERVER; side++)
		is_open = nghttp2_submit_settings(http2->sessions[side], 0, SETTINGS,
						  COUNT_OF(SETTINGS) - (side == CLIENT)) == 0 &&
			  nghttp2_session_set_local_window_size(http2->sessions[side], 0, 0,
								SESSION_WINDOW_BYTES) == 0;
	return is_open;
}

/* Returns 1 for progress, and -1 if the session has failed. */
static int pump(nghttp2_session *session, struct stream *stream)
{
	bool progress = stream_fill(stream, STREAM_BACKLOG_BYTES);
	struct cursor bytes = buffer_view(&stream->in);
	if ((bytes.left > 0 && nghttp2_session_mem_recv(session, bytes.at, bytes.left) < 0) ||
	    nghttp2_session_get_outbound_queue_size(session) > QUEUED_FRAMES_MAX)
		return -1;
	buffer_drop(&stream->in, bytes.left);

	const uint8_t *frames;
	ssize_t size = 0;
	while (stream_backlog(stream) < STREAM_BACKLOG_BYTES && !stream->out.text.failed &&
	       (size = nghttp2_session_mem_send(session, &frames)) > 0)
		text_add(&stream->out.text, (const char *)frames, (size_t)size);
	return size < 0 ? -1 : stream_flush(stream) || progress || bytes.left > 0;
}

static bool is_idle(nghttp2_session *session)
{
	return !nghttp2_session_want_read(session) && !nghttp2_session_want_write(session);
}

static bool lose_server(struct http2 *http2)
{
	send_goaway(http2);
	for (struct exchange *at = LIST_FIRST(&http2->exchanges), *next; at; at = next) {
		next = LIST_NEXT(at, link);
		if (at->halves[SERVER].id)
			close_half(http2, at, SERVER, NGHTTP2_INTERNAL_ERROR);
	}
	stream_close(&http2->connection->server, false);
	return true;
}

static bool release_paused(struct http2 *http2)
{
	struct connection *connection = http2->connection;
	bool progress = false;
	for (struct exchange *at = LIST_FIRST(&http2->exchanges); at; at = LIST_NEXT(at, link)) {
		struct buffer *body = &at->halves[SERVER].body;
		if (at->redactor.held == 0 || buffer_size(body) > 0)
			continue;
		at->drained_ms = at->drained_ms ?: connection->now_ms;
		if (connection_is_due(connection, at->drained_ms + REDACT_PAUSE_MS))
			redactor_pause(&at->redactor, &connection->broker->hint_count, &body->text);
		if (buffer_size(body) > 0)
			resume(http2, at, CLIENT);
		progress |= buffer_size(body) > 0;
	}
	return progress;
}

bool http2_step(struct connection *connection)
{
	struct stream *client = &connection->client, *server = &connection->server;
	if (!connection->is_connected)
		return dial_step(connection);
	struct http2 *http2 = connection->http2;
	if (!http2) {
		if ((http2 = connection->http2 = calloc(1, sizeof(*http2))))
			http2->connection = connection;
		if (!http2 || !open_sessions(http2))
			return connection_close(connection, true);
	}

	int heard = pump(http2->sessions[CLIENT], client);
	if (heard < 0) {
		connection_refuse(connection,
				  refusal_new(REASON_MALFORMED, "its HTTP/2 is malformed"));
		return connection_close(connection, true);
	}
	int answered = server->owner ? pump(http2->sessions[SERVER], server) : 0;
	if (server->owner && (answered < 0 || server->at_end || is_idle(http2->sessions[SERVER])))
		return lose_server(http2);
	if (heard || answered || release_paused(http2))
		return true;
	return ((client->at_end && stream_backlog(server) == 0) ||
		is_idle(http2->sessions[CLIENT])) &&
	       connection_close(connection, false);
}
