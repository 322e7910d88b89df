#include "front/cli/explain_definition.h"

#include <stdio.h>

#include "front/cli/cli.h"
#include "policy/definition/merge.h"
#include "policy/options.h"
#include "policy/paths.h"

/* The first setting to claim an entry keeps it, and the strongest source goes first. */
static void mark(json_t *entries, const char *origin_or_kind, const char *expected, const char *key,
		 const char *value, const struct setting *setting)
{
	json_t *spelled = json_printable(value);
	for (size_t i = 0; i < json_array_size(entries); i++) {
		json_t *entry = json_array_get(entries, i);
		if (same(json_text(entry, origin_or_kind), expected) &&
		    json_equal(json_object_get(entry, key), spelled) &&
		    !json_object_get(entry, "from"))
			json_object_set_new(entry, "from", json_printable(setting->origin));
	}
	json_decref(spelled);
}

static void mark_rules(json_t *entries, const char *kind, const struct rules *rules,
		       const struct setting *setting)
{
	for (size_t i = 0; i < rules->count; i++)
		mark(entries, "kind", kind, "value", rules->items[i].text, setting);
}

/* What a setting stands for is found by making a policy of it alone. */
static void mark_entries(json_t *document, struct plan *plan, const struct setting *setting)
{
	struct policy alone = { 0 };
	struct error ignored;
	struct resolved source;
	options_apply(&alone, setting, &ignored);
	json_t *rules = json_object_get(document, "network_policy");
	mark_rules(rules, "allow", &alone.network.allow, setting);
	mark_rules(rules, "deny", &alone.network.deny, setting);
	if (alone.grant_count > 0 &&
	    paths_resolve(&plan->pool, plan->policy, alone.grants->source, &source, &ignored) == 0)
		mark(json_object_get(document, "paths"), "origin", grant_flag(alone.grants),
		     "source", source.path, setting);
	policy_free(&alone);

	json_t *limit = json_object_get(json_object_get(document, "limits"), setting->option->name);
	if (limit && setting->origin)
		json_object_set_new(limit, "origin", json_printable(setting->origin));
}

void explain_definition_add(json_t *document, struct plan *plan)
{
	const struct setting_list *settings = &plan->policy->settings;
	json_t *list = json_array();
	for (size_t i = 0; i < settings->count; i++) {
		const struct setting *setting = &settings->items[i];
		if (setting->origin)
			json_array_append_new(
				list,
				json_pack("{ss so so}", "option", setting->option->name, "value",
					  json_printable(merge_brief_value(&plan->pool, setting)),
					  "origin", json_printable(setting->origin)));
	}
	for (size_t i = settings->count; json_array_size(list) > 0 && i-- > 0;)
		mark_entries(document, plan, &settings->items[i]);
	json_object_set_new(document, "definition", list);
}

void explain_definition_print(const json_t *document)
{
	const json_t *list = json_object_get(document, "definition");
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *entry = json_array_get(list, i);
		if (i == 0)
			puts("\nFrom files and profiles");
		console_print("  %-10s %s  (%s)", json_text(entry, "option"),
			      json_text(entry, "value"), json_text(entry, "origin"));
	}
}

const char *explain_definition_suffix(struct pool *pool, const json_t *entry)
{
	const char *from = json_text(entry, "from");
	return from[0] ? pool_printf(pool, ", %s", from) : "";
}
