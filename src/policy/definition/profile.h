/* Profiles: named definitions, the user's own or built in, that say what a program needs. */
#pragma once

#include "policy/definition/source.h"

/* Leaves source->name NULL if there is none of that name. The user's replaces a built-in one. */
int profile_read(struct pool *pool, const char *name, struct source *source, struct error *err);

int profile_refuse_unknown(const char *name, struct error *err);

/* The line that says what the profile among `all` grants. It begins with `origin`. */
const char *profile_summary(struct pool *pool, const char *origin, const struct setting_list *all);
