/* The ports that are published now: the policy's, and those that --publish auto has found. */
#pragma once

#include "net/listening.h"
#include "net/namespace.h"

struct published_port {
	struct publication asked, bound;
	bool is_automatic;
};

struct published {
	struct published_port items[NETWORK_PORTS_MAX];
	size_t count;
	struct listenings sockets; /* those that no broker has yet */
};

/* Opens those of the policy that are missing. On failure, it leaves them all closed. */
int published_follow(struct published *published, const struct network_policy *network,
		     struct error *err);

/* Opens one on loopback: under its own number if it can, and else under any. */
int published_add(struct published *published, uint16_t port, struct error *err);

/* Forgets those that are no longer asked for, and says whether there were any. Unless `listening`
 * is NULL, so go the automatic ones that it lacks. */
bool published_drop(struct published *published, const struct network_policy *network,
		    const struct port_set *listening);

/* Once their broker has ended: opens them again where they were, or else forgets them. */
void published_reopen(struct published *published);

/* The first that leads to that port inside, or NULL. */
const struct publication *published_find(const struct published *published, uint16_t port);

/* A sentence for each whose host port the policy leaves to hutch. */
struct strings published_list_chosen(const struct published *published, struct pool *pool);

const char *published_describe(const struct publication *bound, struct pool *pool);
