#include "base/debug.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

struct debug_log debug_log_open(void)
{
	return (struct debug_log){ same(getenv("HUTCH_DEBUG") ?: "", "1") ? clock_now_us() : 0 };
}

void debug_log_step(struct debug_log log, const char *process, const char *step)
{
	if (log.start_us == 0)
		return;
	char line[128];
	unsigned long long us = clock_now_us() - log.start_us;
	snprintf(line, sizeof(line), "hutch: debug: %4llu.%03llu ms  %-10s %s\n", us / 1000,
		 us % 1000, process, step);
	write_all(STDERR_FILENO, line, strlen(line));
}
