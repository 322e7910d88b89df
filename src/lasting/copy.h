/* `hutch cp`. A child process takes the sandbox's root and rights, so it sees what a command sees.
 */
#pragma once

#include "store/layer.h"

/* The paths are as typed. Returns 1, with a sentence in `err`, if the user should know more. */
int lasting_copy(const struct layer *layer, const char *inside, const char *outside, bool goes_in,
		 struct error *err);
