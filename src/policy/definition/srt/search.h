/* Finds the files that srt treats apart. The trees that are searched are untrusted. */
#pragma once

#include "base/pool.h"

#define SRT_SEARCH_NAMES_MAX 1000000

/* Adds the places in `folder` that srt keeps read-only, whether they exist or not; and those that
 * exist beneath it, down to `depth`. */
int srt_search_mandatory(struct pool *pool, const char *folder, int depth, bool allows_git_config,
			 struct strings *paths, struct error *err);

/* Adds the sockets beneath `folder`, apart from those in `skipped` folders. */
int srt_search_sockets(struct pool *pool, const char *folder, const struct strings *skipped,
		       struct strings *paths, struct error *err);

int srt_search_links(struct pool *pool, const char *folder, struct strings *paths,
		     struct error *err);
