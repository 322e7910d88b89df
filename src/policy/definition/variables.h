/*
 * Resolves a profile against the variables that are set: its keys, and the base URLs that say where
 * they go. A file for --env-file may have come with the project, and is not believed about others'
 * keys.
 */
#pragma once

#include "policy/options.h"

/* In a profile's secret, as in `KEY@${BASE_URL}` or `KEY@${BASE_URL:-HOST}`. */
#define VARIABLES_BASE_URL_MARK "@${"

/*
 * Gives each of the profile's secrets the host of its base URL, and passes that URL in. Takes out
 * the secrets and variables that are not set, since the user may log in instead, and the secrets
 * that another source gives a host of its own. Closes the keys' usual hosts to other credentials.
 * `all` is every setting that applies, and `origin` is the profile's label.
 */
int variables_resolve(struct pool *pool, const struct policy *flags, const char *origin,
		      struct setting_list *all, struct error *err);
