/* What a broker and the process that runs the commands of --secret-from tell each other. */
#pragma once

#include "base/channel.h"
#include "net/rules/policy.h"

#define SOURCE_PROBLEM_BYTES 512

enum source_message_kind {
	TO_SOURCE_RENEW, /* answered by one of the two below */
	FROM_SOURCE_VALUE,
	FROM_SOURCE_FAILED,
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

struct source_message {
	enum source_message_kind kind;
	MESSAGE_BODY union {
		struct source_renew_message renew;
		struct source_answer_message answer;
	};
};

extern const struct protocol SOURCE_PROTOCOL;
