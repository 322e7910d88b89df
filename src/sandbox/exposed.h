/*
 * Stands in, after the fact, for the covers that --isolation landlock can't lay. What git would run
 * is disarmed if it has changed, and other changes are reported. All that is found is hostile.
 */
#pragma once

#include "plan/plan.h"
#include "sandbox/result.h"

struct exposed {
	struct exposed_place *places; /* one for each of the plan's exposed covers, in its pool */
};

/* Notes how things stand, and takes the plan's copies of git config, which no one will see. */
int exposed_open(struct exposed *exposed, struct plan *plan, struct error *err);

/* Call before aftermath_inspect(). Does nothing on other tiers. */
void exposed_inspect(const struct exposed *exposed, struct plan *plan, struct result *result);
