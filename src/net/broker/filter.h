/*
 * A transaction is one HTTP request and its response, of either version. Each head passes a row of
 * filters before it is sent on, and a filter may hold it back to see its body too. Nothing here
 * does I/O on the connection: http1.c and http2_exchanges.c carry out the verdicts.
 */
#pragma once

#include "net/broker/audit.h"
#include "net/broker/route.h"
#include "net/broker/secrets.h"

#define FILTER_HELD_BYTES_MAX (128 * MIB)
#define FILTER_RETRY_BYTES_MAX (32 * MIB) /* a longer request is not kept to be sent again */
#define FILTERS_MAX 12

struct message {
	struct fields fields; /* with no pseudo-header */
	struct text body;     /* as much as has been held back */
	bool is_whole;        /* no more of the body will come */
};

enum verdict {
	VERDICT_PASS,
	VERDICT_NEEDS_BODY, /* ask again when more has come. Not for a message that is whole */
	VERDICT_WAIT,       /* ask again when the connection is woken */
	VERDICT_ANSWERED,   /* the response is now ours, and the host's is not wanted */
	VERDICT_RETRY,      /* drop the response, and send the request again */
};

struct transaction {
	struct pool pool;
	struct broker *broker;
	const struct route *route;

	const char *method;
	const char *authority; /* other than the Host header's; or NULL */
	const char *target;    /* the path and query, or "*" */
	struct message request, response;
	int status;
	const char *phrase;

	struct audit_entry entry; /* what the log will say, if the request passes */
	bool has_vetted_body;     /* a filter answers for the credentials in the request's body */
	bool may_retry;           /* a filter sets this before the request passes */
	bool is_retry;
	bool should_close; /* after our answer, as the client can't be trusted to frame the next */

	/* Private. */
	struct fields first_fields;
	const char *first_target;
	struct text sent;
	uint64_t unsent; /* of the request's stated length */
	bool is_sent;
	size_t next;
	void *states[FILTERS_MAX];
};

/* Each function may be NULL. `state` is zeroed memory of the filter's own, for this transaction. */
struct filter {
	size_t state_size;
	enum verdict (*on_request)(struct transaction *transaction, void *state);

	/* Sees each piece of a passed request's body before it is sent, and may pass or answer. */
	enum verdict (*on_request_body)(struct transaction *transaction, void *state,
					struct cursor piece, bool is_last);
	enum verdict (*on_response)(struct transaction *transaction, void *state);
};

extern const struct filter RULES_FILTER, PUSH_FILTER, GIT_FILTER, PACKAGE_AGE_FILTER, LENT_FILTER,
	AWS_FILTER, LOGIN_FILTER, FOREIGN_FILTER, SECRET_FILTER, PLACEHOLDER_FILTER;

/* For the filters. Each returns its verdict. */

/* Logs the refusal, and makes it the response. */
enum verdict transaction_refuse(struct transaction *transaction, struct refusal refusal);

/* The same for one that has been logged. */
enum verdict transaction_answer_refusal(struct transaction *transaction, struct refusal refusal);

enum verdict transaction_answer(struct transaction *transaction, int status, const char *phrase,
				const char *content_type, const char *body);

/* Passes the response instead if the request can't be sent again, or has been. */
enum verdict transaction_retry(struct transaction *transaction);

/* Tells the user of something that is not refused. */
void transaction_warn(struct transaction *transaction, struct refusal warning);

/* Passes once the secret has a value that is not known to have expired, or can't be renewed. */
enum verdict transaction_await_secret(struct transaction *transaction, struct secret *secret);

/* Takes `body`, for a message that is whole, and corrects the stated length. */
void message_replace_body(struct pool *pool, struct message *message, struct text *body);

/* For the protocols. They first fill in the broker, the route and the request's head. */

/* Once it passes, the held body has been filtered too. */
enum verdict transaction_filter_request(struct transaction *transaction);

/* For what follows the held body. */
enum verdict transaction_filter_body(struct transaction *transaction, struct cursor piece,
				     bool is_last);

/* After VERDICT_RETRY, the request is whole, has a stated length, and must be filtered again. */
enum verdict transaction_filter_response(struct transaction *transaction);

void transaction_free(struct transaction *transaction);
