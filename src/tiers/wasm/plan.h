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
