/* Finds the folders that --image stands for. */
#pragma once

#include "plan/core/plan.h"

struct image {
	struct strings layers; /* resolved paths, the topmost first, with none twice */
	struct strings env;    /* NAME=VALUE */
};

/*
 * Layers in the store have the owners that plan->ids gives. With `may_fetch`, an image that is not
 * there yet is pulled or imported first; without, that gives -ENOENT. A root folder serves where it
 * lies, unless `needs_copy`.
 */
int plan_find_image(struct plan *plan, bool may_fetch, bool needs_copy, struct image *image,
		    struct error *err);
