/* Keeps the start and the end of a stream of any length. */
#pragma once

#include <hutch.h>

#include "base/text.h"

struct capture {
	size_t bytes_max;
	struct text kept; /* the start, and then up to twice as much of the end as is wanted */
	uint64_t omitted;
};

void capture_add(struct capture *capture, const char *bytes, size_t size);

/* It points into the capture. Check `kept.failed`. */
struct hutch_output capture_output(struct capture *capture);
