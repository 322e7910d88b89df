/* What the user should hear of: each is an action as `denials` has them, a path, and a sentence. */
#pragma once

#include "base/pool.h"
#include "result/result.h"

#define FINDING_PARTS 3

struct findings {
	struct pool pool;
	struct strings parts;
	size_t changed_files; /* by the runs that have been recorded */
};

void findings_add(struct findings *findings, enum action action, const char *path,
		  const char *format, ...) PRINTF_LIKE(4, 5);
void findings_free(struct findings *findings);
