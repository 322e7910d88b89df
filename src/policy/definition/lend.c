#include "policy/definition/lend.h"

#include "net/rules/decide.h"
#include "policy/definition/setting.h"
#include "policy/registries/registries.h"

static bool names_one_host(const struct rule *rule)
{
	return rule->kind == RULE_NAME && rule->origin[0] != '@';
}

bool lend_may_apply(const struct policy *policy)
{
	for (size_t i = 0; i < policy->network.allow.count; i++)
		if (names_one_host(&policy->network.allow.items[i]))
			return true;
	return false;
}

/* A host for which the user has chosen a secret gets no other. */
static bool is_invited(const struct network_policy *network, size_t own_secret_count,
		       const struct target *target)
{
	for (size_t i = 0; i < own_secret_count; i++)
		if (same(network->secrets[i].target.host.name, target->host.name))
			return false;
	for (const struct rule *rule = network->allow.items;
	     rule < network->allow.items + network->allow.count; rule++)
		if (names_one_host(rule) && rule_names(rule, &target->host) &&
		    rule_allows_port(rule, target->port))
			return decide_connection(network, target).ruling == RULING_ALLOWED;
	return false;
}

static int lend(struct policy *policy, const struct registry *registry, struct strings *lent,
		struct error *err)
{
	struct pool *pool = &policy->pool;
	const char *host = registry->target.host.name, *notice = NULL;
	if (registry->problem)
		notice = pool_printf(pool, "the login for %s in %s is not lent: %s", host,
				     registry->origin, registry->problem);
	for (enum login_part part = 0; part < LOGIN_PART_COUNT; part++) {
		if (!registry->variables[part])
			continue;
		struct setting secret = { option_find("secret"),
					  pool_printf(pool, "%s@%s", registry->variables[part],
						      target_format(&registry->target).text),
					  registry->origin, .source = SETTING_FROM_REGISTRY };
		if (strings_add_new(pool, lent, secret.value) &&
		    options_apply(policy, &secret, err) < 0)
			return err->code;
		notice = pool_printf(pool,
				     "the login for %s in %s is lent as a secret, for downloads",
				     host, registry->origin);
	}
	if (notice)
		strings_add_new(pool, &policy->notices, notice);
	return 0;
}

int lend_logins(struct policy *policy, const struct strings *writable, struct error *err)
{
	struct pool *pool = &policy->pool;
	struct registry_reader in = { pool, setting_real_path(pool, "~") };
	for (size_t i = 0; i < writable->count; i++)
		strings_add(pool, &in.ignored, writable->items[i]);
	setting_list_real_paths(pool, &policy->settings, "hide", &in.ignored);
	registries_find(&in);

	struct strings lent = { 0 };
	size_t own_secret_count = policy->network.secret_count;
	for (size_t i = 0; i < in.found.count; i++)
		if (is_invited(&policy->network, own_secret_count, &in.found.items[i].target) &&
		    lend(policy, &in.found.items[i], &lent, err) < 0)
			return err->code;
	return pool_check(pool, err);
}
