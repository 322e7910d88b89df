/*
 * Fits a plan to --isolation landlock, where nothing can be mounted. The layout then has only host
 * paths: shares, devices, what Landlock hides, and the private folder's content.
 */
#pragma once

#include "plan/core/builder.h"

/* A plan's `tier.state`. */
struct landlock_plan {
	const char *folder;    /* the private one, which doesn't exist yet */
	size_t notice_at;      /* which of the plan's notices says what the tier gives up */
	struct layout exposed; /* the default covers that have no effect */
};

/* Checks the kernel, and settles who the command is. */
int landlock_plan_begin(struct plan *plan, struct error *err);

int landlock_plan_finish(struct plan *plan, struct error *err);
