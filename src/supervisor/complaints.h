/* Finds error messages about a file in the end of a command's output, which is hostile. No I/O. */
#pragma once

#include "base/pool.h"

#define COMPLAINTS_TAIL_BYTES 4096
#define COMPLAINTS_MAX 16

/* The last bytes that have passed through hutch. */
struct output_tail {
	char bytes[COMPLAINTS_TAIL_BYTES];
	size_t size;
};

struct complaint {
	const char *path; /* as it was printed; not empty */
	int error;        /* EACCES, ENOENT, EROFS or EBUSY */
	bool is_write;    /* the message says so */
};

void output_tail_add(struct output_tail *tail, const char *bytes, size_t size);

/* Leaves out colours and control characters, and makes all quotation marks one kind. */
const char *output_tail_text(struct pool *pool, const struct output_tail *tail);

/* `output` is such a text. The last comes first. Returns how many there are. */
size_t complaints_find(struct pool *pool, const char *output,
		       struct complaint found[COMPLAINTS_MAX]);

/* The last words of any text that hold a slash, as the "/a/b" of connect("/a/b") or unix:/a/b. */
struct strings complaints_find_paths(struct pool *pool, const char *text);

/* Whether a text names this port of the loopback, as in "localhost:80" or "127.0.0.1 port 80". */
bool complaints_name_port(const char *text, uint16_t port);
