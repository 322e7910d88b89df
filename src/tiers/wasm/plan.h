/* Under --isolation wasm, the command is hutch-wasm, which runs the module under wasmer. */
#pragma once

#include "plan/core/plan.h"

#define WASM_PROGRAM "hutch-wasm"
#define WASM_FOLDER PLAN_GUIDE_FOLDER "/wasm"
#define WASM_ENGINE_PATH WASM_FOLDER "/bin/wasmer"
#define WASM_MEMFD_NAME "module"

/* hutch-wasm says here why it failed: one of the two marks, and a sentence. */
#define WASM_REPORT_FOLDER WASM_FOLDER "/report"
#define WASM_REPORT_NAME "failure"
#define WASM_REPORT_BEGUN '+'
#define WASM_REPORT_NOT_BEGUN '-'

/* Shares the two programs, and begins the command with hutch-wasm. Call it before the layout is
 * settled. On other tiers, it does nothing. */
int plan_wasm(struct plan *plan, struct error *err);

/* Finds wasmer as a run from the current folder would. The error names the package. */
int plan_wasm_check(struct pool *pool, const char **path, struct error *err);

/* Why hutch-wasm failed, once it has ended; or NULL if its status is the module's. */
const char *plan_wasm_failure(struct plan *plan, int scratch_fd, bool *has_begun);
