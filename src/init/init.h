#pragma once

#include "init/spec.h"

/* The life of the sandbox's pid 1: confine itself, start the command, and reap until it ends. */
_Noreturn void init_run(const struct spec *spec, const struct shared *shared, int channel_fd);
