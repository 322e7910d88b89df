/*
 * Under a tier that has a guest, init's root is not the view but a hull around it. That holds the
 * engine's programs, which an image lacks, and /proc, which the guest must not reach.
 */
#pragma once

#include "base/error.h"

#define HULL_VIEW "/view"
#define HULL_ENGINE "/engine"

/* In the view. gVisor takes only the view into its own mount namespace, so pins must lie in that.
 */
#define HULL_PINS "/run/hutch/.pins"

/* Has hutch-engine take init's place. Returns only on failure. Takes no heap. */
int hull_run_engine(int channel_fd, struct error *err);
