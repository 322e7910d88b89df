/* The folder on disk that takes a sandbox's writes to the package caches; see init/cache.h. */
#pragma once

#include "plan/core/plan.h"

struct caches;

/* Once the plan is complete: gives each cache its layer. Close it even on failure, unless it is
 * NULL. */
int caches_open(struct caches **out, struct plan *plan, struct error *err);

/* Once the mounts are gone. */
void caches_close(struct caches *caches);
