#include "net/broker/route.h"

struct route route_to(const struct network_policy *network, const struct target *target)
{
	struct route route = { *target, decide_connection(network, target) };
	route.has_secret = strings_have(&network->no_credential, target->host.name) ||
			   login_applies(network->login, target) ||
			   login_is_issued_by(network->login, target);
	for (size_t i = 0; i < network->secret_count; i++)
		route.has_secret |= secret_applies(&network->secrets[i], target);
	return route;
}

const char *route_rule(const struct route *route)
{
	if (route->is_approved)
		return "approved";
	return route->decision.rule ? route->decision.rule->text : "--host-port";
}

struct refusal route_refuse_protocol(const struct route *route)
{
	if (route->decision.by_request)
		return refusal_new(REASON_PROTOCOL,
				   "it has path rules or a --push, and this is not HTTP");
	if (route->has_secret && !port_is_web(route->target.port))
		return refusal_new(
			REASON_PROTOCOL,
			"it has a secret, and this is not HTTP. To keep the secret to one port: --secret VARIABLE@%s:443",
			route->target.host.name);
	return refusal_new(REASON_PROTOCOL, "this port carries only HTTP, %s and SSH",
			   route->has_secret ? "HTTPS" : "TLS");
}

bool route_answers_to(const struct route *route, const struct network_policy *network,
		      const struct host *host)
{
	if (!route->target.host.is_address || same(host->name, route->target.host.name))
		return same(host->name, route->target.host.name);

	/* An allowed address may go by any name, but is no way round that name's own rules. */
	struct decision named =
		decide_connection(network, &(struct target){ *host, route->target.port });
	return named.ruling != RULING_DENIED && !named.by_request;
}
