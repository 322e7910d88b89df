/* Takes a multipart/form-data body apart as it arrives. No I/O. */
#pragma once

#include "base/cursor.h"
#include "base/pool.h"

#define MULTIPART_HEAD_BYTES_MAX (16 * KIB)
#define MULTIPART_BOUNDARY_BYTES_MAX 70

struct multipart {
	const char *delimiter; /* CRLF, two hyphens and the boundary */
	enum {
		MULTIPART_AT_START,
		MULTIPART_AT_DELIMITER_END,
		MULTIPART_AT_DATA,
	} at;
	const char *name, *filename; /* of the current part; each may be NULL */
};

enum multipart_event {
	MULTIPART_INCOMPLETE,
	MULTIPART_MALFORMED,
	MULTIPART_PART,
	MULTIPART_DATA,
	MULTIPART_END,
};

/* Returns false if that names no usable boundary. */
bool multipart_begin(struct pool *pool, const char *content_type, struct multipart *multipart);

/* Moves `in` past what it has used. */
enum multipart_event multipart_next(struct pool *pool, struct multipart *multipart,
				    struct cursor *in, struct cursor *piece);
