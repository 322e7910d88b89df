/* What --ssh lets the user's agent do, and how a broker is told of that. */
#pragma once

#include "net/rules/ssh.h"

/* Keys are as ssh_key_format() gives them. */
struct ssh_host {
	struct target target;
	const char *user;      /* the only one to log in as; or NULL */
	const char *principal; /* what a host certificate must name */
	struct strings keys, authorities, revoked;
	struct strings identities; /* the user's keys for it */
	bool has_only_those;
};

struct ssh_grants {
	struct ssh_host hosts[SSH_HOSTS_MAX];
	size_t host_count;
	const char *signing_key; /* or NULL */
};

void ssh_grants_write(struct pool *pool, const struct ssh_grants *grants, struct strings *lines);
void ssh_grants_read(struct pool *pool, const struct strings *lines, struct ssh_grants *grants);

/* Adds a rule for each host in those lines, after all the others. */
int ssh_grants_allow(struct pool *pool, const struct strings *lines, struct network_policy *network,
		     struct error *err);
