/* Tells the protocol from a client's first bytes. It leans toward those that have checks. */
#pragma once

#include "base/util.h"

enum application_protocol {
	PROTOCOL_UNSURE,  /* more bytes may make it HTTP or TLS, or may never come */
	PROTOCOL_AWAITED, /* it began as HTTP does, so more bytes must come */
	PROTOCOL_HTTP1,
	PROTOCOL_HTTP2,
	PROTOCOL_TLS,
	PROTOCOL_SSH,
	PROTOCOL_OTHER,
};

/* Decides by the time that it has HTTP_HEAD_BYTES_MAX. */
enum application_protocol sniff_protocol(const void *bytes, size_t size);

/* Whether a server's first bytes begin a SETTINGS frame. */
bool sniff_is_http2_greeting(const void *bytes, size_t size);

static inline bool protocol_is_known(enum application_protocol protocol)
{
	return protocol > PROTOCOL_AWAITED;
}
