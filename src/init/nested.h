/*
 * What init does for --nested. Nothing here takes the heap.
 *
 * A mount namespace that the command makes is a copy of ours, in which the kernel has locked each
 * mount to its parent: none can be taken off or left out to show what lies beneath. The command can
 * still drop the whole view with pivot_root and keep a descriptor, and then the names under the
 * covers would be free to rename. So each also gets a pin. Those lie in the scratch tmpfs, beneath
 * the root, where no pivot_root reaches.
 */
#pragma once

#include "base/error.h"

/* The kernel mounts a new /proc only while one has no masks. This one is out of any path. */
int nested_add_proc(int scratch_fd, struct error *err);

/* Has later covers reach the command's namespaces too, unless it has made those private. */
int nested_share_mounts(int scratch_fd, int root_fd, struct error *err);

/* A cgroup namespace lets the command mount its cgroups. Whether it could then change nothing. */
bool nested_cgroups_are_read_only(void);

/* Whether we are at the top of a cgroup namespace already, as in an outer sandbox. Keeps errno. */
bool nested_cgroups_are_hidden(void);
