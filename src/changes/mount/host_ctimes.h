/* Tells from the survey, which has just looked at each file, when the host last changed. No I/O. */
#pragma once

#include "store/layer.h"
#include "workspace/manifest.h"

struct host_ctimes {
	int64_t newest_ns; /* of all that the survey lists in the layer's roots */
	bool is_partial;   /* it doesn't list everything there */
};

#define HOST_CTIMES_UNKNOWN ((struct host_ctimes){ INT64_MAX, true })

struct host_ctimes host_ctimes_find(const struct layer *layer, const struct manifest *manifest);

/* The latest time that a ctime may stand for. A file system that keeps only seconds rounds by two.
 */
static inline int64_t ctime_latest(int64_t ctime_ns)
{
	const int64_t second_ns = 1000000000;
	return ctime_ns % second_ns == 0 ? ctime_ns + 2 * second_ns : ctime_ns;
}
