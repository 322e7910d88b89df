/* Turns how a command ended into an outcome and an exit code. */
#pragma once

#include "plan/core/plan.h"
#include "result/result.h"

struct ending {
	bool has_status;
	int wait_status;
	int exec_error;            /* an errno, if it could not be executed */
	int cancelled_by;          /* the last signal that asked it to end, or 0 */
	bool terminal_interrupted; /* we got SIGINT from the terminal */
	bool saw_interrupt_key;    /* that key went to the command's pty instead */
};

/* Leaves an outcome alone that a limit or a fault has set. */
void ending_take(const struct ending *ending, struct result *result);

int ending_exit_code(int wait_status);

/* For a program that could not be executed. `error` is an errno. */
void ending_explain(const struct plan *plan, const struct layout *layout, const char *name,
		    const char *directory, int error, struct result *result);
