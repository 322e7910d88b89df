/* A client's network settings can only narrow the server's rules. Nothing here does I/O. */
#pragma once

#include "base/json.h"
#include "policy/policy.h"

#define CEILING_ENTRIES_MAX 256

bool ceiling_is_rule(const char *word);

/*
 * Gives the --allow and --deny words for a sandbox. `config` has E2B's `network` and
 * `allow_internet_access`, and may be NULL. Returns -EACCES if it asks for more than the ceiling.
 */
int ceiling_narrow(struct pool *pool, const struct policy *ceiling, const json_t *config,
		   struct strings *words, struct error *err);
