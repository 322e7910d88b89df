/* Paths as text. Nothing here touches a file system. A "clean" path is absolute, with no empty,
 * "." or ".." part and no trailing slash. */
#pragma once

#include "base/pool.h"

/* `name` if it is absolute, else `folder`/`name`. */
const char *path_join(struct pool *pool, const char *folder, const char *name);

/* Makes an absolute path clean, by its text alone. */
const char *path_clean(struct pool *pool, const char *path);
bool path_is_clean(const char *path);

/* For clean paths: the rest of `path` below `folder`, "" if they are equal, or NULL. */
const char *path_below(const char *path, const char *folder);

static inline bool path_within(const char *path, const char *folder)
{
	return path_below(path, folder) != NULL;
}

/* The first of `folders` that is or holds `path`, or NULL. */
const char *path_holder(const char *path, const struct strings *folders);

const char *path_parent(struct pool *pool, const char *path);
const char *path_name(const char *path);

/* An order in which all that lies in a folder comes right after it. */
int path_compare(const char *a, const char *b);
