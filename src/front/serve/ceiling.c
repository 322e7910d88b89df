#include "front/serve/ceiling.h"

bool ceiling_is_rule(const char *word)
{
	return after_prefix(word, "--allow=") || after_prefix(word, "--deny=");
}

/* Whether `outer` names every host that `inner` does. */
static bool covers(const struct rule *outer, const struct rule *inner)
{
	if ((outer->kind == RULE_CIDR) != (inner->kind == RULE_CIDR))
		return false;
	if (outer->kind == RULE_CIDR)
		return outer->cidr.bits <= inner->cidr.bits &&
		       address_is_v4(&outer->cidr.base) == address_is_v4(&inner->cidr.base) &&
		       cidr_holds(&outer->cidr, &inner->cidr.base);
	if (same(outer->name, inner->name))
		return outer->kind == inner->kind;
	size_t lead = excess(strlen(inner->name), strlen(outer->name));
	return outer->kind == RULE_WILDCARD && lead > 0 && inner->name[lead - 1] == '.' &&
	       same(inner->name + lead, outer->name);
}

static bool is_covered(const struct rule *rule, const struct rules *by)
{
	for (size_t i = 0; i < by->count; i++)
		if (covers(&by->items[i], rule))
			return true;
	return false;
}

/* E2B's word for all traffic, to names too, is this range. */
static int read_list(struct pool *pool, const json_t *network, const char *name,
		     struct rules *rules, bool *has_all, struct error *err)
{
	const json_t *list = json_object_get(network, name);
	if ((list && !json_is_null(list) && !json_is_array(list)) ||
	    json_array_size(list) > CEILING_ENTRIES_MAX)
		return refuse(err, "%s must be a list of at most %d strings", name,
			      CEILING_ENTRIES_MAX);
	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *entry = json_string_value(json_array_get(list, i)) ?: "";
		struct rule rule;
		if (same(entry, "0.0.0.0/0"))
			*has_all = true;
		else if (rule_parse(pool, entry, &rule, err) < 0 || rule.path.exact ||
			 rule.ports != RULE_PORTS_UNSAID)
			return refuse(err, "%s: '%.256s' is not a name, an address or a range",
				      name, entry);
		else
			rules_add(pool, rules, &rule);
	}
	return 0;
}

/* Adds what the ceiling has of `wanted`, with the ceiling's ports, methods and paths. */
static int intersect(struct pool *pool, const struct rules *ceiling, const struct rule *wanted,
		     struct rules *kept, struct error *err)
{
	size_t before = kept->count;
	for (size_t i = 0; i < ceiling->count; i++) {
		struct rule rule = ceiling->items[i];
		if (covers(&rule, wanted)) {
			rule.kind = wanted->kind;
			rule.name = wanted->name;
			rule.cidr = wanted->cidr;
		}
		if (covers(wanted, &rule))
			rules_add(pool, kept, &rule);
	}
	if (kept->count > before)
		return 0;
	return fail_saying(
		err, -EACCES,
		"allowOut: the server does not allow %s. Its operator can add --allow %s",
		wanted->text, wanted->text);
}

static void add_word(struct pool *pool, struct strings *words, const char *flag, const char *rule)
{
	strings_add_new(pool, words, pool_printf(pool, "%s=%s", flag, rule));
}

/* A secret by itself would allow all of its host. */
static void add_closed(struct pool *pool, const struct network_policy *ceiling,
		       const struct rules *kept, struct strings *words)
{
	for (size_t i = 0; i < kept->count; i++)
		add_word(pool, words, "--allow", rule_spell(pool, &kept->items[i]));
	for (size_t i = 0; i < ceiling->secret_count; i++) {
		const struct host *host = &ceiling->secrets[i].target.host;
		bool is_kept = false;
		for (size_t j = 0; j < kept->count; j++)
			is_kept |= rule_names(&kept->items[j], host);
		if (!is_kept)
			add_word(pool, words, "--deny",
				 target_format(&(struct target){ *host }).text);
	}
}

/* For E2B an allowance beats a denial, and for hutch it is the other way round. */
static int add_denials(struct pool *pool, const struct rules *allowed, const struct rules *denied,
		       struct strings *words, struct error *err)
{
	for (size_t at = 0; at < denied->count; at++) {
		const struct rule *rule = &denied->items[at];
		if (is_covered(rule, allowed))
			continue;
		for (size_t i = 0; i < allowed->count; i++)
			if (covers(rule, &allowed->items[i]))
				return fail_saying(
					err, -ENOSYS,
					"allowOut can't make an exception of %s within %s. Deny all traffic, and list what is allowed",
					allowed->items[i].text, rule->text);
		add_word(pool, words, "--deny", rule->text);
	}
	return 0;
}

int ceiling_narrow(struct pool *pool, const struct policy *ceiling, const json_t *config,
		   struct strings *words, struct error *err)
{
	const json_t *network = json_object_get(config, "network");
	struct rules allowed = { 0 }, denied = { 0 }, kept = { 0 };
	bool allows_all = false,
	     denies_all = json_is_false(json_object_get(config, "allow_internet_access"));
	if (read_list(pool, network, "allowOut", &allowed, &allows_all, err) < 0 ||
	    read_list(pool, network, "denyOut", &denied, &denies_all, err) < 0)
		return err->code;
	for (size_t i = 0; i < allowed.count; i++)
		if (intersect(pool, &ceiling->network.allow, &allowed.items[i], &kept, err) < 0)
			return err->code;

	bool is_closed = denies_all && !allows_all;
	for (size_t i = 0; i < ceiling->words.count; i++)
		if (is_closed ? after_prefix(ceiling->words.items[i], "--deny=") != NULL
			      : ceiling_is_rule(ceiling->words.items[i]))
			strings_add_new(pool, words, ceiling->words.items[i]);
	if (is_closed)
		add_closed(pool, &ceiling->network, &kept, words);
	if (!allows_all && add_denials(pool, &allowed, &denied, words, err) < 0)
		return err->code;
	return pool_check(pool, err);
}
