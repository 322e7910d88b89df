/* What a broker and the process that renews its secrets tell each other. */
#pragma once

#include <time.h>

#include "base/channel.h"
#include "net/rules/policy.h"
#include "net/wire/oauth.h"

#define SOURCE_EXPIRY_MARGIN_S 30
#define SOURCE_PROBLEM_BYTES 512
#define SOURCE_RESPONSE_BYTES (7 * KIB)

enum source_message_kind {
	TO_SOURCE_RENEW, /* answered by one of the two below */
	FROM_SOURCE_VALUE,
	FROM_SOURCE_FAILED,
	TO_SOURCE_GRANT, /* the command's request to the login's token endpoint */
	FROM_SOURCE_GRANT,
};

enum source_phase {
	SOURCE_SERVES = 1 << 0,
	SOURCE_AWAITED = 1 << 1, /* the broker's */
};

struct source_renew_message {
	char variable[NETWORK_SOURCE_NAME_BYTES_MAX + 1];
};

struct source_answer_message {
	int64_t expires_at; /* in seconds since 1970; 0 if it is not known */
	char variable[NETWORK_SOURCE_NAME_BYTES_MAX + 1];
	char text[NETWORK_SECRET_BYTES_MAX + 1]; /* the value, or why there is none */
};

enum grant_outcome {
	GRANT_FAILED,
	GRANT_REFUSED,
	GRANT_REFRESHED,
	GRANT_FOR_PROJECT, /* a new login */
	GRANT_FOR_USER,
};

struct source_grant_message {
	enum grant_outcome outcome;
	int64_t expires_at;
	char token[NETWORK_SECRET_BYTES_MAX + 1]; /* the access token; or "" */
	char text[SOURCE_RESPONSE_BYTES]; /* the response, with placeholders; or why there is none
					   */
};

struct source_message {
	enum source_message_kind kind;
	MESSAGE_BODY union {
		struct source_renew_message renew;
		struct source_answer_message answer;
		struct oauth_request request;
		struct source_grant_message grant;
	};
};

extern const struct protocol SOURCE_PROTOCOL;

static inline bool source_is_expiring(int64_t expires_at)
{
	return expires_at > 0 && expires_at - SOURCE_EXPIRY_MARGIN_S <= time(NULL);
}
