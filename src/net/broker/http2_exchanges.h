/* What http2.c, which runs the sessions, shares with the code for their streams. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "net/broker/connection.h"

#define STREAMS_MIN 100 /* that a client may open; more if the host takes more */
#define STREAMS_MAX 1000

enum side {
	CLIENT,
	SERVER
};

struct http2 {
	struct connection *connection;
	nghttp2_session *sessions[2];
	LIST_HEAD(, exchange) exchanges;
	size_t count;
	uint32_t extra_streams; /* that the client may open, beyond STREAMS_MIN */
	bool server_is_gone, has_told_error;
	bool has_sent_data; /* to the client, since its last PING */
};

static inline enum side side_of(const struct http2 *http2, const nghttp2_session *session)
{
	return session == http2->sessions[SERVER] ? SERVER : CLIENT;
}

/* With the secrets taken out, unless `needles` is NULL. */
const char *http2_copy_redacted(struct pool *pool, const struct needles *needles,
				struct cursor bytes);

/* All but the one for whole frames, which must call exchanges_take_frame(). */
void exchanges_set_callbacks(nghttp2_session_callbacks *callbacks);
void exchanges_take_frame(struct http2 *http2, enum side side, const nghttp2_frame *frame);

/* For when neither side has more to say. Returns whether anything has moved on. */
bool exchanges_release_waiting(struct http2 *http2);
void exchanges_lose_server(struct http2 *http2);
void exchanges_free(struct http2 *http2);
