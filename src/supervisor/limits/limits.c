#include "supervisor/limits/limits.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/host.h"
#include "init/syscalls.h"
#include "plan/core/tier.h"
#include "policy/options.h"
#include "supervisor/limits/cgroup_files.h"

uint64_t limits_tasks(const struct limits *limits)
{
	uint64_t count = limits->values[LIMIT_PIDS];
	if (count == 0)
		return 0;
	return limits->guest.engine_tasks ?: count + 1 + limits->is_lasting;
}

uint64_t limits_memory_kills(const struct limits *limits)
{
	return cgroup_memory_kills(&limits->cgroup) + limits->guest.memory_kills +
	       limits->supervised_memory_kills;
}

uint64_t limits_refused_tasks(const struct limits *limits)
{
	return cgroup_refused_tasks(&limits->cgroup) + limits->guest.refused_tasks;
}

void limits_init(struct limits *limits, const struct plan *plan)
{
	const struct policy *policy = plan->policy;
	*limits = (struct limits){ .policy = policy, .is_lasting = plan->lasting.folder };

	/* A lasting sandbox's helpers must all leave the login's cgroup, and systemd moves for a
	 * user only processes that have that user's id. */
	limits->may_ask_ahead =
		!limits->is_lasting && !plan->identity.has_sudo && !policy_tier(policy)->has_guest;
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		limits->values[limit] = policy_limits(policy, limit) ? policy->limits[limit] : 0;

	if (policy->limits[LIMIT_PIDS] == LIMIT_DEFAULT)
		limits->values[LIMIT_PIDS] = LIMITS_DEFAULT_PIDS;
	if (policy->limits[LIMIT_MEMORY] == LIMIT_DEFAULT)
		limits->values[LIMIT_MEMORY] =
			host_ram_bytes() / 100 * LIMITS_DEFAULT_MEMORY_PERCENT / MIB * MIB;
	limits->memory_bytes = limits->values[LIMIT_MEMORY];
	if (plan->tier.operations->fit_limits)
		plan->tier.operations->fit_limits(limits);

	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		limits->by[limit] = limits->values[limit] ? ENFORCED_BY_SUPERVISION : ENFORCED_NOT;
	if (limits->values[LIMIT_PIDS])
		limits->by[LIMIT_PIDS] = ENFORCED_BY_KERNEL;
	if (policy->limits[LIMIT_DISK] != LIMIT_NONE)
		limits->by[LIMIT_DISK] =
			plan_writes_to_disk(plan) ? ENFORCED_BY_SUPERVISION : ENFORCED_BY_KERNEL;
}

unsigned limits_disk_filter(const struct limits *limits)
{
	if (limits->by[LIMIT_DISK] != ENFORCED_BY_SUPERVISION)
		return 0;
	return FILTER_FOR_DISK_LIMIT |
	       (limits->values[LIMIT_DISK] ? 0 : FILTER_FOR_SMALL_FALLOCATE);
}

static unsigned wanted_controllers(const struct limits *limits)
{
	/* RLIMIT_NPROC bounds the processes. The controller adds only a count of refusals. */
	return (limits->values[LIMIT_MEMORY] ? CONTROLLER_MEMORY : 0) |
	       (policy_limits(limits->policy, LIMIT_PIDS) ? CONTROLLER_PIDS : 0) |
	       (limits->values[LIMIT_PIDS] && !policy_tier(limits->policy)->has_namespaces
			? CONTROLLER_PIDS
			: 0) |
	       (limits->values[LIMIT_CPUS] ? CONTROLLER_CPU : 0) |
	       (limits->values[LIMIT_CPU_TIME] ? CONTROLLER_CPU_TIME : 0) |
	       (limits->values[LIMIT_IO_RATE] ? CONTROLLER_IO : 0);
}

static int limit_io(struct limits *limits, struct error *err)
{
	const struct cgroup *cgroup = &limits->cgroup;
	if (cgroup->version == 2 && (cgroup->held & CONTROLLER_IO))
		limits->by[LIMIT_IO_RATE] = ENFORCED_BY_KERNEL;

	/* Version 1 leaves buffered writes to us, and only root can see every process's count. */
	else if (!(cgroup->held & CONTROLLER_IO) || geteuid() != 0)
		return refuse_as(
			err, ERROR_UNSUPPORTED,
			"--io-rate needs the kernel's io controller, which this user doesn't have. "
			"Run hutch as root%s",
			cgroup->version == 2 ? ", or set Delegate=cpu io memory pids in "
					       "`systemctl edit user@.service`, and log in again"
					     : "");
	return cgroup_limit_io(cgroup, limits->values[LIMIT_IO_RATE], err);
}

/* With no namespace, only a cgroup can count processes. */
static int limit_tasks_by_cgroup(struct limits *limits, struct error *err)
{
	if (!limits->values[LIMIT_PIDS])
		return 0;

	/* The notify handler is one more. */
	if (limits->cgroup.held & CONTROLLER_PIDS)
		return cgroup_limit_tasks(&limits->cgroup, limits_tasks(limits) + 1, err);
	if (policy_limits(limits->policy, LIMIT_PIDS))
		return refuse_as(
			err, ERROR_UNSUPPORTED,
			"--isolation %s can't honour --pids without a cgroup. To get one: %s",
			policy_tier(limits->policy)->name, limits_cgroup_advice());
	limits->values[LIMIT_PIDS] = 0;
	limits->by[LIMIT_PIDS] = ENFORCED_NOT;
	return 0;
}

int limits_before_init(struct limits *limits, struct error *err)
{
	if (!cgroup_is_unified())
		return 0;
	limits->asks_ahead =
		limits->may_ask_ahead && cgroup_needs_scope(wanted_controllers(limits));
	return limits->asks_ahead ? 0 : limits_open(limits, err);
}

void limits_after_init(struct limits *limits, pid_t init)
{
	if (!limits->asks_ahead)
		return;
	limits->waiting_init = init;
	cgroup_request_scope(&limits->scope, wanted_controllers(limits), init);
}

static int move_waiting_init(const struct limits *limits, struct error *err)
{
	int fd = cgroup_folder(&limits->cgroup, CONTROLLER_CPU_TIME);
	int status = limits->waiting_init && fd >= 0
			     ? write_setting(fd, "cgroup.procs", "%d", limits->waiting_init)
			     : 0;
	return status < 0 ? fail(err, status, "move the sandbox into its cgroup") : 0;
}

int limits_open(struct limits *limits, struct error *err)
{
	struct cgroup *cgroup = &limits->cgroup;
	const uint64_t *values = limits->values;
	unsigned wanted = wanted_controllers(limits);
	cgroup_open(cgroup, wanted, &limits->scope);
	if (move_waiting_init(limits, err) < 0)
		return err->code;
	unsigned usable = wanted & cgroup->held;

	if (usable & CONTROLLER_MEMORY) {
		limits->by[LIMIT_MEMORY] = ENFORCED_BY_KERNEL;
		if (cgroup_limit_memory(cgroup, limits->memory_bytes, !limits->is_lasting, err) < 0)
			return err->code;
	} else if (limits->guest.ram_bytes > 0 && values[LIMIT_MEMORY] &&
		   !policy_limits(limits->policy, LIMIT_MEMORY)) {
		limits->by[LIMIT_MEMORY] = ENFORCED_BY_KERNEL;
	}
	if ((usable & CONTROLLER_PIDS) && cgroup_limit_tasks(cgroup, limits_tasks(limits), err) < 0)
		return err->code;
	if (!policy_tier(limits->policy)->has_namespaces && limit_tasks_by_cgroup(limits, err) < 0)
		return err->code;
	if (usable & CONTROLLER_CPU) {
		limits->by[LIMIT_CPUS] = ENFORCED_BY_KERNEL;
		if (cgroup_limit_cpus(cgroup, values[LIMIT_CPUS], err) < 0)
			return err->code;
	}
	return values[LIMIT_IO_RATE] ? limit_io(limits, err) : 0;
}

void limits_close(struct limits *limits)
{
	scope_abandon(&limits->scope);
	cgroup_close(&limits->cgroup);
}

const char *limits_supervision_notice(const struct limits *limits, struct pool *pool)
{
	const bool lacking[LIMIT_COUNT] = {
		[LIMIT_MEMORY] = policy_limits(limits->policy, LIMIT_MEMORY),
		[LIMIT_CPUS] = true,
		[LIMIT_CPU_TIME] = !(limits->cgroup.held & CONTROLLER_CPU_TIME),
	};
	const char *flags = NULL;
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (lacking[limit] && limits->by[limit] == ENFORCED_BY_SUPERVISION)
			flags = pool_printf(pool, "%s%s--%s", flags ? flags : "", flags ? ", " : "",
					    option_for_limit(limit)->name);
	if (!flags && policy_limits(limits->policy, LIMIT_MEMORY) &&
	    cgroup_misses_swap(&limits->cgroup))
		return "this kernel doesn't count swap, so --memory doesn't bound it. To fix that, boot with swapaccount=1";
	if (!flags)
		return NULL;
	return pool_printf(pool,
			   "no cgroup is available for %s: enforcing by supervision, which can "
			   "overshoot ('hutch doctor' says more)",
			   flags);
}

const char *limits_cgroup_advice(void)
{
	if (!cgroup_is_unified())
		return "cgroup v1 is for root alone: run hutch as root, or boot with "
		       "systemd.unified_cgroup_hierarchy=1";
	return "run hutch in a systemd login session (install dbus-user-session; after su or sudo -u, "
	       "use `machinectl shell`), or alone in a delegated cgroup";
}

const char *limits_flag_text(const struct limits *limits, enum limit limit, struct pool *pool)
{
	const struct option_spec *option = option_for_limit(limit);
	return pool_printf(pool, "--%s %s", option->name,
			   units_format(option->unit, limits->values[limit]).text);
}
