/*
 * Finds the working trees of one repository, for a decision that a sandbox must not sway. One that
 * worked in the repository can write its list of worktrees, and one that worked in a folder can
 * write that folder's .git. So pointers that agree are not enough: see worktrees.c.
 */
#pragma once

#include "base/pool.h"

/* The top of the working tree that holds `folder`, which is resolved; or NULL. */
const char *worktrees_find_top(struct pool *pool, const char *folder);

/* Why a linked working tree may only pose as one; or NULL. */
const char *worktrees_doubt(struct pool *pool, const char *top);

/* The tops of the repository's other working trees. None if `top` is NULL, or may only pose as one.
 */
struct strings worktrees_list_others(struct pool *pool, const char *top);
