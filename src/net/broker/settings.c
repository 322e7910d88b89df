#include "net/broker/settings.h"

#include "net/ssh/grants.h"
#include "policy/options.h"

static int load_proxy(struct settings *settings, enum broker_setting setting, struct proxy *proxy,
		      struct error *err)
{
	const char *url = broker_config_first(&settings->config, setting);
	return url ? proxy_parse(&settings->policy.pool, url, proxy, err) : 0;
}

int settings_load(struct settings *settings, int config_fd, struct error *err)
{
	struct pool *pool = &settings->policy.pool;
	const struct strings *lists = settings->config.lists;
	if (broker_config_read(pool, config_fd, &settings->config, err) < 0)
		return err->code;
	if (lists[BROKER_FLAG].count > 0 &&
	    options_parse(&settings->policy, lists[BROKER_FLAG].items,
			  &(struct front_switches){ 0 }, err) < 0)
		return err->code;
	if (load_proxy(settings, BROKER_HTTP_PROXY, &settings->http_proxy, err) < 0 ||
	    load_proxy(settings, BROKER_HTTPS_PROXY, &settings->https_proxy, err) < 0)
		return err->code;
	return ssh_grants_allow(pool, &lists[BROKER_SSH], &settings->policy.network, err);
}

int settings_reload(struct settings *settings, int config_fd, struct error *err)
{
	struct policy next = { .pool = settings->policy.pool };
	struct broker_config config;
	int status = broker_config_read(&next.pool, config_fd, &config, err);
	if (status == 0 && config.lists[BROKER_FLAG].count > 0)
		status = options_parse(&next, config.lists[BROKER_FLAG].items,
				       &(struct front_switches){ 0 }, err);
	if (status == 0 && next.network.secret_count != settings->policy.network.secret_count)
		status = refuse(err, "the broker's secrets can't change");
	if (status == 0)
		status = ssh_grants_allow(&next.pool, &settings->config.lists[BROKER_SSH],
					  &next.network, err);
	settings->policy.pool = next.pool;
	if (status == 0)
		settings->policy.network = next.network;
	return status;
}

const struct proxy *settings_proxy(const struct settings *settings, const struct target *target,
				   bool is_plain_http)
{
	const struct proxy *proxy = is_plain_http ? &settings->http_proxy : &settings->https_proxy;
	const char *bypassed = broker_config_first(&settings->config, BROKER_NO_PROXY);
	return proxy->target.port > 0 && !(bypassed && proxy_is_bypassed(bypassed, target)) ? proxy
											    : NULL;
}
