/* Runs a function in a short-lived process, for steps that would change the caller's namespaces. */
#pragma once

#include "base/error.h"

typedef int helper_fn(const void *argument, struct error *err);

/*
 * The helper shares the caller's memory and descriptors, and the calling thread waits for it. It
 * must take no heap or lock. Returns what `job` returned.
 */
int helper_run(helper_fn *job, const void *argument, struct error *err);

/*
 * Has `fill` write `size` bytes at `out`, with the capabilities of the user namespace `users_fd`.
 * That takes a fork, so it may use the heap. With -1, it is just called. Returns false if it was
 * not.
 */
bool helper_fill(int users_fd, void (*fill)(const void *argument, void *out), const void *argument,
		 void *out, size_t size);
