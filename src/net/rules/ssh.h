/* The values of --ssh, and --sign. */
#pragma once

#include "net/rules/policy.h"

#define SSH_HOSTS_MAX 32

/* An argument of --ssh. */
struct ssh_destination {
	const char *user; /* or NULL */
	const char *name; /* of a host, or an alias in the user's ssh config */
	uint16_t port;    /* or 0 */
};

/* Its parts are safe in a shell's command and in ssh's config. */
int ssh_destination_parse(struct pool *pool, const char *typed, struct ssh_destination *out,
			  struct error *err);

network_reader network_read_ssh, network_read_sign;
