/* Takes the body of an HTTP/1.1 message apart as it arrives. */
#pragma once

#include "net/wire/http.h"

#define BODY_SIZE_LINE_BYTES_MAX 1024
#define BODY_SIZE_DIGITS_MAX 15

struct body {
	enum framing framing;
	bool is_response;
	uint64_t left; /* of the whole, or of this chunk */
	enum {
		BODY_AT_SIZE,
		BODY_AT_DATA,
		BODY_AT_DATA_END,
		BODY_AT_TRAILERS
	} at;
	size_t scanned;
};

enum body_event {
	BODY_INCOMPLETE,
	BODY_MALFORMED,
	BODY_DATA,
	BODY_END, /* a chunked body's piece is then the block of its trailers */
};

struct body body_begin(const struct head *head);

/* Moves `in` past what it has used. A body that lasts until the close never ends here. */
enum body_event body_next(struct body *body, struct cursor *in, struct cursor *piece);
