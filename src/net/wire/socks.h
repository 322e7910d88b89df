/* The client's side of a SOCKS handshake: version 5 (RFC 1928 and 1929), and versions 4 and 4a. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"
#include "net/rules/proxy.h"

#define SOCKS_REPLY_BYTES_MAX 262

struct socks {
	const struct proxy *proxy;
	struct target target;
	enum {
		SOCKS_AWAITS_METHOD,
		SOCKS_AWAITS_LOGIN,
		SOCKS_AWAITS_CONNECTION,
		SOCKS_CONNECTED,
	} state;
};

/* Writes the first message. */
void socks_begin(struct socks *socks, struct text *out);

/* Takes one reply from `in`, if that is whole, and writes what follows. Returns a problem, or NULL.
 */
const char *socks_read(struct socks *socks, struct cursor *in, struct text *out);
