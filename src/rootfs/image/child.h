/* Work in a child process, which ends with its parent and takes its memory with it. */
#pragma once

#include <signal.h>

#include "base/error.h"

typedef int child_fn(void *context, struct error *err);

/* Holds back the signals that ask us to end. `before` is the mask to put back. */
void child_hold_signals(sigset_t *before);

/*
 * Returns what `job` returned. Call child_hold_signals() first: one of those signals ends the
 * child, gives -EINTR, and stays pending.
 */
int child_run(child_fn *job, void *context, struct error *err);
