/* What the supervisor tells a broker. It holds secrets, so it never travels in arguments or the
 * environment. */
#pragma once

#include "base/parcel.h"
#include "base/program.h"

#define BROKER_PROGRAM "hutch-broker"
#define BROKER_CHANNEL_FD PROGRAM_PASSED_FD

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
int broker_orders_write(struct broker_orders orders, struct error *err);

int broker_orders_read(struct pool *pool, int fd, struct broker_orders *orders, struct error *err);

/* The first of that kind, or NULL. */
static inline const char *broker_order(const struct broker_orders *orders, enum order order)
{
	return parcel_first(&orders->lists[order]);
}
