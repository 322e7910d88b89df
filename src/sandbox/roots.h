/* A run's use of the folders on disk that are its own: its root's layers, and what is kept. */
#pragma once

#include "plan/plan.h"
#include "sandbox/run.h"
#include "store/lowers.h"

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

/* Once the plan is complete: makes its kept folders. */
int roots_make_kept(struct plan *plan, struct error *err);

/* Once the mounts are gone. */
void roots_close(struct roots *roots, const struct plan *plan, const struct run_request *request,
		 struct result *result);
