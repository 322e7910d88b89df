/*
 * Tells which command a process descends from, under the gVisors that have no subreapers. The mark
 * is the hard value of a resource limit that nothing uses. Children inherit it, and can't raise it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool ancestry_is_needed(void);

/* Marks the caller as command `number`'s. */
int ancestry_begin(int number);

/* Returns that number; or -1 for a process that has gone. */
int ancestry_of(pid_t pid);

/* Whether any other process has the caller's mark. */
bool ancestry_has_others(void);
