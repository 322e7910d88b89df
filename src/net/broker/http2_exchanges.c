/*
 * Takes each HTTP/2 request and its response through the filters, from one session to the other.
 * A side is given more window only as the other takes what it sent, which bounds what is held here.
 * A connection that was refused has no host, and each of its requests gets the refusal.
 */
#include "net/broker/http2_exchanges.h"

#include "net/broker/grpc.h"

#define EXCHANGES_MAX (4 * STREAMS_MAX) /* with those that one side has yet to close */
#define HEADS_MAX 16                    /* of one response, with the interim ones */

/* Half of a stream: what one side sends on it. */
struct half {
	int32_t id; /* on that side; 0 once it is closed there */
	struct pool pool;
	struct fields fields; /* the block being read, or the trailers */
	size_t field_bytes, head_count;
	struct buffer body;
	size_t owed; /* window that the side is yet to get back */
	bool has_head, has_trailers, has_ended;
	bool is_held; /* by a filter */
};

struct exchange {
	LIST_ENTRY(exchange) link;
	struct half halves[2];
	struct transaction transaction;
	struct redactor redactor;
	uint64_t drained_ms; /* since when the client has had all that it may; or 0 */
};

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
	transaction_free(&exchange->transaction);
	redactor_free(&exchange->redactor);
	free(exchange);
}

void exchanges_free(struct http2 *http2)
{
	while (!LIST_EMPTY(&http2->exchanges))
		exchange_free(http2, LIST_FIRST(&http2->exchanges));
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
static nghttp2_nv *as_pairs(struct pool *pool, const struct fields *fields)
{
	nghttp2_nv *pairs = pool_alloc(pool, fields->count * sizeof(*pairs));
	for (size_t i = 0; pairs && i < fields->count; i++) {
		const struct field *field = &fields->items[i];
		pairs[i] = (nghttp2_nv){ (uint8_t *)field->name, (uint8_t *)field->value,
					 strlen(field->name), strlen(field->value),
					 field->is_secret ? NGHTTP2_NV_FLAG_NO_INDEX : 0 };
	}
	return pool->failed ? NULL : pairs;
}

static ssize_t provide_body(nghttp2_session *session, int32_t id, uint8_t *out, size_t room,
			    uint32_t *flags, nghttp2_data_source *source, void *context)
{
	struct http2 *http2 = context;
	(void)source;
	struct exchange *exchange = nghttp2_session_get_stream_user_data(session, id);
	if (!exchange)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	enum side from = side_of(http2, session) == CLIENT ? SERVER : CLIENT;
	struct half *half = &exchange->halves[from];
	if (half->body.text.failed)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;

	size_t size = min_u64(room, buffer_size(&half->body));
	memcpy(out, buffer_view(&half->body).at, size);
	buffer_drop(&half->body, size);
	give_window(http2, exchange, from);
	http2->has_sent_data |= from == SERVER && size > 0;
	if (!half->has_ended || buffer_size(&half->body) > 0)
		return size > 0 ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;

	*flags |=
		NGHTTP2_DATA_FLAG_EOF | (half->has_trailers ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
	nghttp2_nv *pairs = half->has_trailers ? as_pairs(&half->pool, &half->fields) : NULL;
	if (half->has_trailers &&
	    (!pairs || nghttp2_submit_trailer(session, id, pairs, half->fields.count) < 0))
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	return (ssize_t)size;
}

static const nghttp2_data_provider BODY = { .read_callback = provide_body };

static bool has_body(const struct half *half)
{
	return !half->has_ended || half->has_trailers || buffer_size(&half->body) > 0;
}

/* Adds a message's fields to its pseudo-headers. */
static nghttp2_nv *as_head(struct pool *pool, struct fields *head, const struct message *message)
{
	for (size_t i = 0; i < message->fields.count; i++) {
		const struct field *field = &message->fields.items[i];
		fields_add(pool, head, field->name, field->value);
		if (!pool->failed)
			head->items[head->count - 1].is_secret = field->is_secret;
	}
	return as_pairs(pool, head);
}

/* Gives a half back the body that the filters have held. */
static void release(struct exchange *exchange, enum side side, struct message *message)
{
	struct half *half = &exchange->halves[side];
	half->is_held = false;
	if (side == CLIENT || !exchange->redactor.needles) {
		buffer_free(&half->body);
		half->body.text = message->body;
		message->body = (struct text){ 0 };
		return;
	}
	redactor_feed(&exchange->redactor,
		      cursor_over(text_string(&message->body), message->body.size),
		      &half->body.text);
	text_free(&message->body);
	if (half->has_ended)
		redactor_flush(&exchange->redactor, &half->body.text);
}

static void send_response(struct http2 *http2, struct exchange *exchange)
{
	struct transaction *transaction = &exchange->transaction;
	struct pool *pool = &transaction->pool;
	struct fields head = { 0 };
	fields_add(pool, &head, ":status", pool_printf(pool, "%d", transaction->status));
	nghttp2_nv *pairs = as_head(pool, &head, &transaction->response);
	release(exchange, SERVER, &transaction->response);
	if (!pairs || nghttp2_submit_response(
			      http2->sessions[CLIENT], exchange->halves[CLIENT].id, pairs,
			      head.count, has_body(&exchange->halves[SERVER]) ? &BODY : NULL) != 0)
		reset(http2, exchange, CLIENT, NGHTTP2_INTERNAL_ERROR);
}

static bool send_request(struct http2 *http2, struct exchange *exchange)
{
	struct transaction *transaction = &exchange->transaction;
	struct pool *pool = &transaction->pool;
	struct fields head = { 0 };
	fields_add(pool, &head, ":method", transaction->method);
	fields_add(pool, &head, ":scheme", http2->connection->client.tls ? "https" : "http");
	if (transaction->authority)
		fields_add(pool, &head, ":authority", transaction->authority);
	fields_add(pool, &head, ":path", transaction->target);
	nghttp2_nv *pairs = as_head(pool, &head, &transaction->request);
	release(exchange, CLIENT, &transaction->request);
	if (!pairs || http2->server_is_gone)
		return false;
	int32_t id = nghttp2_submit_request(http2->sessions[SERVER], NULL, pairs, head.count,
					    has_body(&exchange->halves[CLIENT]) ? &BODY : NULL,
					    exchange);
	exchange->halves[SERVER].id = id > 0 ? id : 0;
	return id > 0;
}

/* Ends the host's stream, if there is one, and forgets all that has passed on it. */
static void drop_response(struct http2 *http2, struct exchange *exchange)
{
	struct half *half = &exchange->halves[SERVER];
	if (half->id)
		nghttp2_session_set_stream_user_data(http2->sessions[SERVER], half->id, NULL);
	reset(http2, exchange, SERVER, NGHTTP2_CANCEL);
	half->id = 0;
	for (enum side side = CLIENT; side <= SERVER; side++) {
		buffer_free(&exchange->halves[side].body);
		give_window(http2, exchange, side);
	}
	forget_fields(half);
	*half = (struct half){ 0 };
}

/* Gives the client the response that a filter has made, unless it has the start of another. */
static void answer(struct http2 *http2, struct exchange *exchange)
{
	struct half *half = &exchange->halves[SERVER];
	bool is_too_late = half->has_head && !half->is_held;
	drop_response(http2, exchange);
	exchange->halves[CLIENT].is_held = false;
	half->has_head = half->has_ended = true;
	grpc_reword_refusal(&exchange->transaction);
	if (is_too_late)
		reset(http2, exchange, CLIENT, NGHTTP2_INTERNAL_ERROR);
	else
		send_response(http2, exchange);
}

static void ask_for_body(struct http2 *http2, struct exchange *exchange, enum side side)
{
	static const nghttp2_nv CONTINUE = { (uint8_t *)":status", (uint8_t *)"100", 7, 3 };
	struct fields *fields = &exchange->transaction.request.fields;
	give_window(http2, exchange, side);
	if (side == SERVER || !fields_list(fields, "expect", "100-continue"))
		return;
	fields_remove(fields, "expect");
	nghttp2_submit_headers(http2->sessions[CLIENT], 0, exchange->halves[CLIENT].id, NULL,
			       &CONTINUE, 1, NULL);
}

static enum verdict judge(const struct http2 *http2, struct transaction *transaction,
			  enum side side)
{
	if (http2->connection->refusal)
		return transaction_answer_refusal(transaction, *http2->connection->refusal);
	return side == CLIENT ? transaction_filter_request(transaction)
			      : transaction_filter_response(transaction);
}

/* Asks the filters about a half that they hold. Returns whether they have let go of it. */
static bool filter(struct http2 *http2, struct exchange *exchange, enum side side)
{
	struct transaction *transaction = &exchange->transaction;
	struct half *half = &exchange->halves[side];
	if (!half->is_held || !exchange->halves[CLIENT].id)
		return false;
	(side == CLIENT ? &transaction->request : &transaction->response)->is_whole |=
		half->has_ended;
	enum verdict verdict = judge(http2, transaction, side);
	if (verdict == VERDICT_NEEDS_BODY) {
		ask_for_body(http2, exchange, side);
	} else if (verdict == VERDICT_ANSWERED) {
		answer(http2, exchange);
	} else if (verdict == VERDICT_RETRY) {
		drop_response(http2, exchange);
		exchange->halves[CLIENT].is_held = true;
	} else if (verdict == VERDICT_PASS && side == SERVER) {
		send_response(http2, exchange);
	} else if (verdict == VERDICT_PASS && !send_request(http2, exchange)) {
		reset(http2, exchange, CLIENT, NGHTTP2_REFUSED_STREAM);
	}
	return verdict != VERDICT_NEEDS_BODY && verdict != VERDICT_WAIT;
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

const char *http2_copy_redacted(struct pool *pool, const struct needles *needles,
				struct cursor bytes)
{
	if (!needles)
		return pool_copy(pool, (const char *)bytes.at, bytes.left);
	AUTO_TEXT struct text text = { 0 };
	redact_whole(needles, bytes, &text);
	return pool_text(pool, &text);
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
		   http2_copy_redacted(&half->pool, needles, cursor_over(name, name_size)),
		   http2_copy_redacted(&half->pool, needles, cursor_over(value, value_size)));
	return 0;
}

/* Makes a head that has been read the filters' to judge. */
static void hold(struct http2 *http2, struct exchange *exchange, enum side side)
{
	struct transaction *transaction = &exchange->transaction;
	struct message *message = side == CLIENT ? &transaction->request : &transaction->response;
	struct half *half = &exchange->halves[side];
	struct pool *pool = &transaction->pool;
	struct fields pseudo = { 0 };
	for (size_t i = 0; i < half->fields.count; i++) {
		const struct field *field = &half->fields.items[i];
		fields_add(pool, field->name[0] == ':' ? &pseudo : &message->fields,
			   pool_string(pool, field->name), pool_string(pool, field->value));
	}
	pool->failed |= half->pool.failed;
	half->has_head = half->is_held = true;
	http2->connection->is_established = !http2->connection->refusal;
	if (side == SERVER) {
		transaction->status = (int)strtol(fields_find(&pseudo, ":status") ?: "", NULL, 10);
		return;
	}
	transaction->broker = http2->connection->broker;
	transaction->route = &http2->connection->route;
	transaction->method = fields_find(&pseudo, ":method") ?: "";
	transaction->authority = fields_find(&pseudo, ":authority");
	transaction->target = fields_find(&pseudo, ":path") ?: "";
}

static bool send_interim(struct http2 *http2, struct exchange *exchange)
{
	struct half *half = &exchange->halves[SERVER];
	nghttp2_nv *pairs = as_pairs(&half->pool, &half->fields);
	return pairs && ++half->head_count <= HEADS_MAX && exchange->halves[CLIENT].id &&
	       nghttp2_submit_headers(http2->sessions[CLIENT], 0, exchange->halves[CLIENT].id, NULL,
				      pairs, half->fields.count, NULL) == 0;
}

static void on_headers(struct http2 *http2, struct exchange *exchange, enum side side)
{
	struct half *half = &exchange->halves[side];
	if (half->has_head) {
		fields_remove(&half->fields, "host");
		half->has_trailers = half->fields.count > 0;
		return;
	}
	if (side == CLIENT || (fields_find(&half->fields, ":status") ?: "")[0] != '1')
		hold(http2, exchange, side);
	else if (!send_interim(http2, exchange))
		reset(http2, exchange, SERVER, NGHTTP2_INTERNAL_ERROR);
	forget_fields(half);
}

/* Returns false if a filter has answered the request instead. */
static bool filter_body(struct http2 *http2, struct exchange *exchange, struct cursor piece,
			bool is_last)
{
	if (transaction_filter_body(&exchange->transaction, piece, is_last) == VERDICT_PASS)
		return true;
	answer(http2, exchange);
	return false;
}

void exchanges_take_frame(struct http2 *http2, enum side side, const nghttp2_frame *frame)
{
	struct exchange *exchange =
		nghttp2_session_get_stream_user_data(http2->sessions[side], frame->hd.stream_id);
	if (!exchange || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
		return;

	struct half *half = &exchange->halves[side];
	if (frame->hd.type == NGHTTP2_HEADERS)
		on_headers(http2, exchange, side);
	half->has_ended |= (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
	if (half->is_held)
		filter(http2, exchange, side);
	else if (half->has_ended && side == SERVER)
		redactor_flush(&exchange->redactor, &half->body.text);
	else if (half->has_ended && exchange->halves[SERVER].id)
		filter_body(http2, exchange, cursor_over("", 0), true);
	resume(http2, exchange, !side);
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
		   size_t size, void *context)
{
	(void)flags;
	struct exchange *exchange = nghttp2_session_get_stream_user_data(session, id);
	enum side side = side_of(context, session);
	struct half *half = exchange ? &exchange->halves[side] : NULL;
	if (half && half->is_held) {
		struct transaction *transaction = &exchange->transaction;
		text_add(side == CLIENT ? &transaction->request.body : &transaction->response.body,
			 (const char *)data, size);
		half->owed += size;
		return 0;
	}
	if (!half || !exchange->halves[!side].id ||
	    (side == CLIENT && !filter_body(context, exchange, cursor_over(data, size), false)))
		return nghttp2_session_consume(session, id, size);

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
	if (side == SERVER && !own->has_ended) {
		own->is_held = false;
		reset(http2, exchange, CLIENT, code ?: NGHTTP2_INTERNAL_ERROR);
	}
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

void exchanges_set_callbacks(nghttp2_session_callbacks *callbacks)
{
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
}

void exchanges_lose_server(struct http2 *http2)
{
	for (struct exchange *at = LIST_FIRST(&http2->exchanges), *next; at; at = next) {
		next = LIST_NEXT(at, link);
		if (at->halves[SERVER].id)
			close_half(http2, at, SERVER, NGHTTP2_INTERNAL_ERROR);
	}
}

static bool release_paused(struct connection *connection, struct exchange *exchange)
{
	struct buffer *body = &exchange->halves[SERVER].body;
	if (exchange->redactor.held == 0 || buffer_size(body) > 0)
		return false;
	exchange->drained_ms = exchange->drained_ms ?: connection->now_ms;
	redactor_pause(&exchange->redactor,
		       connection_is_due(connection, exchange->drained_ms + REDACT_PAUSE_MS),
		       &connection->broker->hint_count, &body->text);
	if (buffer_size(body) > 0)
		resume(connection->http2, exchange, CLIENT);
	return buffer_size(body) > 0;
}

bool exchanges_release_waiting(struct http2 *http2)
{
	bool progress = false;
	for (struct exchange *at = LIST_FIRST(&http2->exchanges); at; at = LIST_NEXT(at, link))
		progress |= filter(http2, at, CLIENT) || filter(http2, at, SERVER) ||
			    release_paused(http2->connection, at);
	return progress;
}
