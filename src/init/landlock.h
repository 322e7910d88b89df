/* Landlock repeats the layout's rights as a second lock, and closes what mounts can't. */
#pragma once

#include "base/pool.h"
#include "init/layout.h"

#define LANDLOCK_ABI_SIGNALS 6 /* the first that can refuse a signal */
#define LANDLOCK_ABI_SOCKETS 9 /* the first that can refuse a host socket by its path */

/*
 * The kernel's ABI version, or 0 if it has no Landlock that we can use: version 1 forbids every
 * rename between folders. A negative errno means that the question itself failed.
 */
int landlock_abi(void);

/* What a kernel below LANDLOCK_ABI_SOCKETS leaves open, and what to do about it. */
const char *landlock_gap(void);

/* Restricts the caller, whose root is the layout, or the engine root if that has steps. Takes no
 * heap. */
int landlock_restrict(int abi, const struct layout *layout, const struct layout *engine_root,
		      struct error *err);

/* Leaves the caller the right to read beneath those of `folders` that exist, and no other. */
int landlock_restrict_to_reading(int abi, const struct strings *folders, struct error *err);
