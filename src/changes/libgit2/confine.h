/* What hutch-libgit2 gives up before libgit2 sees a byte that a sandbox may have written. */
#pragma once

#include <git2.h>

#include "base/pool.h"

/*
 * Afterwards the process can compute, use the descriptors that it has, and read the packs and loose
 * objects in `folders`. With no folders, seccomp lets it open nothing. With some, Landlock keeps it
 * to them, so on a kernel that has none it can read, but never write, what the user can.
 */
int confine(const struct strings *folders, struct error *err);

/* Adds an objects folder, without its alternates. */
void confine_add_objects(git_odb *odb, const char *folder);
