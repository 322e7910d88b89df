/* The named lists of rules in presets.txt. */
#pragma once

#include "net/rules/rule.h"

/* Adds the rules of the preset `name`, which has no "@". */
int presets_expand(struct pool *pool, const char *name, struct rules *rules, struct error *err);

/* Adds the rules of every preset. */
int presets_expand_all(struct pool *pool, struct rules *rules, struct error *err);

bool presets_have(const char *name);
