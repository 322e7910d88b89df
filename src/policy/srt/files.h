/* The part of srt_fit() that concerns files. */
#pragma once

#include "policy/definition/source.h"

int srt_fit_files(struct pool *pool, const struct source *srt, struct setting_list *all,
		  struct strings *notices, struct error *err);
