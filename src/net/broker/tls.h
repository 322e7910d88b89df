/* The two TLS sessions of a connection whose requests must be read, and one to a proxy. */
#pragma once

#include <openssl/ssl.h>

#include "base/pool.h"
#include "net/broker/authority.h"
#include "net/wire/hello.h"

struct tls {
	struct authority authority;
	struct strings trusted;    /* what hosts are checked against, in base64 */
	SSL_CTX *inward, *outward; /* until they are first needed, NULL: they are slow to make */
};

/* Verifies the host, and offers it the protocols that the command offered. Or returns NULL. */
SSL *tls_toward_host(struct tls *tls, const struct host *host, const struct hello *hello);

/* Verifies the proxy. Or returns NULL. */
SSL *tls_toward_proxy(struct tls *tls, const struct host *host);

/* Takes NULL too. */
bool tls_is_toward_proxy(const SSL *session);

/* Has `session` travel inside `tunnel`, which it takes even on failure. */
bool tls_nest(SSL *session, SSL *tunnel);

/* Answers the command in the host's name. Or returns NULL. */
SSL *tls_toward_command(struct tls *tls, const struct host *host, bool speaks_http2);

bool tls_speaks_http2(const SSL *session);

/* Why the last handshake failed. */
const char *tls_problem(const SSL *session);
