/* Why a connection or a request went nowhere, and how each protocol is told. */
#pragma once

#include "net/rules/decide.h"
#include "net/wire/http.h"
#include "net/wire/sniff.h"

#define REFUSAL_PATH_BYTES_MAX 160

enum reason {
	REASON_NO_RULE,
	REASON_DENIED,
	REASON_CREDENTIAL,
	REASON_PUSH,
	REASON_TOO_YOUNG,
	REASON_ADDRESS,
	REASON_MISMATCH,
	REASON_PROTOCOL,
	REASON_DECLINED,
	REASON_UNANSWERED,
	REASON_MALFORMED,
	REASON_OVERSIZED,
	REASON_TOO_LONG,
	REASON_SLOW,
	REASON_BUSY,
	REASON_SSH_AGENT,

	/* These were allowed, and failed. */
	REASON_UNREACHABLE,
	REASON_UNTRUSTED,
	REASON_NO_SECRET,

	/* These were sent, and the user is warned. */
	REASON_PLACEHOLDER,
	REASON_NOT_RENEWED,
	REASON_REJECTED,
	REASON_LOGGED_IN,
};

struct refusal {
	enum reason reason;
	char method[HTTP_METHOD_BYTES_MAX + 1]; /* empty unless it concerns one request */
	char path[REFUSAL_PATH_BYTES_MAX + 1];
	char text[640]; /* the cause, and what would lift it */
};

struct refusal refusal_new(enum reason reason, const char *format, ...) PRINTF_LIKE(2, 3);
struct refusal refusal_for_connection(const struct target *target, struct decision decision);
struct refusal refusal_for_request(const struct target *target, struct decision decision,
				   const char *method, const char *path);
struct refusal refusal_for_address(const struct address *address, struct decision decision);

const char *reason_name(enum reason reason);
int reason_status(enum reason reason);
const char *reason_phrase(enum reason reason);

/* Those before it concern one well-formed request, and another may follow that. */
static inline bool reason_ends_connection(enum reason reason)
{
	return reason >= REASON_ADDRESS;
}

static inline bool reason_is_warning(enum reason reason)
{
	return reason >= REASON_PLACEHOLDER;
}

static inline bool reason_is_failure(enum reason reason)
{
	return reason >= REASON_UNREACHABLE;
}

/* "blocked HOST:PORT (3 times): TEXT", in printable characters. */
void refusal_describe(const struct refusal *refusal, const struct target *target, uint64_t times,
		      struct text *out);

/* The same, as the body of a reply. */
void refusal_write_body(const struct refusal *refusal, const struct target *target,
			struct text *out);

/* The last message on a connection. Writes nothing for a protocol that has no such message. */
void refusal_write(const struct refusal *refusal, const struct target *target,
		   enum application_protocol protocol, struct text *out);
