#include "net/rules/policy.h"

#include <stdio.h>

#include "base/units.h"
#include "net/rules/lent.h"
#include "net/rules/presets.h"

#define ASK_TIMEOUT_MAX_MS (UINT64_C(24) * 3600 * 1000)

static int refuse_localhost(struct error *err)
{
	return refuse(err, "inside, localhost is the sandbox's own. To reach a port on this "
			   "machine's: --host-port PORT");
}

/* A pasted URL may hold a password, which must not be repeated. */
static const char *quotable(const char *typed)
{
	const char *user_end = strstr(typed, "://") ? strrchr(typed, '@') : NULL;
	return user_end ? user_end + 1 : typed;
}

static int read_rule(struct pool *pool, struct rules *rules, const char *value, const char *origin,
		     bool denies, struct error *err)
{
	if (value[0] == '@')
		return (denies ? presets_expand_denial : presets_expand)(pool, value + 1, rules,
									 err);
	struct rule rule;
	if ((denies ? rule_parse_denial : rule_parse)(pool, value, &rule, err) < 0)
		return error_prefix(err, "'%.200s'", quotable(value));
	rule.origin = origin;
	rules_add(pool, rules, &rule);
	return pool_check(pool, err);
}

int network_read_allow(struct pool *pool, struct network_policy *network, const char *value,
		       struct error *err)
{
	if (read_rule(pool, &network->allow, value, "--allow", false, err) < 0)
		return err->code;
	const char *name = network->allow.items[network->allow.count - 1].name;
	struct host host;
	return host_parse(name, strlen(name), &host) && host_is_localhost(&host)
		       ? refuse_localhost(err)
		       : 0;
}

int network_read_deny(struct pool *pool, struct network_policy *network, const char *value,
		      struct error *err)
{
	return read_rule(pool, &network->deny, value, "--deny", true, err);
}

int network_read_push(struct pool *pool, struct network_policy *network, const char *value,
		      struct error *err)
{
	return push_rules_add(pool, &network->pushes, value, err);
}

int network_read_pin(struct pool *pool, struct network_policy *network, const char *value,
		     struct error *err)
{
	struct pin pin;
	size_t size = strcspn(value, "=:");
	if (value[size] == '\0' || !host_parse(value, size, &pin.host) || pin.host.is_address ||
	    !address_parse(value + size + 1, strlen(value + size + 1), &pin.address))
		return refuse(err, "'%.300s' is not NAME=ADDRESS, such as db.test=127.0.0.1",
			      value);
	if (host_is_localhost(&pin.host))
		return refuse_localhost(err);

	struct pin *pins = pool_grow(pool, network->pins, network->pin_count, sizeof(pin));
	if (!pins)
		return pool_check(pool, err);
	pins[network->pin_count++] = pin;
	network->pins = pins;
	return 0;
}

int network_read_secret(struct pool *pool, struct network_policy *network, const char *value,
			struct error *err)
{
	/* What is wrong here may be the secret itself, so it is not repeated. */
	size_t size = strcspn(value, "@");
	if (value[size] == '\0' || !env_name_is_valid(value, size))
		return refuse(err, "write VARIABLE@HOST, such as GITHUB_TOKEN@api.github.com. The "
				   "value comes from that variable, never from this flag");
	if (network->secret_count == NETWORK_SECRETS_MAX)
		return refuse(err, "it is given more than %d times", NETWORK_SECRETS_MAX);

	struct rule rule;
	struct secret_use use = { .variable = pool_copy(pool, value, size) };
	if (rule_parse(pool, value + size + 1, &rule, err) < 0)
		return err->code;
	if (rule.kind != RULE_NAME || rule.path.exact || rule.ports == RULE_PORTS_ALL)
		return refuse(err,
			      "a secret goes to one host, by its name: no wildcard, address or "
			      "path. Repeat --secret for each host");
	if (rule.port == PORT_HTTP || after_prefix(value + size + 1, "http://"))
		return refuse(err, "a secret is only ever sent over HTTPS");
	host_parse(rule.name, strlen(rule.name), &use.target.host);
	use.target.port = rule.port;
	if (host_is_localhost(&use.target.host))
		return refuse_localhost(err);

	struct secret_use *uses =
		pool_grow(pool, network->secrets, network->secret_count, sizeof(use));
	if (!uses)
		return pool_check(pool, err);
	uses[network->secret_count++] = use;
	network->secrets = uses;
	return 0;
}

int network_read_source(struct pool *pool, struct network_policy *network, const char *value,
			struct error *err)
{
	size_t size = strcspn(value, "=");
	if (!value[size] || !value[size + 1] || !env_name_is_valid(value, size) ||
	    size > NETWORK_SOURCE_NAME_BYTES_MAX)
		return refuse(err, "write VARIABLE=COMMAND, such as 'GITHUB_TOKEN=gh auth token'");
	struct secret_source source = { pool_copy(pool, value, size),
					pool_string(pool, value + size + 1) };
	if (network_find_source(network, source.variable))
		return refuse(err, "%s has a command already", source.variable);

	struct secret_source *sources =
		pool_grow(pool, network->sources, network->source_count, sizeof(source));
	if (!sources)
		return pool_check(pool, err);
	sources[network->source_count++] = source;
	network->sources = sources;
	return 0;
}

static int read_host(struct pool *pool, struct strings *hosts, const char *value, struct error *err)
{
	struct host host;
	if (!host_parse(value, strlen(value), &host) || host.is_address)
		return refuse(err, "'%.300s' is not a host's name, such as ghcr.io",
			      quotable(value));
	strings_add_new(pool, hosts, pool_string(pool, host.name));
	return pool_check(pool, err);
}

int network_read_any_credential(struct pool *pool, struct network_policy *network,
				const char *value, struct error *err)
{
	return read_host(pool, &network->any_credential, value, err);
}

int network_read_no_credential(struct pool *pool, struct network_policy *network, const char *value,
			       struct error *err)
{
	return read_host(pool, &network->no_credential, value, err);
}

int network_read_login(struct pool *pool, struct network_policy *network, const char *value,
		       struct error *err)
{
	(void)pool;
	if (!(network->login = login_find(value)) && !same(value, "none"))
		return refuse(err, "'%.64s' is not claude, codex, gemini, opencode or none", value);
	return 0;
}

struct port_range {
	uint16_t first, last;
};

/* Reads the PORT or FIRST-LAST that ends the first `*size` bytes, and cuts it off with its colon.
 * A lone 0 passes too. */
static bool take_last_range(const char *text, size_t *size, struct port_range *range)
{
	const char *end = text + *size, *colon = memrchr(text, ':', *size),
		   *digits = colon ? colon + 1 : text,
		   *dash = memchr(digits, '-', (size_t)(end - digits)),
		   *last = dash ? dash + 1 : digits;
	*size = colon ? (size_t)(colon - text) : 0;
	*range = (struct port_range){ 0 };
	if (colon == text)
		return false;
	return (end == digits + 1 && digits[0] == '0') ||
	       (port_parse(digits, (size_t)((dash ?: end) - digits), &range->first) &&
		port_parse(last, (size_t)(end - last), &range->last) &&
		range->first <= range->last);
}

static int add_publications(struct network_policy *network, struct publication one,
			    struct port_range outside, struct port_range inside, struct error *err)
{
	size_t count = (size_t)(inside.last - inside.first) + 1;
	if (outside.first > 0 && outside.last - outside.first != inside.last - inside.first)
		return refuse(err,
			      "give as many ports outside as inside, as in 8080-8082:3000-3002");
	if (network->publication_count + count > NETWORK_PORTS_MAX)
		return refuse(
			err, "that makes more than %d ports. For those that listen: --publish auto",
			NETWORK_PORTS_MAX);
	for (size_t i = 0; i < count; i++) {
		one.port = (uint16_t)(inside.first + i);
		one.host_port = outside.first > 0 ? (uint16_t)(outside.first + i) : 0;
		network->publications[network->publication_count++] = one;
	}
	return 0;
}

int network_read_publish(struct pool *pool, struct network_policy *network, const char *value,
			 struct error *err)
{
	(void)pool;
	if (same(value, "none"))
		network->publication_count = 0;
	if (same(value, "none") || same(value, "auto")) {
		network->publishes_all = same(value, "auto");
		return 0;
	}
	if (ends_with(value, "/udp"))
		return refuse(err, "only TCP ports can be published");
	struct publication one = { 0 };
	struct port_range inside;
	size_t size = strlen(value) - (ends_with(value, "/tcp") ? strlen("/tcp") : 0);
	bool is_valid = take_last_range(value, &size, &inside) && inside.first > 0;
	struct port_range outside = inside;
	is_valid = is_valid && (size == 0 || take_last_range(value, &size, &outside));
	one.has_address =
		size > 0 && !(size == strlen("localhost") && after_prefix(value, "localhost"));
	if (!is_valid || (one.has_address && !address_parse(value, size, &one.address)))
		return refuse(
			err,
			"'%.100s' is not [[ADDR:]HOSTPORT:]PORT, with ports from 1 to 65535. For "
			"example: 3000, 3000-3005, 8080:3000, 0:3000, 0.0.0.0:8080:3000, auto or none",
			value);
	return add_publications(network, one, outside, inside, err);
}

int network_read_host_port(struct pool *pool, struct network_policy *network, const char *value,
			   struct error *err)
{
	(void)pool;
	uint16_t port;
	if (!port_parse(value, strlen(value), &port))
		return refuse(err, "'%.100s' is not a port from 1 to 65535", value);
	for (size_t i = 0; i < network->host_port_count; i++)
		if (network->host_ports[i] == port)
			return 0;
	if (network->host_port_count == NETWORK_PORTS_MAX)
		return refuse(err, "it is given more than %d times", NETWORK_PORTS_MAX);
	network->host_ports[network->host_port_count++] = port;
	return 0;
}

int network_read_ask(struct pool *pool, struct network_policy *network, const char *value,
		     struct error *err)
{
	(void)pool, (void)value, (void)err;
	network->asks = true;
	return 0;
}

int network_read_ask_timeout(struct pool *pool, struct network_policy *network, const char *value,
			     struct error *err)
{
	(void)pool;
	if (units_parse(UNIT_MILLISECONDS, value, &network->ask_timeout_ms, err) < 0 ||
	    network->ask_timeout_ms > ASK_TIMEOUT_MAX_MS)
		return refuse(err, "'%.64s' is not a time from 1ms to 24h, such as 90s", value);
	return 0;
}

static bool any_names(const struct rules *rules, size_t count, const struct host *host)
{
	for (size_t i = 0; i < count; i++)
		if (rule_names(&rules->items[i], host) && !rule_is_preset_path(&rules->items[i]))
			return true;
	return false;
}

/* A rule for a misspelt host would leave the real one open. */
static int check_pushes(const struct network_policy *network, struct error *err)
{
	const struct rules *allow = &network->allow;
	for (size_t i = 0; i < network->pushes.count; i++) {
		const struct host *host = &network->pushes.items[i].target.host;
		if (!any_names(allow, allow->count, host))
			return refuse(err, "--push: no --secret or --allow names %s", host->name);
	}
	for (const struct rule *rule = allow->items; rule < allow->items + allow->count; rule++)
		if (rule->port == PORT_SSH && push_rules_hold(&network->pushes, rule->name))
			return refuse(err, "--push can't check what goes over ssh, and %s opens %s",
				      rule->origin, rule->text);
	return 0;
}

int network_policy_finish(struct pool *pool, struct network_policy *network, struct error *err)
{
	if (network->ask_timeout_ms > 0 && !network->asks)
		return refuse(err, "--ask-timeout means nothing without --ask");
	if (network->ask_timeout_ms == 0)
		network->ask_timeout_ms = NETWORK_ASK_TIMEOUT_MS;

	for (size_t i = 0; i < network->publication_count; i++)
		for (size_t j = 0; j < network->host_port_count; j++)
			if (network->publications[i].port == network->host_ports[j])
				return refuse(
					err,
					"port %u inside can't be both published and a --host-port",
					network->host_ports[j]);

	for (size_t i = 0; i < network->source_count; i++) {
		const char *variable = network->sources[i].variable;
		if (!network_has_secret(network, variable))
			return refuse(
				err,
				"--secret-from %s: say which host it is for, with --secret %s@HOST",
				variable, variable);
	}

	size_t typed = network->allow.count;
	for (size_t i = 0; i < network->secret_count; i++) {
		struct target target = network->secrets[i].target;
		target.port = target.port > 0 ? target.port : PORT_HTTPS;
		if (!secret_is_lent(network->secrets[i].variable) &&
		    !any_names(&network->allow, typed, &target.host) &&
		    read_rule(pool, &network->allow, target_format(&target).text, "--secret", false,
			      err) < 0)
			return err->code;
	}
	return check_pushes(network, err);
}

static bool any_has_path(const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		if (rules->items[i].path.exact)
			return true;
	return false;
}

bool network_reads_tls(const struct network_policy *network)
{
	return network_has_egress(network) &&
	       (network->secret_count > 0 || network->login || network->no_credential.count > 0 ||
		network->pushes.count > 0 || network->min_package_age_ms > 0 ||
		any_has_path(&network->allow) || any_has_path(&network->deny));
}

bool network_has_ipv6(const struct network_policy *network)
{
	for (size_t i = 0; i < network->allow.count; i++)
		if (strchr(network->allow.items[i].name, ':'))
			return true;
	return network->asks || network->ssh.count > 0;
}

struct target_text publication_format(const struct publication *publication)
{
	struct target target = { .host.name = "localhost", .port = publication->host_port };
	if (publication->has_address)
		target.host = host_from_address(&publication->address);
	struct target_text out = target_format(&target);
	size_t size = strlen(out.text);
	if (target.port == 0)
		snprintf(out.text + size, sizeof(out.text) - size, ":0");
	return out;
}

bool network_has_secret(const struct network_policy *network, const char *variable)
{
	for (size_t i = 0; i < network->secret_count; i++)
		if (same(network->secrets[i].variable, variable))
			return true;
	return false;
}

const char *network_secret_for_api(const struct network_policy *network, const struct host *host)
{
	const char *variable = NULL;
	for (size_t i = 0; i < network->secret_count; i++) {
		const char *name = network->secrets[i].target.host.name;
		if (same(name, host->name))
			return NULL;
		if (same(name, after_prefix(host->name, "api.") ?: ""))
			variable = network->secrets[i].variable;
	}
	return variable;
}

const struct secret_source *network_find_source(const struct network_policy *network,
						const char *variable)
{
	for (size_t i = 0; i < network->source_count; i++)
		if (same(network->sources[i].variable, variable))
			return &network->sources[i];
	return NULL;
}

int network_check_secret(const char *value, struct error *err)
{
	if (strlen(value) < NETWORK_SECRET_BYTES_MIN || strlen(value) > NETWORK_SECRET_BYTES_MAX)
		return refuse(err, "a secret must have from %d to %d bytes",
			      NETWORK_SECRET_BYTES_MIN, NETWORK_SECRET_BYTES_MAX);
	for (const unsigned char *at = (const unsigned char *)value; *at; at++)
		if (*at < ' ' || *at == 0x7f)
			return refuse(err,
				      "its value has a line break or another control character, "
				      "which no HTTP header can carry");
	return 0;
}

bool network_narrows(const struct network_policy *network, const struct host *host)
{
	for (size_t i = 0; i < network->allow.count; i++)
		if (network->allow.items[i].path.exact &&
		    rule_names(&network->allow.items[i], host))
			return true;
	return false;
}
