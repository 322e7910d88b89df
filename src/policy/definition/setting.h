/* Questions about a setting, and about the paths that a list of them names on this host. */
#pragma once

#include "policy/options.h"

static inline bool setting_has_name(const struct setting *setting, const char *name)
{
	return same(setting->option->name, name);
}

/* These are no part of a policy: they choose files that add to it. */
static inline bool setting_names_a_source(const struct setting *setting)
{
	return setting->option->is_flag_only || setting_has_name(setting, "profile");
}

/* The PATH of a grant's PATH[:DEST]. */
const char *setting_grant_path(struct pool *pool, const char *value);

/* Where a typed path leads, whether or not anything is there. It is "/" if that can't be told. */
const char *setting_real_path(struct pool *pool, const char *typed);

/* The real path of the workspace, or NULL if there is none. */
const char *setting_list_workspace(struct pool *pool, const struct setting_list *list);

/* Adds the real path of each setting of one option, such as "write". */
void setting_list_real_paths(struct pool *pool, const struct setting_list *list, const char *name,
			     struct strings *paths);
