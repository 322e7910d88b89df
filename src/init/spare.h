/* Init's part in a spare sandbox; see supervisor/spare.h. */
#pragma once

#include "base/error.h"

/* Waits, fully confined, until the shared memory has a command, and takes that one's streams. */
int spare_await_command(int channel_fd, struct error *err);
