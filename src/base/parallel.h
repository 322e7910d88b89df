/* Shares work among the processor's cores. No thread is left when a function here returns. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PARALLEL_THREADS_MAX 4

/* Calls `job` on this thread and on others, as many as can be had. */
void parallel_run(void (*job)(void *context), void *context);

/* Calls `job` for each index below `count`. A thread takes time to start, so few items get none. */
void parallel_for(size_t count, void (*job)(void *context, size_t index), void *context);
