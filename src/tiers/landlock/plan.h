/*
 * Fits a plan to --isolation landlock, where nothing can be mounted. The layout then has only host
 * paths: shares, devices, what Landlock hides, and the private folder's content.
 */
#pragma once

#include "init/layout.h"

struct plan;
struct error;

struct bare_plan {
	const char *folder;    /* the private one, which doesn't exist yet */
	size_t notice_at;      /* which of the plan's notices says what the tier gives up */
	struct layout exposed; /* the default covers that have no effect */
};

/* Checks the kernel, and settles who the command is. */
int plan_begin_bare(struct plan *plan, struct error *err);

/* For a plan that is otherwise complete. Refuses what would have to be ignored. */
int plan_complete_bare(struct plan *plan, struct error *err);
