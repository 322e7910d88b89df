/*
 * Before a run, makes the agent's kept folder agree with the stored logins: it has placeholders if
 * one applies, and none otherwise. An earlier command may have put anything there.
 *
 * Real tokens in it are moved outside, for that project alone, but only at the first such run.
 * From then on none can get there but by being planted.
 */
#pragma once

#include "plan/core/plan.h"

/* `step_fds` has the folder of each KEPT step, as the command will see it. */
int agent_files_prepare(struct plan *plan, const int *step_fds, struct error *err);
