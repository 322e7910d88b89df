/* Slow work before a launch. It is done in a child, so that a signal can cancel the run meanwhile.
 */
#pragma once

#include "base/error.h"

/* The caller has taken its signals. Returns what `job` did, or -ECANCELED with the signal still
 * pending. */
int cancellable_run(int (*job)(void *context, struct error *err), void *context, struct error *err);
