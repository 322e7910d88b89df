#include "net/rules/vpn.h"

#define TAILNET_SUFFIX ".ts.net"

static const struct cidr SHARED = CIDR_V4(100, 64, 0, 0, 10);

static const struct {
	struct cidr cidr;
	const char *text;
} FAKE_IP_RANGES[] = {
	{ CIDR_V4(198, 18, 0, 0, 15), "198.18.0.0/15" },
	{ CIDR_V4(240, 0, 0, 0, 4), "240.0.0.0/4" },
	{ CIDR_V6(18, 0xfc), "fc00::/18" },                                         /* sing-box */
	{ CIDR_V6(48, 0xfd, 0xfe, 0xdc, 0xba, 0x98, 0x76), "fdfe:dcba:9876::/48" }, /* mihomo */
};

/* A NAT64 or 6to4 address that wraps one of these leads elsewhere. */
static bool holds(const struct cidr *cidr, const struct address *address)
{
	return address_is_v4(address) == address_is_v4(&cidr->base) && cidr_holds(cidr, address);
}

const char *vpn_fake_ip_range(const struct address *address)
{
	for (size_t i = 0; i < COUNT_OF(FAKE_IP_RANGES); i++)
		if (holds(&FAKE_IP_RANGES[i].cidr, address))
			return FAKE_IP_RANGES[i].text;
	return NULL;
}

static bool allows(const struct rule *rule, const struct target *target)
{
	return rule_names(rule, &target->host) && rule_allows_port(rule, target->port);
}

bool vpn_is_named(const struct network_policy *network, const struct target *target)
{
	for (size_t i = 0; i < network->allow.count; i++)
		if (network->allow.items[i].kind == RULE_NAME &&
		    allows(&network->allow.items[i], target))
			return true;
	return false;
}

/* Only Tailscale can give addresses to these names. */
static bool is_in_tailnet(const char *name)
{
	size_t size = strlen(name), suffix_size = strlen(TAILNET_SUFFIX);
	return size > suffix_size && same(name + size - suffix_size, TAILNET_SUFFIX);
}

bool vpn_is_tailnet_peer(const struct network_policy *network, const struct target *target,
			 const struct address *address)
{
	if (!holds(&SHARED, address) || same(address_restriction(address), "metadata"))
		return false;

	/* A name with no dot is found in the host's own files or search domains. */
	if (!strchr(target->host.name, '.'))
		return vpn_is_named(network, target);
	for (size_t i = 0; i < network->allow.count; i++) {
		const struct rule *rule = &network->allow.items[i];
		if (rule->kind != RULE_CIDR && is_in_tailnet(rule->name) && allows(rule, target))
			return true;
	}
	return false;
}
