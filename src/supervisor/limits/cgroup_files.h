/* Sets and reads a cgroup's values, in either version. The cgroup must hold the controller. */
#pragma once

#include "supervisor/limits/cgroup.h"

/* Swap counts toward the limit. */
int cgroup_limit_memory(const struct cgroup *cgroup, uint64_t bytes, bool kills_all,
			struct error *err);
/* Whether the host has swap that this kernel can't count toward that limit. */
bool cgroup_misses_swap(const struct cgroup *cgroup);

int cgroup_limit_tasks(const struct cgroup *cgroup, uint64_t count, struct error *err);
int cgroup_limit_cpus(const struct cgroup *cgroup, uint64_t thousandths, struct error *err);

/* On each block device. Version 1 doesn't hold back writes that go through the page cache. */
int cgroup_limit_io(const struct cgroup *cgroup, uint64_t bytes_per_second, struct error *err);

/* Each of these is 0 if the cgroup can't tell. */
uint64_t cgroup_memory_kills(const struct cgroup *cgroup);
uint64_t cgroup_peak_memory_bytes(const struct cgroup *cgroup);
uint64_t cgroup_refused_tasks(const struct cgroup *cgroup);
uint64_t cgroup_cpu_ms(const struct cgroup *cgroup);
