/*
 * What the supervisor tells a broker at its start. It holds secrets, so it travels in a memory file
 * and never in arguments or the environment. Each entry is a tag, a string and a NUL.
 */
#pragma once

#include "base/pool.h"
#include "base/program.h"

#define BROKER_PROGRAM "hutch-broker"
#define BROKER_CHANNEL_FD PROGRAM_PASSED_FD
#define BROKER_ORDERS_BYTES_MAX (32 * MIB)

/* When the run is over, a broker has this long to deliver what the command sent. */
#define BROKER_DRAIN_MS 2000

enum order {
	ORDER_VERSION,
	ORDER_BY_ROOT,     /* present if root started hutch */
	ORDER_FLAG,        /* a network option, as typed */
	ORDER_PLACEHOLDER, /* one for each --secret, in order */
	ORDER_SECRET,      /* likewise */
	ORDER_APPROVED,    /* a host that was approved for always */
	ORDER_HTTP_PROXY,
	ORDER_HTTPS_PROXY,
	ORDER_NO_PROXY,
	ORDER_TRUST, /* the certificates to verify hosts against, as PEM */
	ORDER_COUNT,
};

struct broker_orders {
	struct strings lists[ORDER_COUNT];
};

/* Returns a memory file that holds them. */
int broker_orders_write(const struct broker_orders *orders, struct error *err);

int broker_orders_read(struct pool *pool, int fd, struct broker_orders *orders, struct error *err);

/* The first of that kind, or NULL. */
static inline const char *broker_order(const struct broker_orders *orders, enum order order)
{
	return orders->lists[order].count > 0 ? orders->lists[order].items[0] : NULL;
}
