/* Filters and merges trees of settings. No I/O. Running out of memory shows in the pool. */
#pragma once

#include "base/json.h"

struct settings_filter {
	struct pool *pool;

	/*
	 * Each is a pattern for a dotted path: with "-" that member is left out, and with "+" it is
	 * no secret. If any has no sign, only such members are taken.
	 */
	struct strings keys;
	struct strings projects; /* names of members that a key spells as "@project" */

	/* The rest is filled in. */
	struct strings used_keys;
	struct strings left_out; /* the paths of the values that were changed */
	struct strings commands;
};

/* Takes the secrets out. */
void settings_filter(struct settings_filter *in, json_t *settings);

/* Objects are merged, and other values replaced. An array gains the items that it lacks. */
void settings_merge(struct pool *pool, json_t *settings, json_t *over);

/* Takes out what an earlier merge of `over` put in, where that is unchanged. */
void settings_unmerge(json_t *settings, json_t *over);
