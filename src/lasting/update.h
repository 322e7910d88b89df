/* Changes the options of a lasting sandbox. Each word is "--name" or "--name=value". */
#pragma once

#include "base/pool.h"
#include "store/layer.h"

int lasting_update(struct layer *layer, const struct strings *added, const struct strings *removed,
		   struct error *err);
