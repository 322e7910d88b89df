/* The supervisor's part in --isolation landlock; see init.h. */

#include "plan/core/tier.h"
#include "base/fd.h"
#include "base/program.h"
#include "init/landlock.h"
#include "supervisor/supervisor.h"
#include "tiers/landlock/folder.h"
#include "tiers/landlock/init.h"
#include "tiers/landlock/plan.h"
#include "tiers/landlock/rules.h"

/* Once they exist, the private folders are shares like any other. */
static void share_private_folders(struct layout *layout)
{
	for (struct step *step = layout->steps; step < layout->steps + layout->count; step++) {
		if (step->kind != STEP_PRIVATE)
			continue;
		step->kind = STEP_SHARE;
		step->source = step->path;
		step->writable = true;
	}
}

/* Makes the cgroup and the private folder. */
static int create(struct supervisor *supervisor, struct plan *plan, struct error *err)
{
	const struct landlock_plan *own = plan->tier.state;
	if (limits_open(&supervisor->limits, err) < 0)
		return err->code;
	if (plan->policy->limits[LIMIT_PIDS] == LIMIT_DEFAULT &&
	    supervisor->limits.by[LIMIT_PIDS] == ENFORCED_NOT)
		plan->notices.items[own->notice_at] =
			pool_printf(&plan->pool, "%s. With no cgroup, nothing bounds its processes",
				    plan->notices.items[own->notice_at]);

	/* No copy of git config is shown, so there is nothing to carry back. */
	plan->guarded.copy_count = 0;

	int *lock_fd = supervisor->parts.tier = pool_alloc(&supervisor->pool, sizeof(*lock_fd));
	if (!lock_fd)
		return pool_check(&supervisor->pool, err);
	if ((*lock_fd = private_folder_make(own->folder, &plan->layout, &plan->identity, err)) < 0)
		return err->code;
	share_private_folders(&plan->layout);
	return 0;
}

/* What Landlock hides is no mount, so there is nothing to watch. */
static void forget_covers(struct layout *layout)
{
	size_t kept = 0;
	for (size_t i = 0; i < layout->count; i++)
		if (!step_is_cover(&layout->steps[i]))
			layout->steps[kept++] = layout->steps[i];
	layout->count = kept;
}

static int start(struct supervisor *supervisor, struct error *err)
{
	const struct landlock_plan *own = supervisor->plan->tier.state;
	struct init_config config = supervisor_init_config(supervisor);
	config.shield_init = landlock_rules_nest;
	const struct landlock_start how = { &supervisor->spec, &config, &supervisor->limits.cgroup,
					    own->folder };
	int status = landlock_spawn(&how, &supervisor->init, &supervisor->init.last_pidfd, err);
	streams_close_theirs(&supervisor->streams);
	supervisor->monitor.processes.top = supervisor->init.pid;
	forget_covers(&supervisor->guards.layout);
	return status;
}

/* Waits for the last process, and removes the private folder. */
static void clean_up(struct supervisor *supervisor)
{
	const struct landlock_plan *own = supervisor->plan->tier.state;
	int *lock_fd = supervisor->parts.tier;
	if (supervisor->init.last_pidfd >= 0)
		program_wait(&supervisor->init.last_pidfd);
	if (*lock_fd < 0)
		return;
	int status = private_folder_remove(own->folder);
	if (status < 0)
		result_note(supervisor->result, "cannot remove the private folder %s: %s",
			    own->folder, error_reason(status));
	private_folder_sweep(own->folder);
	close_fd(lock_fd);
}

static int check(struct pool *pool, const char **found, struct error *err)
{
	(void)pool;
	*found = "this kernel's Landlock is new enough";
	if (landlock_abi() < LANDLOCK_ABI_SIGNALS)
		return refuse_as(
			err, ERROR_UNSUPPORTED,
			"this kernel's Landlock is missing or too old. Use Linux 6.12 or later, with landlock in the lsm= boot parameter");
	return 0;
}

const struct tier_operations LANDLOCK_TIER = {
	.plan_begin = landlock_plan_begin,
	.plan_finish = landlock_plan_finish,
	.create = create,
	.start = start,
	.close = clean_up,
	.check = check,
};
