/* Changes who this process is, by way of root's namespace: see init/sudo.h. */
#pragma once

#include "rootfs/sudo/account.h"

/* Whether an earlier sudo has brought us there. */
bool become_is_inside(void);

/* `argv` is the program's own argument list, which the tracer must not show. */
int become(const struct account *account, const char *program, char **argv, struct error *err);
