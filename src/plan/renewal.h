/*
 * Before each command, a lasting sandbox's folders are surveyed as a new run's would be. If no
 * process has lived since the last inspection, the new guards replace the old. Otherwise they are
 * only added.
 */
#pragma once

#include "plan/live_guards.h"

struct workspace;

enum activity {
	ACTIVITY_NONE,
	ACTIVITY_SERVICES,
	ACTIVITY_COMMANDS,
};

struct renewal {
	struct plan now; /* the sandbox's mounts, with the guards that are wanted now */
	bool was_empty;

	/* Filled in by renewal_adopt(), and valid until it is called again. */
	struct strings files; /* see live_guards.h */
	struct strings notices;
};

/* The memory of the renewals that the live guards point into. It starts zeroed. */
struct renewal_pools {
	struct pool own; /* holds `items` */
	struct pool *items, spare;
	size_t count, room;
};

/* renewal.c. On failure, nothing is left to free; otherwise adopt it, or free its plan. */
int renewal_make(const struct live_guards *live, struct workspace *survey, enum activity activity,
		 struct renewal *renewal, struct error *err);

/* adopt.c */

/* Whether the old covers must be lifted first. */
bool renewal_must_lift(const struct live_guards *live, const struct renewal *renewal);
void renewal_adopt(struct live_guards *live, struct renewal *renewal, struct renewal_pools *pools);
void renewal_pools_free(struct renewal_pools *pools);

/*
 * derive.c. Makes the plan for one command. `ambient` variables give way to the sandbox's --env.
 * It borrows from the sandbox's plan.
 */
int plan_derive(struct plan *plan, const struct live_guards *sandbox, const struct strings *command,
		const struct strings *variables, const struct strings *ambient, const char *cwd,
		const char *typed_cwd, struct error *err);
