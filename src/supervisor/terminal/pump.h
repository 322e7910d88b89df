/* Copies bytes from one descriptor to another inside a poll loop. It owns neither. */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "base/util.h"

#define PUMP_BYTES (16 * KIB)

struct pump {
	int from, to; /* `from` is -1 when there is no more to read */
	char *bytes;  /* PUMP_BYTES */
	size_t at, size;
};

static inline bool pump_is_empty(const struct pump *pump)
{
	return pump->at == pump->size;
}

/* What the pump waits for; the descriptor is -1 if it is done. */
struct pollfd pump_wait(const struct pump *pump);

/* Reads into an empty pump. Returns the count, 0 at the end, or a negative errno. */
ssize_t pump_fill(struct pump *pump);

/* Writes what it can without waiting. On an error, returns false and drops what it holds. */
bool pump_flush(struct pump *pump);
