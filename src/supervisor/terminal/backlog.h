/*
 * The latest output of a command that has no terminal to show it on. It is hostile, and is filtered
 * when it is shown. Of older output, only the modes that it has left the terminal in are kept.
 */
#pragma once

#include "supervisor/terminal/escape.h"

#define BACKLOG_BYTES (256 * KIB)

/* Starts as zeros. */
struct backlog {
	struct text bytes;           /* up to twice BACKLOG_BYTES, so that they seldom move */
	struct escape_filter filter; /* has seen all that was dropped */
	bool has_dropped;
};

void backlog_add(struct backlog *backlog, const char *bytes, size_t size);

/* Adds what brings a fresh terminal up to date, and empties the backlog. Returns whether it is all.
 */
bool backlog_take(struct backlog *backlog, struct text *out);

void backlog_free(struct backlog *backlog);
