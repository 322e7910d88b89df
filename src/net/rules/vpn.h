/*
 * VPNs answer lookups with addresses that are not public. These pure functions say when such an
 * answer may be the VPN's own, and not one that an outsider has put into DNS.
 */
#pragma once

#include "net/rules/policy.h"

/* No one can register it, and it has no address. Only a fake-IP resolver gives it one. */
#define VPN_PROBE_NAME "fake-ip-probe.example.com"

/* The range, of those that fake-IP resolvers draw from, that holds the address; or NULL. */
const char *vpn_fake_ip_range(const struct address *address);

/* Whether a rule gives the name in full, so that the command had no say in it. */
bool vpn_is_named(const struct network_policy *network, const struct target *target);

/* Whether the rules name a machine of a tailnet, and this is an address for such a machine. */
bool vpn_is_tailnet_peer(const struct network_policy *network, const struct target *target,
			 const struct address *address);
