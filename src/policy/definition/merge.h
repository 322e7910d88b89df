/* How settings from several sources make one list, and which of them loosen. No I/O. */
#pragma once

#include "policy/options.h"

/* Puts `above` on top of `list`: it replaces single values, and adds to lists. */
void merge_settings(struct pool *pool, struct setting_list *list, const struct setting_list *above);

/* The last setting of an option, or NULL. */
const struct setting *merge_find(const struct setting_list *list, const char *name);

/* Whether a setting lets the command do more than it could with `below` alone. */
bool merge_loosens(const struct setting *setting, const struct setting_list *below);

/* As a file would have it. */
const char *merge_value(const struct setting *setting);

/* The same, without the text of a variable or a file, which may be a secret. */
const char *merge_brief_value(struct pool *pool, const struct setting *setting);

/* After the last source: drops the files' settings that need a workspace, if there is none. */
void merge_finish(struct setting_list *list);
