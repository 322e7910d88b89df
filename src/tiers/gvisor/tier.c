/* --isolation gvisor: the command runs on runsc's kernel, inside the process tier. */
#include "plan/core/tier.h"
#include "policy/options.h"
#include "supervisor/supervisor.h"
#include "tiers/guest/host.h"

#define SHIM_LIBRARY "hutch-shim.so"
#define SHIM_PATH PLAN_GUIDE_FOLDER "/" SHIM_LIBRARY

/* What runsc needs for itself. */
#define OWN_BYTES (64 * MIB)
#define THREADS_FOR_TASK 4

static int find_runsc(struct pool *pool, struct guest_config *config, struct error *err)
{
	(void)pool;
	if (!(config->paths[GUEST_ENGINE] = GUEST_FIND("/usr/local/bin/runsc", "/usr/bin/runsc")))
		return guest_refuse_missing("gvisor", "runsc in /usr/bin or /usr/local/bin",
					    "runsc", err);
	return 0;
}

static int begin(struct plan *plan, struct error *err)
{
	return guest_plan_begin(plan, find_runsc, err);
}

static void fit_limits(struct limits *limits)
{
	uint64_t threads = limits->values[LIMIT_PIDS] * THREADS_FOR_TASK;
	limits->guest.engine_tasks =
		GUEST_ENGINE_THREADS + min_u64(threads, option_for_limit(LIMIT_PIDS)->most);
	if (policy_limits(limits->policy, LIMIT_MEMORY))
		limits->memory_bytes += OWN_BYTES;
}

/* To reach out, gVisor makes its sockets in the sandbox's network namespace, where the ports are.
 */
static bool relays_ports(const struct plan *plan)
{
	return !plan_may_have_egress(plan);
}

static int prepare(struct supervisor *supervisor, struct error *err)
{
	if (guest_prepare(supervisor, err) < 0)
		return err->code;
	if (relays_ports(supervisor->plan))
		guest_list_ports(supervisor);
	return 0;
}

static int add_shares(struct plan *plan, struct error *err)
{
	const struct guest_plan *guest = plan->tier.state;
	const char *library;
	plan_add_file(plan, "/etc/ld.so.preload", SHIM_PATH "\n", FROM_SYSTEM);
	if (guest_plan_share(plan, guest->config.paths[GUEST_AGENT], GUEST_PATH, err) < 0 ||
	    plan_find_helper(&plan->pool, &plan->writable, SHIM_LIBRARY, &library, err) < 0)
		return err->code;
	return guest_plan_share(plan, library, SHIM_PATH, err);
}

static int finish(struct plan *plan, struct error *err)
{
	plan->layout.holds_pins = true;
	plan->tier.opens_low_ports =
		relays_ports(plan) && plan->policy->network.publication_count > 0;
	return guest_plan_finish(plan, &(struct step){ STEP_PRIVATE, "/tmp", "tmp-engine" }, err);
}

const struct tier_operations GVISOR_TIER = {
	.plan_begin = begin,
	.fit_limits = fit_limits,
	.prepare = prepare,
	.plan_base = guest_plan_base,
	.plan_shares = add_shares,
	.plan_finish = finish,
	.start = guest_start,
	.close = guest_close,
};
