/* How a registry asks for a login, in its WWW-Authenticate header. No I/O. */
#pragma once

#include "base/pool.h"

#define CHALLENGE_BYTES_MAX 8192
#define CHALLENGE_TOKEN_BYTES_MAX (64 * KIB)

struct challenge {
	bool is_bearer;                      /* else Basic */
	const char *realm, *service, *scope; /* of Bearer; the last two may be NULL */
};

/* Of several, takes Bearer before Basic. Fails if there is neither. */
bool challenge_parse(struct pool *pool, const char *header, struct challenge *challenge);

/* Whether it can stand in a header. */
bool challenge_is_token(const char *token);
