/*
 * Commands that save, start or remove a sandbox take turns. Each ends by itself, so the others wait
 * for as long as it takes. A turn only orders them: what keeps data safe is the sandbox's own lock,
 * which a run may hold for days.
 */
#pragma once

#include "base/fd.h"

#define AUTO_TURN __attribute__((cleanup(close_fd), unused))

enum turn_kind {
	TURN_ALONE,
	TURN_SHARED,
	TURN_IF_FREE, /* alone, or else -EAGAIN */
};

/*
 * Returns a descriptor that ends the turn when it is closed, or a negative errno. `name` need not
 * exist. On a full disk there may be no turn to be had, and the caller goes on without.
 */
int turn_take(const char *store, const char *name, enum turn_kind kind);
