/* A run's use of the folders that a root of its own is stacked from. */
#pragma once

#include "supervisor/request.h"

#define ROOTS_PASSING "roots" /* in the state folder: the writable layers of runs */

struct rootfs_use;

/*
 * Before the plan's base: finds the lowers, makes those that are missing, and holds them. `run` is
 * for the lines of --setup. Close it even on failure, unless it is NULL.
 */
int rootfs_open(struct rootfs_use **out, struct plan *plan, const struct run_request *request,
		struct layer *layer, run_fn *run, struct error *err);

/* Makes a folder for a run's writes, and removes those that killed runs have left. Returns a
 * descriptor that keeps it from being removed, or a negative errno. */
int rootfs_make_passing(struct plan *plan, const char *store, const char **path);

/* Once the mounts are gone. */
void rootfs_close(struct rootfs_use *use, struct result *result);
