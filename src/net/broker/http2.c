/*
 * Runs two HTTP/2 sessions, one with the command and one with the host, and passes on what concerns
 * a whole connection. nghttp2 checks framing and keeps the header tables.
 */
#include "net/broker/http2_exchanges.h"

#define STREAM_WINDOW_BYTES MIB
#define QUEUED_FRAMES_MAX                                                                          \
	(8 * STREAMS_MAX) /* for a side that provokes replies and doesn't read them */

/* nghttp2 renews a window when half is used. Streams that stall must not keep it from that. */
#define SESSION_WINDOW_BYTES (STREAM_WINDOW_BYTES * 3 * STREAMS_MIN)

#define GOAWAY_REASON_BYTES_MAX 1024

void http2_free(struct http2 *http2)
{
	if (!http2)
		return;
	nghttp2_session_del(http2->sessions[CLIENT]);
	nghttp2_session_del(http2->sessions[SERVER]);
	exchanges_free(http2);
	free(http2);
}

/* Passes the host's reason on: by "too_many_pings", a gRPC client learns to send fewer. */
static void send_goaway(struct http2 *http2, uint32_t code, struct cursor reason)
{
	nghttp2_session *session = http2->sessions[CLIENT];
	if (http2->server_is_gone && (code == NGHTTP2_NO_ERROR || http2->has_told_error))
		return;
	AUTO_POOL struct pool pool = { 0 };
	const char *text = http2_copy_redacted(&pool, http2->connection->redactor.needles, reason);
	nghttp2_submit_goaway(session, 0, nghttp2_session_get_last_proc_stream_id(session), code,
			      (const uint8_t *)text, strnlen(text, GOAWAY_REASON_BYTES_MAX));
	http2->server_is_gone = true;
	http2->has_told_error = code != NGHTTP2_NO_ERROR;
}

/*
 * A keepalive goes to the host, since it should keep the whole way open and show when that is dead.
 * A PING that follows data measures the way from here, and hosts hang up on too many of those.
 */
static void on_ping(struct http2 *http2, enum side side, const nghttp2_ping *ping)
{
	bool is_ack = ping->hd.flags & NGHTTP2_FLAG_ACK;
	bool is_keepalive = side == CLIENT && !http2->has_sent_data && !http2->server_is_gone;
	if (is_ack && side == SERVER)
		nghttp2_submit_ping(http2->sessions[CLIENT], NGHTTP2_FLAG_ACK, ping->opaque_data);
	else if (!is_ack && is_keepalive)
		nghttp2_submit_ping(http2->sessions[SERVER], 0, ping->opaque_data);
	else if (!is_ack)
		nghttp2_submit_ping(http2->sessions[side], NGHTTP2_FLAG_ACK, ping->opaque_data);
	http2->has_sent_data &= is_ack || side == SERVER;
}

/* Streams beyond a lower limit of the host's wait here. */
static void raise_stream_limit(struct http2 *http2)
{
	uint32_t limit = nghttp2_session_get_remote_settings(
		http2->sessions[SERVER], NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
	nghttp2_settings_entry setting = { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
					   (uint32_t)min_u64(limit, STREAMS_MAX) };
	if (setting.value > STREAMS_MIN + http2->extra_streams &&
	    nghttp2_submit_settings(http2->sessions[CLIENT], 0, &setting, 1) == 0)
		http2->extra_streams = setting.value - STREAMS_MIN;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	struct http2 *http2 = context;
	enum side side = side_of(http2, session);
	if (frame->hd.type == NGHTTP2_GOAWAY && side == SERVER)
		send_goaway(http2, frame->goaway.error_code,
			    cursor_over(frame->goaway.opaque_data ?: (const uint8_t *)"",
					frame->goaway.opaque_data_len));
	if (frame->hd.type == NGHTTP2_SETTINGS && side == SERVER &&
	    !(frame->hd.flags & NGHTTP2_FLAG_ACK))
		raise_stream_limit(http2);
	if (frame->hd.type == NGHTTP2_PING)
		on_ping(http2, side, &frame->ping);
	exchanges_take_frame(http2, side, frame);
	return 0;
}

static bool open_sessions(struct http2 *http2)
{
	nghttp2_session_callbacks *callbacks = NULL;
	nghttp2_option *option = NULL;
	bool is_open =
		nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&option) == 0;
	if (is_open) {
		exchanges_set_callbacks(callbacks);
		nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
		nghttp2_option_set_no_auto_window_update(option, 1);
		nghttp2_option_set_no_auto_ping_ack(option, 1);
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
		{ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MIN },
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
	    nghttp2_session_get_outbound_queue_size(session) > (size_t)QUEUED_FRAMES_MAX)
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
	send_goaway(http2, NGHTTP2_NO_ERROR, cursor_over("", 0));
	exchanges_lose_server(http2);
	stream_close(&http2->connection->server, false);
	return true;
}

/* A gRPC client that met with GOAWAY at once would connect again without end, and tell no one. */
static bool end_refused(struct http2 *http2)
{
	struct connection *connection = http2->connection;
	if (!connection->refusal || http2->server_is_gone ||
	    (nghttp2_session_get_last_proc_stream_id(http2->sessions[CLIENT]) == 0 &&
	     !connection_is_due(connection, connection->since_ms + CONNECTION_HANDSHAKE_MS)))
		return false;
	return lose_server(http2);
}

bool http2_step(struct connection *connection)
{
	struct stream *client = &connection->client, *server = &connection->server;
	if (!connection->is_connected && !connection->refusal)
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
	if (heard || answered || exchanges_release_waiting(http2) || end_refused(http2))
		return true;
	return ((client->at_end && stream_backlog(server) == 0) ||
		is_idle(http2->sessions[CLIENT])) &&
	       connection_close(connection, false);
}
