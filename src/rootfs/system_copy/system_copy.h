/* The private copy of the host's system folders, which --sudo lays its root over. */
#pragma once

#include "plan/core/plan.h"

#define SYSTEM_COPY_FOLDER "systems" /* in the state folder; each folder in it is a lower */

/*
 * Gives a copy that is as new as the host's packages, with the owners that plan->ids gives. Unless
 * `with_usr`, its /usr is empty. With `may_make`, it is made if need be; without, that gives
 * -ENOENT.
 */
int plan_find_system_copy(struct plan *plan, bool may_make, bool with_usr, const char **folder,
			  struct error *err);
