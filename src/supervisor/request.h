/* What a front asks a supervisor for. */
#pragma once

#include "init/template.h"
#include "plan/core/plan.h"
#include "result/result.h"
#include "store/layer.h"

struct run_request {
	const struct policy *policy;
	const char *result_path; /* resolved, so that it can be protected; or NULL */

	/* Hears what the user should know before or during the run. The text is not escaped. */
	void (*notice)(const char *text);

	const char *name;           /* by which `hutch update` reaches it; or NULL */
	bool is_trial;              /* it leaves no audit log */
	const struct plan *sets_up; /* the plan whose --setup this run carries out; or NULL */
	struct layer *lasting; /* loaded and locked, for a sandbox that has no command; or NULL */
	int log_fd;            /* that one's */

	/* For prepared sandboxes; see spare.h. */
	const struct shared *sketch;  /* to build a spare from, with no command; or NULL */
	struct template_use template; /* for that spare */
	struct spare *spare;          /* to run the command in; or NULL */

	/* Runs the command without the spare, and returns only if it can't. */
	int (*start_over)(const struct run_request *request, const struct strings *notices,
			  struct error *err);
	void *context;
	struct strings told; /* notices that were given before it started over */
};

typedef void run_fn(const struct run_request *request, struct result *result);
