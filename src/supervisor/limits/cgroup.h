/*
 * A cgroup for one run, always beneath the cgroup that hutch is in, or beneath a scope that systemd
 * gave it. Version 1 needs a folder in each hierarchy; version 2 has one.
 */
#pragma once

#include "base/error.h"
#include "init/messages.h"
#include "supervisor/limits/scope.h"

enum controller {
	CONTROLLER_MEMORY = 1 << 0,
	CONTROLLER_PIDS = 1 << 1,
	CONTROLLER_CPU = 1 << 2,
	CONTROLLER_CPU_TIME = 1 << 3,
	CONTROLLER_IO = 1 << 4,
};

#define CONTROLLER_COUNT 5

struct hierarchy {
	unsigned controllers;
	int parent_fd, fd;
	char name[CGROUP_NAME_MAX]; /* v1: such as "cpu,cpuacct"; v2: empty */
};

struct cgroup {
	int version;   /* 0 until opened */
	unsigned held; /* the controllers that we have */
	struct hierarchy hierarchies[CONTROLLER_COUNT];
	size_t count;
	char name[CGROUP_NAME_MAX];
	bool moved_self;   /* v2: hutch stepped into a leaf, and must step back */
	uint64_t scope_us; /* time spent waiting for a scope from systemd */
};

/* Whether the host mounts cgroup v2 alone. */
bool cgroup_is_unified(void);

/* Whether only systemd can give us a v2 cgroup. */
bool cgroup_needs_scope(unsigned wanted);
void cgroup_request_scope(struct scope *scope, unsigned wanted, pid_t child);

/* Takes as many of the `wanted` controllers as can be had; maybe none. `scope` may have been
 * requested already. */
void cgroup_open(struct cgroup *cgroup, unsigned wanted, struct scope *scope);

/* Removes the cgroup, whose processes must be gone. */
void cgroup_close(struct cgroup *cgroup);

/* Removes the empty cgroups of runs whose hutch was killed. */
void cgroup_sweep(const struct cgroup *cgroup);

/* The folder that holds a controller's files, or -1. */
int cgroup_folder(const struct cgroup *cgroup, enum controller controller);
