/* Runs the lines of --setup, as root in a sandbox of their own, and keeps the layer that they
 * leave. */
#pragma once

#include "plan/core/plan.h"
#include "supervisor/request.h"

/* For a helper process. */
struct root_job {
	struct plan *plan;
	const struct run_request *request;
	run_fn *run;
};

/* Makes plan->root.setup. The lines' output goes to standard error. */
int setup_run(struct root_job *job, struct error *err);
