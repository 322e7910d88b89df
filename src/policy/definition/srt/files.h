/* The part of srt_translate() that concerns files. */
#pragma once

#include "policy/definition/source.h"

int srt_files_translate(struct pool *pool, const struct source *srt, struct setting_list *all,
			struct strings *notices, struct error *err);
