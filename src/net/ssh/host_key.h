/* Whether a server's key is a host's own, and whether it has signed a session. No I/O. */
#pragma once

#include "net/ssh/grants.h"
#include "net/ssh/wire.h"

/* `key` may be a certificate, for which `now` is the time in seconds since 1970. */
bool ssh_host_has_key(const struct ssh_host *host, struct cursor key, uint64_t now);

/* Ed25519, ECDSA, and RSA with SHA-2. */
bool ssh_verify(struct cursor key, struct cursor signature, struct cursor data);
