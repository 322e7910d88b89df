/* Decides who enforces each limit on this host, and sets up those that the kernel does. */
#pragma once

#include "plan/core/plan.h"
#include "result/result.h"
#include "supervisor/limits/cgroup.h"

struct limits {
	const struct policy *policy;
	uint64_t values[LIMIT_COUNT]; /* with defaults filled in; 0 where no amount is set */
	enum enforcement by[LIMIT_COUNT];
	bool is_lasting; /* a process may die of them, and the rest go on */
	struct cgroup cgroup;
	bool may_ask_ahead, asks_ahead; /* init is born before its scope is there */
	struct scope scope;
	pid_t waiting_init;    /* which was, and has yet to be moved; or 0 */
	uint64_t memory_bytes; /* what the host holds the sandbox to, its engine included */
	struct {
		uint64_t engine_tasks; /* what the host holds the engine to, in place of --pids */
		uint64_t ram_bytes;    /* of a VM */
		uint64_t memory_kills, refused_tasks; /* by its kernel, as it says */
	} guest;
	uint64_t supervised_memory_kills;
};

/* Fills in the values, and touches nothing. */
void limits_init(struct limits *limits, const struct plan *plan);

/* --pids, with room for init, a reaper and an engine; or 0. */
uint64_t limits_tasks(const struct limits *limits);

/* How often each limit has bitten. */
uint64_t limits_memory_kills(const struct limits *limits);
uint64_t limits_refused_tasks(const struct limits *limits);

/* Init is born into a v2 cgroup, so this calls limits_open(), unless that would wait for systemd.
 * Then the scope is asked for once init is born, and is made while the sandbox is. */
int limits_before_init(struct limits *limits, struct error *err);
void limits_after_init(struct limits *limits, pid_t init);

/* Makes the cgroup, and moves a waiting init into it. Refuses a limit that can be neither enforced
 * nor supervised. */
int limits_open(struct limits *limits, struct error *err);
void limits_close(struct limits *limits);

/* The FILTER_FOR_ bits that keep space from being taken faster than it is sampled. */
unsigned limits_disk_filter(const struct limits *limits);

/* The one line that says which of the user's limits lack the kernel's full support; or NULL. */
const char *limits_supervision_notice(const struct limits *limits, struct pool *pool);

/* How to get a cgroup on this host. */
const char *limits_cgroup_advice(void);

/* As the user would type it, such as "--memory 512M". */
const char *limits_flag_text(const struct limits *limits, enum limit limit, struct pool *pool);
