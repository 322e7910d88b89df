#pragma once

#include "confine/spec.h"

/*
 * As the sandbox's pid 1, starts the command, relays signals and reaps, until the command ends;
 * then ends every other process. Fails only if the command could not be started. Takes no heap.
 */
int command_run(const struct orders *orders, int channel_fd, int terminal_fd, struct error *err);
