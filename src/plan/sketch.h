/*
 * A sketch is a plan's mounts and nothing else, from which sandboxes are built before their
 * commands are known. It is a guess. No command starts in such a sandbox until a plan that is made
 * for that command, at that moment, has turned out the same.
 */
#pragma once

#include "init/spec.h"
#include "plan/core/plan.h"

/* Whether a sandbox with this policy can be built ahead: it has no broker, layer or guest. */
bool sketch_suits(const struct policy *policy);

/*
 * Writes into memory from shared_map(). Planning reads files that hold secrets, so call this in a
 * process that no sandbox descends from. It makes no checkpoint.
 */
int sketch_draw(struct shared_writer *sketch, const struct policy *policy, struct error *err);

/* Takes the place of plan_base() and plan_complete(). The plan points into the sketch. */
int sketch_follow(struct plan *plan, const struct shared *sketch, struct error *err);

/* Whether init would be told to build the same for both plans, but for the text of the guide. */
bool sketch_matches(const struct plan *followed, const struct plan *fresh);

/* For plans that match: the fresh guide if its text differs, as with another --timeout; or NULL. */
const struct step *sketch_other_guide(const struct plan *followed, const struct plan *fresh);
