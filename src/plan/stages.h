/* A plan is made in stages, so that a supervisor can act on each while the next is made. */
#pragma once

#include "plan/core/builder.h"

/* Settles the grants and the identity. Free the plan even on failure. */
int plan_begin(struct plan *plan, const struct policy *policy, struct error *err);

/* Reads --env-file and --env ahead of their turn. */
int plan_read_variables(struct plan *plan, struct error *err);

/* Adds what every sandbox on this host has. */
int plan_base(struct plan *plan, struct error *err);

/* Adds the rest. */
int plan_complete(struct plan *plan, struct error *err);

/* Once the folders and layers that it names exist. Nothing changes it afterwards. */
const struct plan *plan_freeze(struct plan *plan);

/* Makes just enough of a lasting sandbox's plan to list the paths that its options keep it from
 * changing. */
int plan_list_kept(struct plan *plan, const struct policy *policy, struct strings *paths,
		   struct error *err);
