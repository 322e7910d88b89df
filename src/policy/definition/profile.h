/* Profiles: named definitions, the user's own or built in, that say what a program needs. */
#pragma once

#include "policy/definition/source.h"

/* Leaves source->name NULL if there is none of that name. The user's replaces a built-in one. */
int profile_read(struct pool *pool, const char *name, struct source *source, struct error *err);

/* The name of the profile that is meant for a program, or NULL. */
const char *profile_for_program(struct pool *pool, const char *program);

/* Whether a sandbox with these options was made without it, to judge by its kept folders. */
bool profile_is_lacking(struct pool *pool, const char *name, const struct strings *words);

int profile_refuse_unknown(const char *name, struct error *err);

/* The line that says what the profile among `all` grants. It begins with `origin`. */
const char *profile_summary(struct pool *pool, const char *origin, const struct setting_list *all);
