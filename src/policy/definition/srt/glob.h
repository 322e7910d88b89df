/* srt's globs, as patterns for expand_pattern() that match no less. */
#pragma once

#include "base/pool.h"

/* Adds absolute patterns. `shown` has the resolved folders that the command will see. */
int srt_glob_convert(struct pool *pool, const char *glob, const struct strings *shown,
		     struct strings *patterns, struct error *err);
