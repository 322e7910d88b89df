/* Joins ports of this side's loopback to the same ports of the far side's. */
#pragma once

#include "net/rules/policy.h"
#include "tiers/guest/link.h"

struct ports {
	struct {
		int fd;
		uint16_t port;
	} items[2 * NETWORK_PORTS_MAX];
	size_t count;
};

/* Listens on just these, which are decimal numbers. */
int ports_listen(struct ports *ports, const struct strings *wanted, struct error *err);

/* For a listener that is ready. `side` is LINK_STREAM_FROM_GUEST or 0. Without a link, it hangs up.
 */
void ports_accept(const struct ports *ports, size_t index, struct link *link, uint32_t side);

/* Answers FRAME_CONNECT. */
void ports_connect(struct link *link, uint32_t id, uint16_t port);
