/* Follows a path link by link and keeps the route, so that a caller can judge each link on it. */
#pragma once

#include <sys/stat.h>

#include "base/pool.h"

#define RESOLVE_LINKS_MAX 40

struct resolved {
	const char *path; /* clean, with no link in it */
	struct stat st;
	struct strings links;   /* where each link on the route lies */
	struct strings targets; /* and what it says */
};

/* `path` is absolute. On failure, out->path is where the route would have ended. */
int resolve_path(struct pool *pool, const char *path, struct resolved *out);

/* The same for a path that may be relative to `folder`, which is itself resolved. */
int resolve_from(struct pool *pool, const char *folder, const char *path, struct resolved *out);

/* The first link on the route that lies within one of `folders`, or NULL. */
const char *resolved_link_in(const struct resolved *resolved, const struct strings *folders);

/* Whether lstat() succeeds. Like the functions above, it notes a transient error in the pool. */
bool resolve_finds(struct pool *pool, const char *path, struct stat *st);
