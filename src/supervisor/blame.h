/*
 * After a command has failed, names the calls, files and ports that it was kept from. The
 * kernel tells hutch of no refused open(), so the evidence for a file is an error that the command
 * printed, or a path that it was given. Either counts only if the layout bears it out.
 *
 * The command chooses what it prints. That must teach it nothing about the host's files, and earn
 * it no advice to share a secret or to lift a guard.
 */
#pragma once

#include "supervisor/supervisor.h"

struct failed_command {
	struct strings words;
	struct strings outputs; /* from output_tail_text() */
	const char *directory;
	int exec_number; /* 0 for a run's */
	bool tells_terminal;
};

/* Whether it ended in a way that calls for these lines. */
bool blame_is_due(const struct result *result);

/* Adds them as notes. */
void blame(const struct supervisor *supervisor, const struct failed_command *command,
	   struct result *result);

/* Both, for the command of a run. */
void blame_run(const struct supervisor *supervisor, struct result *result);
