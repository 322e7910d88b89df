/*
 * A run ends with a review of the whole layer, which records bases and sums the changes up. Its
 * report is kept, so that a run after which nothing is different needs no other. The file is safe
 * to delete.
 */
#pragma once

#include "changes/mount/host_ctimes.h"

struct summary {
	json_t *saved; /* or NULL */
	int watch_fd;  /* or negative. Closing it takes milliseconds */
	uint64_t taken_ms;
};

#define SUMMARY_NONE ((struct summary){ .watch_fd = -1 })

/* Before a run, once it has its overlays. If that is killed, the next one finds no summary. */
void summary_take(struct summary *summary, const struct layer *layer, struct host_ctimes host,
		  const int *mount_fds);

/* After it, while they are mounted: the report, which lives as long as `saved`, if it still holds.
 */
const char *summary_put_back(const struct summary *summary, const struct layer *layer);

/* For a review that has just ended. `began_ns` is clock_coarse_ns() from before it. */
void summary_save(const struct layer *layer, int64_t began_ns, const char *report);
