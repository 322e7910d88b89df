/* The named lists of rules in presets.txt. */
#pragma once

#include "net/rules/rule.h"

/* Adds the rules of the preset `name`, which has no "@". */
int presets_expand(struct pool *pool, const char *name, struct rules *rules, struct error *err);

/* The same for --deny: its hosts, whatever the method. Of a host that it shares, just its paths. */
int presets_expand_denial(struct pool *pool, const char *name, struct rules *rules,
			  struct error *err);

/* Adds the rules of every preset. */
int presets_expand_all(struct pool *pool, struct rules *rules, struct error *err);

bool presets_have(const char *name);

static inline bool rule_is_from_preset(const struct rule *rule)
{
	return rule->origin[0] == '@';
}

/* Whether a preset needs only some paths there. That says nothing of the rest of the host. */
static inline bool rule_is_preset_path(const struct rule *rule)
{
	return rule_is_from_preset(rule) && rule->path.exact && !same(rule->path.exact, "/*");
}
