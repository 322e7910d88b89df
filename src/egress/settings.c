#include "egress/settings.h"

#include "policy/options.h"

static int load_proxy(struct settings *settings, enum order order, struct proxy *proxy,
		      struct error *err)
{
	const char *url = broker_order(&settings->orders, order);
	return url ? proxy_parse(&settings->policy.pool, url, proxy, err) : 0;
}

int settings_load(struct settings *settings, int orders_fd, struct error *err)
{
	struct pool *pool = &settings->policy.pool;
	const struct strings *lists = settings->orders.lists;
	if (broker_orders_read(pool, orders_fd, &settings->orders, err) < 0)
		return err->code;
	if (lists[ORDER_FLAG].count > 0 && options_parse(&settings->policy, lists[ORDER_FLAG].items,
							 &(struct front_switches){ 0 }, err) < 0)
		return err->code;
	if (load_proxy(settings, ORDER_HTTP_PROXY, &settings->http_proxy, err) < 0 ||
	    load_proxy(settings, ORDER_HTTPS_PROXY, &settings->https_proxy, err) < 0)
		return err->code;

	size_t count = settings->policy.network.secret_count;
	if (lists[ORDER_SECRET].count != count || lists[ORDER_PLACEHOLDER].count != count)
		return refuse(err, "the broker's orders lack a secret");
	for (size_t i = 0; i < count; i++)
		needles_add_secret(pool, &settings->needles, lists[ORDER_SECRET].items[i]);

	/* A proxy's error page may quote the request that we signed for it. */
	const char *credentials = settings->http_proxy.credentials;
	if (credentials && strlen(credentials) >= REDACT_TELLING_BYTES)
		needles_add_secret(pool, &settings->needles, credentials);
	return pool_check(pool, err);
}

const struct proxy *settings_proxy(const struct settings *settings, const struct target *target,
				   bool is_plain_http)
{
	const struct proxy *proxy = is_plain_http ? &settings->http_proxy : &settings->https_proxy;
	const char *bypassed = broker_order(&settings->orders, ORDER_NO_PROXY);
	return proxy->target.port > 0 && !(bypassed && proxy_is_bypassed(bypassed, target)) ? proxy
											    : NULL;
}
