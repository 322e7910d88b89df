/* Which TCP ports listen in a sandbox, as the kernel's sock_diag tells. */
#pragma once

#include "base/util.h"

#define PORT_SET_MAX 256

struct port_set {
	uint16_t items[PORT_SET_MAX];
	size_t count;
};

bool port_set_has(const struct port_set *set, uint16_t port);

/* Returns false if it has that port, or is full. */
bool port_set_add(struct port_set *set, uint16_t port);

/* Adds those that the sandbox's loopback reaches. `diag_fd` is a socket in its network. */
int listening_find(int diag_fd, struct port_set *ports);
