/* The sandbox's network namespace, and the sockets at its edge. */
#pragma once

#include "net/rules/policy.h"

/* A listener's role is one of these, or else the port on the far loopback that it leads to. */
#define LISTEN_DNS (-1)
#define LISTEN_REDIRECTED (-2)
#define LISTEN_SYNS (-3)   /* see redirect_hold() */
#define LISTEN_RAW_V4 (-4) /* these two only send */
#define LISTEN_RAW_V6 (-5)
#define LISTEN_SSH_AGENT (-6) /* a channel; see ssh/connector.h */

struct listening {
	int fd;
	int role;
};

struct listenings {
	struct listening items[2 * NETWORK_PORTS_MAX + 6];
	size_t count;
};

struct network {
	int fd;     /* the namespace, or -1 */
	int dns_fd; /* where the sandbox asks for names while it has no rules; else -1 */
	bool has_v4, has_v6, diverts_v4, diverts_v6, logs_syns;
};

struct network_options {
	bool opens_low_ports;
	bool may_have_egress; /* later, if not now */
};

/*
 * Brings up the loopback of `network->fd`, a new namespace that belongs to the user namespace
 * `users_fd`. Adds the sockets inside that the policy needs to `made`, even on failure.
 */
int network_create(struct network *network, int users_fd, const struct network_policy *policy,
		   struct network_options options, struct listenings *made, struct error *err);

/* Adds what newer rules need besides. */
int network_extend(struct network *network, int users_fd, const struct network_policy *policy,
		   struct listenings *made, struct error *err);

/* With no broker to answer, a connection would wait for its SYN. After this it is refused. */
void network_stop_holding(struct network *network);

/* Adds the sockets on the host for one port to `made`. A host port of 0 becomes the chosen one. */
int network_publish(struct publication *publication, struct listenings *made, struct error *err);

/* A socket of that kind in the sandbox's network, or a negative errno. */
int network_open_netlink(const struct network *network, int protocol);

void listenings_close(struct listenings *listenings);

/* One that doesn't block or delay, and notices a peer that has vanished. Or a negative errno. */
int network_tcp_socket(int family);
