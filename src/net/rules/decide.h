/* What a network policy says of a connection, an address or a request. These are pure functions. */
#pragma once

#include "net/rules/policy.h"

enum ruling {
	RULING_UNCOVERED, /* no rule speaks of it */
	RULING_ALLOWED,
	RULING_DENIED,
};

struct decision {
	enum ruling ruling;
	const struct rule *rule; /* the one that settled it, if any */
	bool by_request;         /* each request on the connection needs decide_request() */
};

struct decision decide_connection(const struct network_policy *network,
				  const struct target *target);

/* Of an address that an allowed name leads to. "Uncovered" means that it is not public. */
struct decision decide_address(const struct network_policy *network, const struct address *address,
			       uint16_t port, bool is_pinned);

/* `pool` is for scratch work. */
struct decision decide_request(struct pool *pool, const struct network_policy *network,
			       const struct target *target, const char *method,
			       const struct urlpath *path);

static inline bool secret_applies(const struct secret_use *use, const struct target *target)
{
	return same(use->target.host.name, target->host.name) &&
	       (use->target.port == 0 || use->target.port == target->port);
}
