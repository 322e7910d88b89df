/* Asks systemd for a cgroup of our own, where the one we were started in is not ours to arrange. */
#pragma once

#include <stdbool.h>

bool scope_has_manager(void);

/* Moves this process into a new, delegated scope, and says whether that worked. */
bool scope_enter(void);
