/* Filters and merges trees of settings. No I/O. Running out of memory shows in the pool. */
#pragma once

#include "base/json.h"

/*
 * Takes the secrets out. Each of `keys` is a pattern for a dotted path: with "-" that member is
 * left out, and with "+" it is no secret. If any has no sign, only such members of the top are
 * taken.
 */
void settings_filter(struct pool *pool, json_t *settings, const struct strings *keys);

/* Objects are merged, and other values replaced. An array gains the items that it lacks. */
void settings_merge(struct pool *pool, json_t *settings, json_t *over);

/* Takes out what an earlier merge of `over` put in, where that is unchanged. */
void settings_unmerge(json_t *settings, json_t *over);
