/* Posts to a login's token endpoint, by the route that a job gives. */
#pragma once

#include "net/login/lend.h"
#include "net/login/tokens.h"

/*
 * `values` has each of OAUTH_PARAMETERS, or NULL or "" for none. The caller owns the response.
 * Returns -EACCES if the endpoint turned the grant down, so that it is no use to try again.
 */
int endpoint_post(const struct agent_login *login, const struct strings *job,
		  const char *const *values, const char *user_agent, json_t **response,
		  struct error *err);
