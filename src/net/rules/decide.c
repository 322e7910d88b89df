#include "net/rules/decide.h"

#include "net/rules/registry.h"

static bool denies(const struct rule *rule, const struct target *target)
{
	return rule_names(rule, &target->host) && rule_denies_port(rule, target->port);
}

static bool allows(const struct rule *rule, const struct target *target)
{
	return rule_names(rule, &target->host) && rule_allows_port(rule, target->port);
}

struct decision decide_connection(const struct network_policy *network, const struct target *target)
{
	bool by_request = registry_to_check(network, &target->host) != REGISTRY_NONE;
	for (size_t i = 0; i < network->deny.count; i++) {
		const struct rule *rule = &network->deny.items[i];
		if (denies(rule, target) && !rule->path.exact)
			return (struct decision){ RULING_DENIED, rule };
		by_request |= denies(rule, target);
	}

	by_request |= push_rules_hold(&network->pushes, target->host.name);
	struct decision decision = { RULING_UNCOVERED, NULL, by_request };
	for (size_t i = 0; i < network->allow.count; i++) {
		const struct rule *rule = &network->allow.items[i];
		if (allows(rule, target) && !rule->path.exact)
			return (struct decision){ RULING_ALLOWED, rule, by_request };
		if (allows(rule, target) && !decision.rule)
			decision = (struct decision){ RULING_ALLOWED, rule, true };
	}
	return decision;
}

static const struct rule *find_range(const struct rules *rules, const struct address *address,
				     uint16_t port)
{
	for (size_t i = 0; i < rules->count; i++) {
		const struct rule *rule = &rules->items[i];
		if (rule->kind == RULE_CIDR && !rule->path.exact &&
		    cidr_holds(&rule->cidr, address) &&
		    (rule->ports != RULE_PORTS_ONE || rule->port == port))
			return rule;
	}
	return NULL;
}

struct decision decide_address(const struct network_policy *network, const struct address *address,
			       uint16_t port, bool is_pinned)
{
	const struct rule *rule = find_range(&network->deny, address, port);
	if (rule)
		return (struct decision){ RULING_DENIED, rule };
	if (is_pinned || !address_restriction(address))
		return (struct decision){ RULING_ALLOWED };
	rule = find_range(&network->allow, address, port);
	return (struct decision){ rule ? RULING_ALLOWED : RULING_UNCOVERED, rule };
}

struct decision decide_request(struct pool *pool, const struct network_policy *network,
			       const struct target *target, const char *method,
			       const struct urlpath *path)
{
	for (size_t i = 0; i < network->deny.count; i++) {
		const struct rule *rule = &network->deny.items[i];
		if (denies(rule, target) && rule_has_method(rule, method) &&
		    (!rule->path.exact || urlpath_may_match(pool, path, &rule->path) ||
		     (rule->below.exact && urlpath_may_match(pool, path, &rule->below))))
			return (struct decision){ RULING_DENIED, rule };
	}
	for (size_t i = 0; i < network->allow.count; i++) {
		const struct rule *rule = &network->allow.items[i];
		if (allows(rule, target) && rule_has_method(rule, method) &&
		    (!rule->path.exact || urlpath_surely_matches(path, &rule->path) ||
		     (rule->below.exact && urlpath_surely_matches(path, &rule->below))))
			return (struct decision){ RULING_ALLOWED, rule };
	}
	return (struct decision){ RULING_UNCOVERED };
}
