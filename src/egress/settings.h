/* A broker's orders, in the form that it works with. Only the rules ever change. */
#pragma once

#include "confine/broker_orders.h"
#include "policy/policy.h"
#include "policy/proxy.h"
#include "wire/redact.h"

struct settings {
	struct policy policy; /* its pool holds all the rest */
	struct broker_orders orders;
	struct needles needles;
	struct proxy http_proxy, https_proxy;
};

int settings_load(struct settings *settings, int orders_fd, struct error *err);

/* The old rules stay in the pool, since connections point to them. */
int settings_reload(struct settings *settings, int orders_fd, struct error *err);

/* The proxy that leads to a target, or NULL. */
const struct proxy *settings_proxy(const struct settings *settings, const struct target *target,
				   bool is_plain_http);
