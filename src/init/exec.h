/*
 * Commands in a lasting sandbox. Init starts a reaper for each, which stays for as long as any of
 * the command's descendants does. Those can kill it, but then they are init's, and init ends them.
 * So a command can't slip out from under its time limit.
 *
 * A server has no threads, so a reaper may take the heap.
 */
#pragma once

#include "init/messages.h"
#include "init/spec.h"

#define EXECS_MAX 1024 /* that run, or have left processes behind */

enum exec_part {
	EXEC_ARGUMENTS,
	EXEC_VARIABLES,
	EXEC_DIRECTORY,
	EXEC_TIMEOUT, /* in milliseconds; for the server alone */
	EXEC_AMBIENT, /* likewise: variables that describe the caller's terminal */
	EXEC_CWD,     /* likewise: --cwd */
	EXEC_PART_COUNT,
};

/* As init: serves the server until it says to end. */
int exec_serve(const struct init_config *config, int channel_fd, struct error *err);

/* What the children that the caller has reaped have used. */
struct exec_usage exec_usage_of_children(void);

_Noreturn void reaper_run(const struct exec_message *request);
