/* The one HTTP request on standard input. */
#pragma once

#include <zlib.h>

#include "base/json.h"
#include "front/envd/user.h"
#include "net/wire/body.h"

#define REQUEST_JSON_BYTES_MAX (64 * MIB)
#define ENVELOPE_HEAD_BYTES 5 /* of Connect's streams: a byte of flags, and the length */

struct request {
	struct pool pool;
	struct head head;
	const char *path, *query;
	json_t *env; /* the sandbox's variables, from the header Hutch-Env; or NULL */
	struct user user;
	uint64_t timeout_ms;   /* or 0 */
	uint64_t keepalive_ms; /* or 0 */
	json_t *answer;        /* a handler that doesn't stream leaves it here */
	bool has_replied;      /* the head of a stream has been sent */

	/* Private. */
	struct text raw, unread;
	size_t raw_at;
	struct body body;
	bool is_at_end, is_gzip;
	z_stream gzip;
	int gzip_status;
};

int request_open(struct request *request, struct error *err);

/* From the query; or NULL. */
const char *request_parameter(struct request *request, const char *name);

/* Appends more of the decoded body. Returns 1, or 0 at its end. */
int request_read(struct request *request, struct text *out, struct error *err);

/* The whole body, which must be a JSON object or empty. */
int request_read_json(struct request *request, json_t **message, struct error *err);

/* The next message of a Connect stream. Returns 1, or 0 at its end. */
int request_read_message(struct request *request, json_t **message, struct error *err);

/*
 * Waits until `fd` is readable. Returns 0 if the time for a keep-alive comes first, -ETIMEDOUT at
 * `deadline_ms` unless that is 0, and -ECONNRESET once the client has closed our input.
 */
int request_wait(const struct request *request, int fd, uint64_t deadline_ms);
