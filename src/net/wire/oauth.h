/* A request to an OAuth token endpoint (RFC 6749), cut down to the parameters that a login needs.
 */
#pragma once

#include "base/cursor.h"

#define OAUTH_REQUEST_BYTES_MAX (16 * KIB)
#define OAUTH_VALUE_BYTES_MAX 1023

#define OAUTH_REFRESH_PLACEHOLDER "hutch-refresh-31d7f5a08c6e4b92d5f1a7e03c98b46d"

enum oauth_parameter {
	OAUTH_GRANT_TYPE,
	OAUTH_CODE,
	OAUTH_CODE_VERIFIER,
	OAUTH_REDIRECT_URI,
	OAUTH_STATE,
	OAUTH_CLIENT_ID,
	OAUTH_CLIENT_SECRET,
	OAUTH_REFRESH_TOKEN,
	OAUTH_PARAMETER_COUNT,
};

extern const char *const OAUTH_PARAMETERS[OAUTH_PARAMETER_COUNT];

/* Each value is "" if it was not given. */
struct oauth_request {
	char values[OAUTH_PARAMETER_COUNT][OAUTH_VALUE_BYTES_MAX + 1];
	char user_agent[OAUTH_VALUE_BYTES_MAX + 1];
};

enum oauth_grant {
	OAUTH_GRANT_OTHER,
	OAUTH_GRANT_CODE,
	OAUTH_GRANT_PLACEHOLDER, /* a refresh, with OAUTH_REFRESH_PLACEHOLDER */
};

/* Takes JSON or a form, and says what the request is for. */
enum oauth_grant oauth_read_request(struct cursor body, const char *user_agent,
				    struct oauth_request *request);

/* It is OAUTH_GRANT_OTHER unless each value is terminated, printable ASCII. */
enum oauth_grant oauth_grant_of(const struct oauth_request *request);
