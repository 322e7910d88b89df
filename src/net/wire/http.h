/*
 * The head of an HTTP/1.1 message. Whatever two servers could frame differently is refused, and a
 * head is passed on only as http_write_*() spell it.
 */
#pragma once

#include "base/cursor.h"
#include "base/pool.h"

#define HTTP_HEAD_BYTES_MAX (64 * KIB)
#define HTTP_FIELDS_MAX 256
#define HTTP_METHOD_BYTES_MAX 24
#define HTTP_LENGTH_DIGITS_MAX 18

struct field {
	const char *name, *value;
	bool is_secret;
};

struct fields {
	struct field *items;
	size_t count;
};

enum framing {
	FRAMING_LENGTH, /* which may be 0 */
	FRAMING_CHUNKED,
	FRAMING_UNTIL_CLOSE,
};

struct head {
	const char *method, *target; /* of a request */
	int status;                  /* of a response */
	const char *phrase;
	int minor_version;
	struct fields fields;
	enum framing framing;
	uint64_t length;
};

bool http_is_token_byte(int byte);

/* Capital letters and hyphens: a lenient server would read "delete" as DELETE. */
bool http_is_method(const char *text);

/*
 * The size of the lines up to and with the first empty one, or 0 if that hasn't come. `*scanned`
 * starts at 0, and spares the next call a second look at the same bytes.
 */
size_t http_block_size(struct cursor bytes, size_t *scanned);

/* Each takes one such block, and returns NULL or what is wrong with it. */
const char *http_read_request(struct pool *pool, struct cursor block, struct head *head);
const char *http_read_response(struct pool *pool, struct cursor block, bool answers_head,
			       struct head *head);
const char *http_read_trailers(struct pool *pool, struct cursor block, struct fields *fields);

void http_write_request(const struct head *head, struct text *out);
void http_write_response(const struct head *head, struct text *out);
void http_write_fields(const struct fields *fields, struct text *out);

/* Names are compared without regard to case. */
const char *fields_find(const struct fields *fields, const char *name);
void fields_add(struct pool *pool, struct fields *fields, const char *name, const char *value);

/* Removes all for which field_is_like(). */
void fields_remove(struct fields *fields, const char *name);

/* Whether any field of that name has `token` in its comma-separated list. */
bool fields_list(const struct fields *fields, const char *name, const char *token);

/* Also takes an underscore for a hyphen, as CGI does. `pattern` may end with "*". */
bool field_is_like(const struct field *field, const char *pattern);
