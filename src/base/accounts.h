/* Files in the form of /etc/passwd and /etc/group. */
#pragma once

#include <sys/types.h>

#include "base/pool.h"

#define ACCOUNTS_BYTES_MAX (4 * MIB)

/* From the host's /etc/passwd. Only for a user who is not there is a name service asked. */
bool accounts_find(struct pool *pool, uid_t uid, const char **name, const char **home);

/*
 * Adds the accounts of `theirs`, which it cuts up, and the line `ours`. That replaces one of the
 * same name, and goes before one with the same `id`, unless that is root. No I/O.
 */
void accounts_add(char *theirs, const char *ours, unsigned id, struct text *all);
