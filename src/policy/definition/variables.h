/*
 * Resolves a profile against the variables that are set: its keys, and the base URLs that say where
 * they go. A file for --env-file may have come with the project, and is not believed about others'
 * keys.
 */
#pragma once

#include "policy/options.h"

/* In a profile's secret, as in `KEY@${BASE_URL}` or `KEY@${BASE_URL:-HOST}`. */
#define VARIABLES_BASE_URL_MARK "@${"

struct variable {
	const char *value; /* NULL if it is not set, or empty */
	const char *file;  /* the --env-file that it is from; or NULL */
	bool is_named;     /* by an --env that is not the profile's */
};

/* What the plan will find for it, with `all` for the settings. */
struct variable variables_look_up(struct pool *pool, const struct policy *flags,
				  const struct setting_list *all, const char *name);

/*
 * Gives each of the profile's secrets the host of its base URL, and passes that URL in. Takes out
 * the secrets and variables that are not set, since the user may log in instead, and the secrets
 * that another source gives a host of its own. Closes the keys' usual hosts to other credentials.
 * `all` is every setting that applies, and `origin` is the profile's label.
 */
int variables_resolve(struct pool *pool, const struct policy *flags, const char *origin,
		      struct setting_list *all, struct error *err);
