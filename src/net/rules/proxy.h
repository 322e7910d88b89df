/* The launcher's proxy, as its environment names it. */
#pragma once

#include "net/rules/rule.h"

#define PROXY_URL_BYTES_MAX 2048

struct proxy {
	struct target target;    /* a port of 0: there is no proxy */
	const char *credentials; /* USER:PASSWORD, or NULL */
};

/* [http://][USER:PASSWORD@]HOST[:PORT][/]. An error never repeats the URL. */
int proxy_parse(struct pool *pool, const char *url, struct proxy *proxy, struct error *err);

/* Whether the value of NO_PROXY lists the target. Entries that mean nothing are passed over. */
bool proxy_is_bypassed(const char *list, const struct target *target);
