/* Runs a policy's command in a sandbox, to the end. */
#pragma once

#include "supervisor/request.h"

/*
 * Always fills in `result`. When it returns, no process, mount or cgroup of the run is left. While
 * it runs, it takes over the signals that a shell sends to a job, and passes them on.
 */
void sandbox_run(const struct run_request *request, struct result *result);
