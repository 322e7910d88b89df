/* AWS Signature Version 4: what a signed request says of itself, and the text that is signed. */
#pragma once

#include "net/wire/http.h"

#define SIGV4_ALGORITHM "AWS4-HMAC-SHA256"
#define SIGV4_HEX_BYTES 64

struct sigv4 {
	const char *key_id;
	const char *day, *region, *service; /* the scope */
	struct strings headers;             /* the signed ones' names, in order */
};

struct sigv4_request {
	const char *method, *target;
	const char *authority; /* or NULL */
	const struct fields *fields;
	const char *time; /* as in X-Amz-Date */
	const char *payload_hash;
};

struct sigv4_hex {
	char text[SIGV4_HEX_BYTES + 1];
};

/* Reads an Authorization header, and says whether it is of this kind and covers the host. */
bool sigv4_read(struct pool *pool, const char *value, struct sigv4 *sigv4);

/* S3, under any of its names. */
bool sigv4_is_for_s3(const struct sigv4 *sigv4);

struct sigv4_hex sigv4_hash(struct pool *pool, const struct text *bytes);

/*
 * Returns an Authorization header, which ends with the signature. It covers those of the headers
 * that the request has. A failure shows in the pool.
 */
const char *sigv4_sign(struct pool *pool, const struct sigv4 *sigv4,
		       const struct sigv4_request *request, const char *secret_key);
