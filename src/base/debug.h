/* With HUTCH_DEBUG=1, each step of a launch is logged on standard error. A line holds only a time
 * and two constants of ours, so no secret can get into it. Nothing here takes the heap. */
#pragma once

#include <stdint.h>

struct debug_log {
	uint64_t start_us; /* 0 if it is off */
};

struct debug_log debug_log_open(void);

/* Says that `process` has just completed `step`. */
void debug_log_step(struct debug_log log, const char *process, const char *step);
