/* Builds netlink requests in a fixed buffer, and sends them together. Nothing here takes the heap.
 */
#pragma once

#include <linux/netlink.h>

#include "base/util.h"

#define NETLINK_BATCH_BYTES 4096

struct netlink_batch {
	_Alignas(struct nlmsghdr) char bytes[NETLINK_BATCH_BYTES];
	size_t size;
	size_t request_at; /* of the one that is being added to */
	bool is_full;
};

/* Starts a request, with the fixed header of its family. */
void netlink_request(struct netlink_batch *batch, uint16_t type, uint16_t flags, const void *header,
		     size_t size);

void netlink_put(struct netlink_batch *batch, uint16_t type, const void *value, size_t size);
void netlink_put_string(struct netlink_batch *batch, uint16_t type, const char *value);
void netlink_put_be32(struct netlink_batch *batch, uint16_t type, uint32_t value);

/* All that is put between these two lies within one attribute. */
size_t netlink_nest(struct netlink_batch *batch, uint16_t type);
void netlink_end_nest(struct netlink_batch *batch, size_t nest);

/* Returns the first request's error, as a negative errno, if any has one. */
int netlink_send(const struct netlink_batch *batch, int protocol);

/* The same, but on success it returns the socket that they were sent on. */
int netlink_open(const struct netlink_batch *batch, int protocol);
