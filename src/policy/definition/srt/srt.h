/* Turns srt's settings into options that allow no more, on this host and in this folder. */
#pragma once

#include "policy/definition/source.h"

/* Takes what would loosen out of a definition that nobody named, and says so in `notices`. */
void srt_drop_grants(struct pool *pool, struct source *source, struct strings *notices);

/* Adds to `all`, which has what the flags and the other files say. */
int srt_translate(struct pool *pool, const struct source *srt, struct setting_list *all,
		  struct strings *notices, struct error *err);
