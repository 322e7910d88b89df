/*
 * A sandbox with no namespace and no mount, for --isolation landlock. Its processes lie in Landlock
 * domains that nest, and a signal goes only inward. That is all that bounds kill(-1).
 *
 *   supervisor ─▶ [ outer reaper ─▶ [ init ─▶ [ command ] ] ]
 *
 * The outer reaper does what the kernel does for a pid namespace: when init is gone, it ends all
 * the rest. Init's notify handler makes the calls that Landlock doesn't govern; see notify.h.
 */
#pragma once

#include "base/pool.h"
#include "init/spawn.h"
#include "supervisor/limits/cgroup.h"

struct landlock_start {
	const struct spec *spec;
	const struct init_config *config; /* the layout's paths are the host's */
	const struct cgroup *cgroup;
	const char *folder; /* the private one, which the outer reaper removes if hutch is killed */
};

/*
 * Starts the command, with no further word from the caller. Init is not the caller's child: signal
 * `init->pidfd`, but wait on `outer_reaper_pidfd`, which ends last. Either may be set even on
 * failure.
 */
int landlock_spawn(const struct landlock_start *start, struct spawned *init,
		   int *outer_reaper_pidfd, struct error *err);
