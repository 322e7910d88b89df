/*
 * Covers: mounts that hide, protect or pin something inside a share. Nothing here takes the heap.
 *
 * What covers are made of lies in the stage, a file system that is part of the sandbox's mount
 * namespace but lies under its root, where no path leads.
 */
#pragma once

#include "base/error.h"
#include "confine/layout.h"

int cover_prepare_stage(int stage_fd, struct error *err);

/* Applies step `index`. A path that no longer exists needs no cover. */
int cover_apply(int stage_fd, int root_fd, const struct layout *layout, size_t index,
		struct error *err);

/* Mounts an empty, read-only folder on `name`. Returns a negative errno on failure. */
int cover_with_blank_folder(int stage_fd, int dir_fd, const char *name);

/* Only for a sandbox that has no process, and whose covers are all in place. */
int cover_lift_all(int stage_fd, int root_fd, const struct layout *layout, struct error *err);
