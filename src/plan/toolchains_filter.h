/* Makes the copy of a package manager's settings that a sandbox may see. No I/O; linear time. */
#pragma once

#include "base/pool.h"

/*
 * Leaves out comments, and the keys or XML elements that match `rules`, and blanks what else looks
 * like a token. The rules are patterns, parted by spaces, in any case. The first that matches
 * decides, and one that starts with "+" keeps its key.
 */
const char *toolchains_filter(struct pool *pool, const char *text, const char *rules);
