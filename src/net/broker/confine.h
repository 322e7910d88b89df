/* What the broker gives up before it reads a byte from the sandbox or from a host. */
#pragma once

#include "base/error.h"

/* Of the broker's own memory. Connections that would need more are dropped. */
#define CONFINE_MEMORY_BYTES (512 * MIB)

/* Leaves the launcher's folder, and shuts debuggers out. */
int confine_detach(struct error *err);

/*
 * Afterwards the process can read the system's folders, make TCP and UDP sockets and threads, and
 * use the descriptors that it has. With a `network_fd`, it first moves into that namespace.
 */
int confine_complete(bool by_root, int network_fd, struct error *err);

/* Raises the limit on descriptors as far as it goes, and returns it. */
size_t confine_raise_fd_limit(void);
