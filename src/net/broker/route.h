/* Where a connection leads, and what has been decided about it. */
#pragma once

#include "net/broker/refusal.h"

struct route {
	struct target target;
	struct decision decision;
	bool is_approved; /* by a person, as no rule covers it */
	bool has_secret;
	bool is_verified; /* we have checked the host's certificate ourselves */
};

struct route route_to(const struct network_policy *network, const struct target *target);

/* The rule that let a connection through, as the log names it. */
const char *route_rule(const struct route *route);

static inline bool route_is_inspected(const struct route *route)
{
	return route->decision.by_request || route->has_secret;
}

/* For a connection that speaks something which this route can't carry. */
struct refusal route_refuse_protocol(const struct route *route);

/* Whether the command may call the far end by this name, in SNI or in a Host header. */
bool route_answers_to(const struct route *route, const struct network_policy *network,
		      const struct host *host);
