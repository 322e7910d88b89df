/* The sandbox's accounts. They are read from the files, since a static program has no NSS. */
#pragma once

#include <sys/types.h>

#include "base/pool.h"

struct user {
	const char *name, *home;
	uid_t uid;
	gid_t gid;
	bool is_default; /* the one that commands run as */
};

/* With NULL or "", finds the default one. Returns -EKEYREJECTED for one who can't be had. */
int user_find(struct pool *pool, const char *name, struct user *user, struct error *err);

/* Makes a path clean and absolute. A relative one, and "~", start at the user's home. */
const char *user_path(struct pool *pool, const struct user *user, const char *typed);

/* A number where there is no name. */
const char *user_name_of(struct pool *pool, uid_t uid);
const char *user_group_of(struct pool *pool, gid_t gid);

bool user_has_sudo(void);
