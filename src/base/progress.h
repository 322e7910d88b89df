/* A bar on standard error, for work that takes a while. Off a terminal, it is one line at the
 * start. */
#pragma once

#include "base/util.h"

struct progress {
	const char *label;    /* trusted, or escaped already */
	uint64_t total_bytes; /* 0 if it is not known */
	uint64_t done_bytes;
	uint64_t shown_ms; /* 0 until it is first shown */
};

void progress_add(struct progress *progress, uint64_t bytes);

/* Leaves the bar as it stands, and goes to a new line. */
void progress_end(struct progress *progress);
