/* Runs a function in a short-lived process, for steps that would change the caller's namespaces. */
#pragma once

#include "base/error.h"

typedef int helper_fn(const void *argument, struct error *err);

/*
 * The helper shares the caller's memory and descriptors, and the calling thread waits for it. It
 * must take no heap or lock. Returns what `job` returned.
 */
int helper_run(helper_fn *job, const void *argument, struct error *err);
