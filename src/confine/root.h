/* Carries out a layout in a new mount namespace. It runs between clone and exec: no heap. */
#pragma once

#include "base/error.h"
#include "confine/layout.h"

#define ROOT_SEALED_MAX 8

struct root {
	int stage_fd; /* the tmpfs that holds every private folder, each under its step's source */
	int root_fd;
	int sealed_fds[ROOT_SEALED_MAX];
	size_t sealed_count;
};

int root_build(struct root *root, const struct layout *layout, struct error *err);

/*
 * Shows the caller's own cgroup read-only, so that runtimes size themselves to the limits.
 * `hierarchy` is a list of v1 controllers such as "cpu,cpuacct", or "" for v2.
 */
int root_show_cgroup(const struct root *root, const char *hierarchy, struct error *err);

/* Seals the root, makes it "/", and drops the host's mounts. */
int root_enter(struct root *root, struct error *err);
