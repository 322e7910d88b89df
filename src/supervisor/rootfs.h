/* A run's use of the folders that a root of its own is stacked from. */
#pragma once

#include "plan/core/plan.h"
#include "store/lowers.h"
#include "supervisor/run.h"

#define ROOTS_PASSING "roots" /* in the state folder: the writable layers of runs */

struct roots {
	int held_fds[LOWERS_MAX + 2];
	size_t held_count;
	const char *store;
	bool is_passing; /* the writable layer goes with the run */
};

/* Before the plan's base: finds the lowers, makes those that are missing, and holds them. */
int roots_open(struct roots *roots, struct plan *plan, const struct run_request *request,
	       struct error *err);

/* Once the mounts are gone. */
void roots_close(struct roots *roots, const struct plan *plan, const struct run_request *request,
		 struct result *result);
