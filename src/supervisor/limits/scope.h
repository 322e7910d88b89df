/* Asks systemd for a cgroup of our own, where the one we were started in is not ours to arrange. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct scope {
	bool is_requested; /* and not yet awaited */
	int fd;
	char unit[64];
};

bool scope_has_manager(void);

/* Asks that this process, and its `child` unless that is 0, be moved into a new, delegated scope.
 * The names of its `controllers` end with NULL. */
void scope_request(struct scope *scope, pid_t child, const char *const *controllers);

/* Says whether this process is now in the scope. */
bool scope_await(struct scope *scope);

void scope_abandon(struct scope *scope);
