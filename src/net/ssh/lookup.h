/*
 * Asks the user's own ssh and ssh-keygen about a host, outside the sandbox. No file that a sandbox
 * could have written is believed, or gets to run a command.
 */
#pragma once

#include "net/ssh/grants.h"
#include "plan/core/builder.h"

struct ssh_lookup {
	struct ssh_destination typed;
	struct ssh_host host;
	const char *known_as;    /* its name in known_hosts */
	const char *agent;       /* the path of a socket; or NULL */
	struct strings settings; /* the lines of ssh config that are safe inside */
};

int ssh_look_up(struct plan *plan, const char *typed, struct ssh_lookup *found, struct error *err);

/* The public key in `path`.pub, or else in `path`; or NULL, also if a sandbox could write it. */
const char *ssh_read_public_key(struct plan *plan, const char *path);
