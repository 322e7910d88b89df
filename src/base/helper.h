/* Runs a function in a short-lived process, for work that would change the caller's namespaces or
 * ids, or that must be stoppable. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct helper {
	int (*job)(void *context, struct error *err);
	void *context;

	/* It shares the caller's memory and descriptors, and the caller sleeps meanwhile, as with
	 * vfork(). The job must take no heap or lock. Otherwise it is a fork, which dies with the
	 * caller. */
	bool is_vfork;

	/* For a fork. */
	void *out; /* what the job writes in these bytes is copied back */
	size_t out_size;
	bool (*is_cancelled)(
		void); /* once it says so, the job is ended, and the result is -ECANCELED */

	/* Private. */
	pid_t pid;
	struct helper_report *report;
};

/* Returns what the job returned. Its `err` is the caller's afterwards, unless that was 0. */
int helper_run(struct helper helper, struct error *err);

/* The same in two halves, for a fork that works beside the caller. */
int helper_start(struct helper *helper, struct error *err);
int helper_wait(struct helper *helper, struct error *err);
