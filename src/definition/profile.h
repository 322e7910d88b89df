/* Profiles: named definitions, the user's own or built in, that say what a program needs. */
#pragma once

#include "definition/source.h"

/* Leaves source->name NULL if there is none of that name. The user's replaces a built-in one. */
int profile_read(struct pool *pool, const char *name, struct source *source, struct error *err);

int profile_refuse_unknown(const char *name, struct error *err);

/*
 * Takes out the profile's secrets whose variables are not set, since the user may log in instead,
 * and those that another source gives a host of its own. `all` is every setting that applies.
 */
int profile_settle_secrets(struct pool *pool, const struct policy *flags, const char *origin,
			   struct setting_list *all, struct error *err);

/* The line that says what a profile grants. */
const char *profile_summary(struct pool *pool, const char *origin, const struct setting_list *all);
