/*
 * What a tier does besides, or in place of, what the process tier does. Each tier's folder has one
 * of these, and tiers/table.c lists them. They are called in this order, and any may be NULL.
 * For what a tier can and can't do, see policy/tier.h.
 */
#pragma once

#include "plan/core/plan.h"

struct limits;
struct supervisor;

struct tier_operations {
	/* Once the grants and the identity are known: finds its programs, or says what is missing.
	 */
	int (*plan_begin)(struct plan *plan, struct error *err);

	/* Gives an engine room of its own, so that the command has what the limits say. */
	void (*fit_limits)(struct limits *limits);

	/* Before init is started, and before anything is locked. */
	int (*prepare)(struct supervisor *supervisor, struct error *err);

	/* For a layout that has only the system's steps, and is not arranged yet. */
	void (*plan_base)(struct plan *plan);

	/* Adds what it needs in the view, before that is arranged. */
	int (*plan_shares)(struct plan *plan, struct error *err);

	/* For a plan that is otherwise complete. Refuses what would have to be ignored. */
	int (*plan_finish)(struct plan *plan, struct error *err);

	/* Just before the plan is frozen: creates what it names. `hutch explain` never gets here.
	 */
	int (*create)(struct supervisor *supervisor, struct plan *plan, struct error *err);

	/* After init has been told to go on; or, with no namespaces, in place of init's start. */
	int (*start)(struct supervisor *supervisor, struct error *err);

	/* After a change to a lasting sandbox's network rules. */
	int (*update)(struct supervisor *supervisor, struct error *err);

	/* Once all processes have gone: may correct the result. */
	void (*conclude)(struct supervisor *supervisor);

	/* At the very end, if it has left anything in the supervisor's `parts.tier`. */
	void (*close)(struct supervisor *supervisor);

	/* For `hutch doctor`, which otherwise tries a run. Says what it has found, or what is
	 * missing. */
	int (*check)(struct pool *pool, const char **found, struct error *err);
};

/* NULL for a tier that this build lacks. */
const struct tier_operations *tier_operations(enum tier tier);
