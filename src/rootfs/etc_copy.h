/* A read-only copy of the public part of /etc, of which each user keeps one. */
#pragma once

#include "plan/core/builder.h"

/* Where the copies lie, whatever HOME is. If it can't be used, they lie in the state folder. */
const char *etc_copy_folder(struct pool *pool);

/*
 * Puts the copy in the place of the system's shares of files in /etc. Shares of folders stay, since
 * a mount costs less than a look at each file in one. If there is no place for a copy, nothing
 * changes.
 */
int plan_etc_copy(struct plan *plan, struct error *err);

/* Changes to a copy that lacks what is hidden. */
int plan_etc_hides(struct plan *plan, struct error *err);
