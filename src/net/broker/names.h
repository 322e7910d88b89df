/*
 * Every name gets a made-up address, allowed or not, and nothing is looked up. When the command
 * connects to that address, the name and the port are judged together, and a refusal can give its
 * reason.
 */
#pragma once

#include "net/rules/policy.h"

/* When these run out, the oldest address is reused. Refused names can't displace allowed ones. */
#define NAMES_ALLOWED_MAX 16384
#define NAMES_OTHER_MAX 4096

struct names {
	void *by_name; /* a tsearch() tree */
	struct name_ring {
		struct named **slots;
		size_t next;
	} allowed, other;
};

/* Finds the IPv4 address to give out. Returns false if there is none. */
bool names_give(struct names *names, const struct network_policy *network, const struct host *host,
		struct address *address);

/* Finds the name that was given this address, or else the address itself. Returns false if the
 * command could mean either, since a rule for the address came later. */
bool names_find(const struct names *names, const struct network_policy *network,
		const struct address *address, struct host *host);
