#include "front/serve/settings.h"

#include <ctype.h>
#include <ifaddrs.h>
#include <stdlib.h>

#include "base/fd.h"
#include "policy/definition/load.h"

#define DEFAULT_LISTEN "127.0.0.1:49982"
#define DEFAULT_SANDBOXES_MAX 1000
#define DEFAULT_SPARES 2
#define DEFAULT_LIFETIME_MS (UINT64_C(24) * 3600 * 1000)
#define COUNT_MAX 100000
#define KEY_BYTES_MIN 16
#define PEM_BYTES_MAX MIB

/* Each needs a person, or is for one sandbox alone. */
static const char *const REFUSED[] = { "publish", "ask",    "ssh", "sign", "login", "inherit",
				       "name",    "result", "cwd", "from", NULL };

/* An id is one label of a host name, and has no hyphen. */
static int read_node(struct settings *settings, const char *typed, size_t size, const char **node,
		     struct error *err)
{
	AUTO_TEXT struct text name = { 0 };
	for (size_t i = 0; i < size; i++)
		if (isalnum((unsigned char)typed[i]))
			text_printf(&name, "%c", tolower((unsigned char)typed[i]));
	*node = pool_text(&settings->pool, &name);
	if (name.size == 0 || name.size > SERVE_NODE_BYTES_MAX)
		return refuse(err, "a node's name needs from 1 to %d letters and digits",
			      SERVE_NODE_BYTES_MAX);
	return 0;
}

static int set_node(struct settings *settings, const char *value, struct error *err)
{
	return read_node(settings, value, strlen(value), &settings->node, err);
}

/* For a connection 0.0.0.0 is the loopback too, but to listen there is to listen everywhere. */
static bool is_loopback(const struct host *host)
{
	if (!host->is_address)
		return host_is_localhost(host);
	return address_is_v4(&host->address) ? host->address.bytes[ADDRESS_V4_AT] == IN_LOOPBACKNET
					     : same(host->name, "::1");
}

static const char *peer_authority(const char *url)
{
	return after_prefix(url, "https://") ?: after_prefix(url, "http://") ?: "";
}

static int add_peer(struct settings *settings, const char *value, struct error *err)
{
	const char *equals = strchr(value, '='),
		   *authority = equals ? peer_authority(equals + 1) : "";
	struct target target;
	struct peer peer = { .url = equals ? equals + 1 : "" };
	if (!target_parse(authority, strlen(authority), &target))
		return refuse(err, "write NAME=https://HOST:PORT");
	if (after_prefix(peer.url, "http://") && !is_loopback(&target.host))
		return refuse(err, "the key would travel in the clear. Use https://");
	if (read_node(settings, value, (size_t)(equals - value), &peer.node, err) < 0)
		return err->code;
	if (settings_find_peer(settings, peer.node))
		return refuse(err, "another peer's name has the same letters and digits");
	if (settings->peer_count == SERVE_PEERS_MAX)
		return refuse(err, "there may be at most %d peers", SERVE_PEERS_MAX);
	settings->peers[settings->peer_count++] = peer;
	return 0;
}

static int add_template(struct settings *settings, const char *value, struct error *err)
{
	const char *source = strchr(value, '=');
	if (!source || source == value || !*++source)
		return refuse(err, "write NAME=SANDBOX, NAME=SANDBOX@TAG or NAME=image:IMAGE");
	const char *image = after_prefix(source, "image:");
	struct template new = { pool_copy(&settings->pool, value, strcspn(value, "=")),
				image ? NULL : source, image };
	const struct template *old = settings_find_template(settings, new.name);
	size_t at = old ? (size_t)(old - settings->templates) : settings->template_count++;
	if (at == SERVE_TEMPLATES_MAX)
		return refuse(err, "there may be at most %d templates", SERVE_TEMPLATES_MAX);
	settings->templates[at] = new;
	return 0;
}

static int set_listen(struct settings *settings, const char *value, struct error *err)
{
	bool is_any = ends_with(value, ":0");
	if (!target_parse(value, strlen(value) - (is_any ? 2 : 0), &settings->listen) ||
	    !settings->listen.host.is_address || is_any != (settings->listen.port == 0))
		return refuse(err, "write an address and a port, as in " DEFAULT_LISTEN
				   " or [::1]:49982");
	return 0;
}

static int set_domain(struct settings *settings, const char *value, struct error *err)
{
	struct target target;
	if (!target_parse(value, strlen(value), &target) || target.host.is_address)
		return refuse(err, "write a host name, with a port if it needs one");
	settings->domain = pool_string(&settings->pool, target_format(&target).text);
	return 0;
}

static int read_pem(struct settings *settings, const char *path, const char **pem,
		    struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	int status = read_trusted(path, PEM_BYTES_MAX, &text);
	if (status < 0)
		return fail(err, status, "read it");
	*pem = pool_text(&settings->pool, &text);
	return strstr(*pem, "-----BEGIN ") ? 0 : refuse(err, "it is not in the PEM format");
}

static int set_tls_cert(struct settings *settings, const char *value, struct error *err)
{
	return read_pem(settings, value, &settings->tls_cert, err);
}

static int set_tls_key(struct settings *settings, const char *value, struct error *err)
{
	return read_pem(settings, value, &settings->tls_key, err);
}

static int set_peer_ca(struct settings *settings, const char *value, struct error *err)
{
	return read_pem(settings, value, &settings->peer_ca, err);
}

static int read_count(const char *value, uint64_t *count, struct error *err)
{
	if (units_parse(UNIT_COUNT, value, count, err) < 0)
		return err->code;
	return *count > COUNT_MAX ? refuse(err, "the most is %d", COUNT_MAX) : 0;
}

static int set_sandboxes_max(struct settings *settings, const char *value, struct error *err)
{
	return read_count(value, &settings->sandboxes_max, err);
}

static int set_spares(struct settings *settings, const char *value, struct error *err)
{
	settings->spares = 0;
	return same(value, "0") ? 0 : read_count(value, &settings->spares, err);
}

static const struct flag {
	const char *name;
	int (*set)(struct settings *settings, const char *value, struct error *err);
} FLAGS[] = {
	{ "--listen", set_listen },     { "--tls-cert", set_tls_cert },
	{ "--tls-key", set_tls_key },   { "--domain", set_domain },
	{ "--template", add_template }, { "--max-sandboxes", set_sandboxes_max },
	{ "--spares", set_spares },     { "--node", set_node },
	{ "--peer", add_peer },         { "--peer-ca", set_peer_ca },
};

/* Moves past the value too, if that is a word of its own. */
static int read_word(struct settings *settings, const char *const **words, struct error *err)
{
	for (const struct flag *flag = FLAGS; flag < FLAGS + COUNT_OF(FLAGS); flag++) {
		const char *value = options_take_value(words, flag->name);
		if (!value)
			continue;
		if (!value[0])
			return refuse(err, "%s needs a value", flag->name);
		return flag->set(settings, value, err) < 0
			       ? error_prefix(err, "%s %.200s", flag->name, value)
			       : 0;
	}
	if (same(**words, "--no-sudo"))
		settings->has_no_sudo = true;
	else
		strings_add(&settings->pool, &settings->options, **words);
	return 0;
}

static int read_key(struct settings *settings, struct error *err)
{
	const char *key = getenv("E2B_API_KEY") ?: "";
	settings->key = key[0] ? pool_string(&settings->pool, key) : NULL;
	bool is_plain = strlen(key) >= KEY_BYTES_MIN;
	for (const char *at = key; *at; at++)
		is_plain &= isalnum((unsigned char)*at) || strchr("_-+/=.", *at);
	unsetenv("E2B_API_KEY");
	if (settings->key && !is_plain)
		return refuse(
			err,
			"E2B_API_KEY needs at least %d letters, digits or any of _-+/=. To get a random key, unset it",
			KEY_BYTES_MIN);
	if (!settings->key && settings->peer_count > 0)
		return refuse(err,
			      "--peer needs E2B_API_KEY, with the same key for all the servers");
	return 0;
}

/* Replicas can all be given the same list. */
static void drop_self_from_peers(struct settings *settings)
{
	const struct peer *self = settings_find_peer(settings, settings->node);
	if (self)
		settings->peers[self - settings->peers] = settings->peers[--settings->peer_count];
}

static int read_all_words(struct settings *settings, const char *const *words, struct error *err)
{
	set_listen(settings, DEFAULT_LISTEN, err);
	strings_add(&settings->pool, &settings->options, "--config=none");
	strings_add(&settings->pool, &settings->options, "--user=user");

	/* On E2B it is part of the disk, and so of each snapshot. */
	strings_add(&settings->pool, &settings->options, "--keep=/tmp");

	/* A distribution's pip would refuse the `pip install` that programs for E2B count on. */
	strings_add(&settings->pool, &settings->options, "--env=PIP_BREAK_SYSTEM_PACKAGES=1");
	for (; *words; words++)
		if (read_word(settings, &words, err) < 0)
			return err->code;
	if (!settings->tls_cert != !settings->tls_key)
		return refuse(err, "--tls-cert and --tls-key go together");
	if (!settings->tls_cert && !is_loopback(&settings->listen.host))
		return refuse(
			err,
			"--listen %s: beyond the loopback, the key would travel in the clear. Add --tls-cert and --tls-key",
			target_format(&settings->listen).text);
	if (settings->peer_count > 0 && !settings->node)
		return refuse(err, "--peer needs --node, which names this server");
	settings->node = settings->node ?: "local";
	return read_key(settings, err) ?: pool_check(&settings->pool, err);
}

int settings_read(struct settings *settings, const char *const *words, struct error *err)
{
	*settings = (struct settings){
		.templates = { [TEMPLATE_BASE] = { "base" },
			       [TEMPLATE_INTERPRETER] = { "code-interpreter-v1" } },
		.template_count = TEMPLATE_DEFAULT_COUNT,
		.sandboxes_max = DEFAULT_SANDBOXES_MAX,
		.spares = DEFAULT_SPARES,
	};
	if (read_all_words(settings, words, err) < 0)
		return error_classify(err, ERROR_USAGE);
	drop_self_from_peers(settings);
	return 0;
}

static void deny(struct settings *settings, struct target target)
{
	strings_add(&settings->pool, &settings->options,
		    pool_printf(&settings->pool, "--deny=%s", target_format(&target).text));
}

/* A rule for a range of addresses could otherwise let a sandbox call the servers. */
static int deny_servers(struct settings *settings, struct error *err)
{
	uint16_t port = settings->listen.port, unused;
	struct ifaddrs *all;
	if (getifaddrs(&all) < 0)
		return fail(err, -errno, "list this machine's addresses");
	for (const struct ifaddrs *one = all; one; one = one->ifa_next)
		if (one->ifa_addr &&
		    (one->ifa_addr->sa_family == AF_INET || one->ifa_addr->sa_family == AF_INET6)) {
			struct address address = address_from_socket(
				(const union socket_address *)one->ifa_addr, &unused);
			deny(settings, (struct target){ host_from_address(&address), port });
		}
	freeifaddrs(all);
	strings_add(&settings->pool, &settings->options,
		    pool_printf(&settings->pool, "--deny=127.0.0.0/8:%u", port));
	strings_add(&settings->pool, &settings->options,
		    pool_printf(&settings->pool, "--deny=0.0.0.0:%u", port));
	for (size_t i = 0; i < settings->peer_count; i++) {
		const char *authority = peer_authority(settings->peers[i].url);
		struct target target;
		target_parse(authority, strlen(authority), &target);
		deny(settings, target);
	}
	return 0;
}

static int load_ceiling(struct settings *settings, struct error *err)
{
	policy_free(&settings->ceiling);
	settings->ceiling = (struct policy){ 0 };
	return pool_check(&settings->pool, err)
		       ?: definition_load(&settings->ceiling, settings->options.items,
					  &(struct front_switches){ .is_lasting = true }, err);
}

static int check_ceiling(const struct settings *settings, struct error *err)
{
	const struct policy *policy = &settings->ceiling;
	if (policy->command.count > 0)
		return refuse_as(err, ERROR_USAGE, "serve takes no command. See: hutch help serve");
	if (settings->has_no_sudo && policy->sudo)
		return refuse_as(err, ERROR_USAGE, "--sudo and --no-sudo contradict each other");
	for (size_t i = 0; i < policy->settings.count; i++) {
		const struct setting *setting = &policy->settings.items[i];
		if (listed(REFUSED, setting->option->name) && !same(setting->value, "none"))
			return refuse_as(err, ERROR_USAGE,
					 "serve can't take --%s%s%s. See: hutch help serve",
					 setting->option->name, setting->origin ? ", from " : "",
					 setting->origin ?: "");
	}
	for (size_t i = 0; i < policy->network.host_port_count; i++)
		if (policy->network.host_ports[i] == settings->listen.port)
			return refuse_as(err, ERROR_USAGE,
					 "--host-port %u would let a sandbox call the server",
					 settings->listen.port);
	return tier_check_lasting(policy->tier, err);
}

int settings_finish(struct settings *settings, struct error *err)
{
	const struct policy *policy = &settings->ceiling;
	if (load_ceiling(settings, err) < 0 || check_ceiling(settings, err) < 0)
		return err->code;
	if (!policy->workspace)
		strings_add(&settings->pool, &settings->options, "--no-workspace");
	if (network_has_egress(&policy->network) && deny_servers(settings, err) < 0)
		return err->code;
	settings->lifetime_ms = policy->limits[LIMIT_TIMEOUT] ?: DEFAULT_LIFETIME_MS;
	return load_ceiling(settings, err);
}

const struct template *settings_find_template(const struct settings *settings, const char *name)
{
	for (size_t i = 0; i < settings->template_count; i++)
		if (same(settings->templates[i].name, name))
			return &settings->templates[i];
	return NULL;
}

const struct peer *settings_find_peer(const struct settings *settings, const char *node)
{
	for (size_t i = 0; i < settings->peer_count; i++)
		if (same(settings->peers[i].node, node))
			return &settings->peers[i];
	return NULL;
}
