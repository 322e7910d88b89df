/* Looks into a kept folder before it is mounted. It may lie on sealed layers. */
#pragma once

#include "plan/core/plan.h"

/* The host's paths of what the command will see at `path`: one for a file, and for a folder one in
 * each layer that shows through. */
struct strings kept_layers_find(struct pool *pool, const struct plan *plan, const struct step *kept,
				const char *path);
