/*
 * A stored login is a map of strings, under the names that a token response has for them. This
 * fills one in, and makes what the sandbox may see of it. Nothing here does I/O.
 */
#pragma once

#include "net/login/store.h"

#define TOKENS_RESPONSE_BYTES_MAX (64 * KIB)

static inline bool tokens_exist(const json_t *stored)
{
	return json_text(stored, "access_token")[0];
}

/* Takes a token response into `stored`, which keeps what that doesn't mention. */
int tokens_take(struct pool *pool, json_t *stored, const json_t *response, int64_t now,
		struct error *err);

/* A token response that has placeholders, and that an agent's file can be filled in from. */
json_t *tokens_show(const struct agent_login *login, const json_t *stored);

/* The error code in a response, if it is surely no more than that; else "". */
const char *tokens_error_code(const json_t *response);
