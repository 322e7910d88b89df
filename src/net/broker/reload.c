/* New rules for a broker that is serving. A connection lives on only if they would allow it. */
#include "net/broker/connection.h"

/* Whether `all` has a rule that `some` lacks. */
static bool has_more(const struct rules *all, const struct rules *some, bool only_addresses)
{
	for (size_t i = 0; i < all->count; i++) {
		bool is_found = only_addresses && all->items[i].kind != RULE_CIDR;
		for (size_t j = 0; !is_found && j < some->count; j++)
			is_found = same(all->items[i].text, some->items[j].text);
		if (!is_found)
			return true;
	}
	return false;
}

static bool tightens(const struct network_policy *old, const struct network_policy *new,
		     bool only_addresses)
{
	return has_more(&old->allow, &new->allow, only_addresses) ||
	       has_more(&new->deny, &old->deny, only_addresses);
}

static bool loses_pin(const struct network_policy *old, const struct network_policy *new,
		      const char *name)
{
	for (const struct pin *pin = old->pins; pin < old->pins + old->pin_count; pin++) {
		bool is_kept = !same(pin->host.name, name);
		for (size_t i = 0; !is_kept && i < new->pin_count; i++)
			is_kept =
				same(new->pins[i].host.name, name) &&
				!memcmp(&new->pins[i].address, &pin->address, sizeof(pin->address));
		if (!is_kept)
			return true;
	}
	return false;
}

/* We no longer know the address that a name led to, nor the names and paths that passed. */
static bool must_end(const struct connection *connection, const struct network_policy *old,
		     const struct network_policy *new)
{
	const struct route *route = &connection->route;
	struct decision now = decide_connection(new, &route->target);
	if (now.ruling == RULING_DENIED || tightens(old, new, true) ||
	    loses_pin(old, new, route->target.host.name))
		return true;
	if (route->is_approved || connection->phase == PHASE_ASKING)
		return now.by_request || (now.ruling == RULING_UNCOVERED &&
					  network_narrows(new, &route->target.host));
	return now.ruling != RULING_ALLOWED || now.by_request != route->decision.by_request ||
	       ((now.by_request || route->target.host.is_address) && tightens(old, new, false));
}

int reload_rules(struct broker *broker, int config_fd, struct error *err)
{
	struct network_policy old = broker->settings.policy.network;
	if (settings_reload(&broker->settings, config_fd, err) < 0)
		return err->code;
	for (struct connection *at = TAILQ_FIRST(&broker->connections), *next; at; at = next) {
		next = TAILQ_NEXT(at, link);
		if (at->is_local || at->refusal ||
		    !must_end(at, &old, &broker->settings.policy.network))
			continue;
		struct refusal refusal =
			refusal_new(REASON_NO_RULE, "the rules were changed while it was open");
		audit_refuse(&broker->audit, &at->route.target, &refusal);
		at->ends_badly = true;
		connection_free(at);
	}
	return 0;
}
