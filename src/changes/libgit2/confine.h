/* What hutch-libgit2 gives up before libgit2 sees a byte that a sandbox may have written. */
#pragma once

#include <git2.h>

#include "base/pool.h"

/* Before 1.4, a miss lists the packs again, and a conflict in the zdiff3 style is not recognised.
 */
#if LIBGIT2_VER_MAJOR == 1 && LIBGIT2_VER_MINOR < 4
#define git_odb_exists_ext(odb, id, flags) git_odb_exists(odb, id)
#define GIT_MERGE_FILE_STYLE_ZDIFF3 GIT_MERGE_FILE_STYLE_DIFF3
#endif

/*
 * Afterwards the process can compute, use the descriptors that it has, and read the packs and loose
 * objects in `folders`. With no folders, seccomp lets it open nothing. With some, Landlock keeps it
 * to them, so on a kernel that has none it can read, but never write, what the user can.
 */
int confine(const struct strings *folders, struct error *err);

/* Adds an objects folder, without its alternates. */
void confine_add_objects(git_odb *odb, const char *folder);
