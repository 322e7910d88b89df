#include "net/rules/presets.h"

#include <strings.h>

#include "base/suggest.h"

static const struct {
	const char *name, *rule, *use;
} ROWS[] = {
#include "net/preset_rows.h"
};

static int refuse_unknown(const char *name, struct error *err)
{
	AUTO_TEXT struct text all = { 0 };
	struct suggestion suggestion = { .typed = name };
	for (size_t i = 0; i < COUNT_OF(ROWS); i++) {
		suggestion_offer(&suggestion, ROWS[i].name);
		if (i == 0 || !same(ROWS[i].name, ROWS[i - 1].name))
			text_printf(&all, " @%s", ROWS[i].name);
	}
	refuse(err, "there is no preset @%.64s", name);
	if (suggestion.best)
		return error_advise(err, "Did you mean @%s?", suggestion.best);
	return error_advise(err, "The presets are:%s", text_string(&all));
}

static int add_row(struct pool *pool, size_t row, struct rules *rules, struct error *err)
{
	struct rule rule;
	if (rule_parse(pool, ROWS[row].rule, &rule, err) < 0)
		return err->code;
	rule.origin = pool_printf(pool, "@%s", ROWS[row].name);
	rule.is_download_only = same(ROWS[row].use, "downloads");
	rules_add(pool, rules, &rule);
	return pool_check(pool, err);
}

int presets_expand(struct pool *pool, const char *name, struct rules *rules, struct error *err)
{
	size_t before = rules->count;
	for (size_t i = 0; i < COUNT_OF(ROWS); i++)
		if (strcasecmp(ROWS[i].name, name) == 0 && add_row(pool, i, rules, err) < 0)
			return err->code;
	return rules->count > before ? 0 : refuse_unknown(name, err);
}

int presets_expand_denial(struct pool *pool, const char *name, struct rules *rules,
			  struct error *err)
{
	struct rules allowed = { 0 };
	struct strings whole = { 0 };
	if (presets_expand(pool, name, &allowed, err) < 0)
		return err->code;
	for (struct rule *at = allowed.items; at < allowed.items + allowed.count; at++) {
		if (at->path.exact && strings_have(&whole, at->name))
			continue;
		const char *place = strchr(at->text, ' ') ?: at->text;
		if (!rule_is_preset_path(at)) {
			strings_add(pool, &whole, at->name);
			place = pool_copy(pool, place, strcspn(place, "/"));
		}
		struct rule rule;
		if (rule_parse_denial(pool, place, &rule, err) < 0)
			return err->code;
		rule.origin = at->origin;
		rules_add(pool, rules, &rule);
	}
	return pool_check(pool, err);
}

int presets_expand_all(struct pool *pool, struct rules *rules, struct error *err)
{
	for (size_t i = 0; i < COUNT_OF(ROWS); i++)
		if (add_row(pool, i, rules, err) < 0)
			return err->code;
	return 0;
}

bool presets_have(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(ROWS); i++)
		if (same(ROWS[i].name, name))
			return true;
	return false;
}
