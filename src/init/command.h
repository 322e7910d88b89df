/* Starts a command and waits for it, as init or as a reaper. Nothing here takes the heap. */
#pragma once

#include "init/spec.h"

/* No wait status looks like this. */
#define COMMAND_ABANDONED 0x10000

/*
 * Relays signals and reaps until the command ends, and returns its wait status. At the deadline, or
 * if the channel closes, it returns COMMAND_ABANDONED. Fails only if the command could not start.
 */
int command_run(const struct init_config *config, int channel_fd, int terminal_fd,
		struct error *err);

/* Says why a fork has just failed. */
int command_fail_to_start(struct error *err);

/* Returns a descriptor for command_wait(). */
int command_watch_children(struct error *err);

/* Returns 1 for a message, -1 at the deadline (unless that is 0), and 0 when it is time to reap. */
int command_wait(int channel_fd, int signal_fd, uint64_t deadline_ms, bool all_stopped);

void command_signal_all(int signal, bool *all_stopped);

/* Tells the supervisor what command_run() has returned. */
void command_report_end(int channel_fd, int status, const struct error *err);
