/* A broker's config, in the form that it works with. Only the rules ever change. */
#pragma once

#include "net/rules/proxy.h"
#include "plan/core/broker_config.h"
#include "policy/policy.h"

struct settings {
	struct policy policy; /* its pool holds all the rest */
	struct broker_config config;
	struct proxy http_proxy, https_proxy;
};

int settings_load(struct settings *settings, int config_fd, struct error *err);

/* The old rules stay in the pool, since connections point to them. */
int settings_reload(struct settings *settings, int config_fd, struct error *err);

/* The proxy that leads to a target, or NULL. */
const struct proxy *settings_proxy(const struct settings *settings, const struct target *target,
				   bool is_plain_http);
