/* Runs a plan's command in a sandbox, to the end. */
#pragma once

#include "plan/plan.h"
#include "sandbox/result.h"

/* Hears what the user should know before the command starts. The text is not escaped. */
typedef void notice_fn(const char *text);

/*
 * Always fills in `result`. When it returns, no process, mount or cgroup of the run is left. While
 * it runs, it takes over the signals that a shell sends to a job, and passes them on.
 */
void sandbox_run(struct plan *plan, notice_fn *notice, struct result *result);
