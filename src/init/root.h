/* Carries out a layout in a new mount namespace. It runs between clone and exec: no heap. */
#pragma once

#include "init/root_state.h"

/* Starts the root, with the base that every sandbox has. That is empty if the root is a stack. */
int root_begin(struct root *root, const struct layout *base, struct error *err);

/* Adds the rest of the whole layout, or starts afresh if that has done away with part of the base.
 */
int root_complete(struct root *root, const struct layout *layout, struct error *err);

/* Builds the engine root, and moves the root into it. */
int root_enclose(struct root *root, const struct layout *engine_root, struct error *err);

/*
 * Shows the caller's own cgroup read-only, so that runtimes size themselves to the limits.
 * `hierarchy` is a list of v1 controllers such as "cpu,cpuacct", or "" for v2.
 */
int root_show_cgroup(const struct root *root, const char *hierarchy, struct error *err);

/* Makes the root, or its engine root, "/", and drops the host's mounts. */
int root_enter(struct root *root, struct error *err);

/* Has later covers and pins reach gVisor's copy of the mounts. That has the scratch tmpfs too,
 * which lies beneath the root, where its pivot_root doesn't reach. Call it after root_enter(). */
int root_share_mounts(const struct root *root, struct error *err);
