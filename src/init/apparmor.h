/* AppArmor profiles for the command. They are stacked on hutch's own, so they only take away. */
#pragma once

#include "base/pool.h"

/*
 * Sets `*label` to the profiles that were asked for, or to NULL if there are none. With
 * `takes_back`, that includes the one that undoes what hutch's own profile grants.
 */
int apparmor_choose(struct pool *pool, const struct strings *profiles, bool takes_back,
		    const char **label, struct error *err);

/* The label, if any, holds for every program that this process or a fork of it starts. No heap. */
int apparmor_stack_on_exec(const char *label, struct error *err);
