/*
 * The parent of one command. It holds the command's pipes or terminal, and passes the output to
 * whoever is connected, as lines of E2B's ProcessEvent. Output that comes while no one is gets
 * lost.
 */
#pragma once

#include <sys/ioctl.h>

#include "base/json.h"

#define MONITOR_PREFIX "process/" /* of its name, before the command's pid */

/* A connection's first byte. All but the first two are answered by an int: 0 or a negative errno.
 */
enum monitor_request {
	MONITOR_FOLLOW = 'f',
	MONITOR_DESCRIBE = 'd', /* answered by a line of ProcessInfo */
	MONITOR_STDIN = 'i',    /* the bytes follow, up to a shutdown() */
	MONITOR_TYPE = 't',     /* the same for a terminal */
	MONITOR_RESIZE = 'r',   /* a struct winsize follows */
	MONITOR_CLOSE_STDIN = 'c',
};

struct command {
	struct strings words;
	const char *folder; /* or NULL */
	bool has_stdin, has_terminal;
	struct winsize size;
	uint64_t timeout_ms; /* or 0 */
	json_t *description;
};

/* Returns a connection that follows the command. A failure to run it comes as {"errno": N}, and
 * its time-out as that with ETIMEDOUT. */
int monitor_start(const struct command *command);
