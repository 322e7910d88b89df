/* Finds what a root of the sandbox's own is stacked from, under --image, --sudo or --setup. */
#pragma once

#include "plan/core/builder.h"

/* With `may_make`, an image is fetched or the system is copied, if need be; without, that gives
 * -ENOENT. */
int plan_find_root(struct plan *plan, bool may_make, struct error *err);

/* Then, once the given variables are read, says where the result of --setup belongs. */
int plan_find_setup(struct plan *plan, struct error *err);
