/*
 * Under a tier that has a guest, init's root is not the view but an engine root around it. That
 * holds the engine's programs, which an image lacks, and /proc, which the guest must not reach.
 */
#pragma once

#include "base/error.h"

#define ENGINE_VIEW "/view"
#define ENGINE_PATH "/engine"

/* Has the engine take init's place. Returns only on failure. Takes no heap. */
int engine_exec(int channel_fd, struct error *err);
