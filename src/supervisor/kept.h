/* A run's use of its kept folders. */
#pragma once

#include "plan/core/plan.h"

struct kept;

/* Once the plan is complete: makes those that are missing. Close it even on failure, unless it is
 * NULL. */
int kept_open(struct kept **kept, struct plan *plan, struct error *err);

void kept_close(struct kept *kept);

/* Makes a folder in the store, unless it is there. The way to it is ours, but it is the command's.
 */
int kept_make_folder(struct plan *plan, const char *path);
