/* The sandbox's network namespace, and the sockets at its edge. */
#pragma once

#include "net/rules/policy.h"

/* A listener's role is one of these, or else the port on the far loopback that it leads to. */
#define LISTEN_DNS (-1)
#define LISTEN_REDIRECTED (-2)
#define LISTEN_SSH_AGENT (-3) /* a channel; see ssh/connector.h */

struct listening {
	int fd;
	int role;
};

struct listenings {
	struct listening items[2 * NETWORK_PORTS_MAX + 3];
	size_t count;
};

struct network {
	int fd; /* the namespace, or -1 */
	bool has_v6, diverts_v4, diverts_v6;
};

/*
 * Makes a network namespace, with its loopback up, that belongs to the user namespace
 * `users_fd`. This is the kernel's slowest step, so it is taken here while init builds the
 * root. Adds the sockets inside that the policy needs to `made`, even on failure.
 */
int network_create(struct network *network, int users_fd, const struct network_policy *policy,
		   bool opens_low_ports, struct listenings *made, struct error *err);

/* Adds what newer rules need besides. */
int network_extend(struct network *network, int users_fd, const struct network_policy *policy,
		   struct listenings *made, struct error *err);

/* Adds the sockets on the host that --publish needs to `made`, even on failure. */
int network_publish(const struct network_policy *policy, struct listenings *made,
		    struct error *err);

void listenings_close(struct listenings *listenings);

/* One that doesn't block or delay, and notices a peer that has vanished. Or a negative errno. */
int network_tcp_socket(int family);
