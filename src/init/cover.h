/*
 * Covers: mounts that hide, protect or pin something inside a share. Nothing here takes the heap.
 *
 * What covers are made of lies in the scratch tmpfs, a file system that is part of the sandbox's
 * mount namespace but lies under its root, where no path leads.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "init/layout.h"

int cover_prepare_scratch(int scratch_fd, struct error *err);

/* Applies step `index`. A path that no longer exists needs no cover. */
int cover_apply(int scratch_fd, int root_fd, const struct layout *layout, size_t index,
		struct error *err);

/* Mounts an empty, read-only folder on `name`. Returns a negative errno on failure. */
int cover_with_blank_folder(int scratch_fd, int dir_fd, const char *name);

/* Likewise, a read-only file with that text. */
int cover_with_text(int scratch_fd, int target_fd, const char *text);

/* Only for a sandbox that has no process, and whose covers are all in place. */
int cover_lift_all(int scratch_fd, int root_fd, const struct layout *layout, struct error *err);

/* The tmpfs that holds the pins, which the command can't fill. Copies of it get later pins too. */
int cover_open_pin_points(int scratch_fd);

/* Keeps a name from being renamed or removed, even once the mount on it is out of a namespace. */
int cover_pin(int scratch_fd, int target_fd);

/* Whether the file has a pin, under any of its names. `st` holds COVER_PIN_STATX. */
#define COVER_PIN_STATX (STATX_TYPE | STATX_INO | STATX_BTIME)
bool cover_has_pinned(int scratch_fd, const struct statx *st);
