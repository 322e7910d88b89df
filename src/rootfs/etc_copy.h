/* A read-only copy of the public part of /etc, of which each user keeps one. If the usual
 * folder for copies can't be used, it lies in the state folder. */
#pragma once

#include "plan/core/builder.h"

/*
 * Puts the copy in the place of the system's shares of files in /etc. Shares of folders stay, since
 * a mount costs less than a look at each file in one. If there is no place for a copy, nothing
 * changes.
 */
int plan_etc_copy(struct plan *plan, struct error *err);

/* Changes to a copy that lacks what is hidden. */
int plan_etc_hides(struct plan *plan, struct error *err);
