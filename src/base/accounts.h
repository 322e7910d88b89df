/* The host's accounts, from /etc/passwd alone: getpwuid() may load plug-ins, and ask the network.
 */
#pragma once

#include <sys/types.h>

#include "base/pool.h"

#define ACCOUNTS_BYTES_MAX (4 * MIB)

bool accounts_find(struct pool *pool, uid_t uid, const char **name, const char **home);
