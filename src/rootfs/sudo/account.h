/* The sandbox's accounts, from its files alone: a static program can't load name services. */
#pragma once

#include <sys/types.h>

#include "base/pool.h"

#define ACCOUNT_GROUPS_MAX 256

struct account {
	const char *name, *home, *shell;
	uid_t uid;
	gid_t gid;
	gid_t groups[ACCOUNT_GROUPS_MAX];
	size_t group_count;
};

/* `user` and `group` are each a name or #NUMBER. With no `group`, it is the user's own. */
int account_find(struct pool *pool, const char *user, const char *group, struct account *account,
		 struct error *err);
