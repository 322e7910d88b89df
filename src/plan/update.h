/*
 * Guards that come after the start. Before each command, a lasting sandbox's folders are surveyed
 * as a new run's would be. If no process has lived since the last inspection, the new guards
 * replace the old. Otherwise they are only added, as are those that the watcher asks for.
 */
#pragma once

#include "plan/core/plan.h"

enum activity {
	ACTIVITY_NONE,
	ACTIVITY_SERVICES,
	ACTIVITY_COMMANDS,
};

struct renewal {
	struct plan now; /* the sandbox's mounts, with the guards that are wanted now */
	bool was_empty;
	struct strings
		files; /* pairs of a path inside and a text, to write before the covers are laid */
};

/* Call once the sandbox stands. */
void plan_note_layers(struct plan *plan);

int plan_renew(struct plan *plan, enum activity activity, struct renewal *renewal,
	       struct error *err);

/* Whether the old covers must be lifted before plan_adopt(). */
bool plan_must_lift(const struct plan *plan, const struct renewal *renewal);

/* Adds to the plan's notices. The renewal's files stay valid until the next call. */
void plan_adopt(struct plan *plan, struct renewal *renewal);

/* Adds one guard, for a file, and the pairs that `files` has in a renewal. The strings are copied.
 */
void plan_add_late_guard(struct plan *plan, struct guard guard, struct pool *pool,
			 struct strings *files);

void plan_write_guide(const struct plan *plan, struct text *text);
