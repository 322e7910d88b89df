#include "tiers/landlock/launch.h"

#include "base/fd.h"
#include "base/program.h"
#include "supervisor/limits/cgroup_files.h"
#include "supervisor/supervisor.h"
#include "tiers/landlock/folder.h"
#include "tiers/landlock/init.h"
#include "tiers/landlock/rules.h"

int bare_check_limits(struct limits *limits, struct error *err)
{
	if (!limits->values[LIMIT_PIDS])
		return 0;

	/* The notify handler is one more. */
	if (limits->cgroup.held & CONTROLLER_PIDS)
		return cgroup_limit_tasks(&limits->cgroup, limits_tasks(limits) + 1, err);
	if (policy_limits(limits->policy, LIMIT_PIDS))
		return refuse(
			err,
			"--isolation landlock can't honour --pids without a cgroup. To get one: %s",
			limits_cgroup_advice());
	limits->values[LIMIT_PIDS] = 0;
	limits->by[LIMIT_PIDS] = ENFORCED_NOT;
	return 0;
}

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

int bare_prepare(struct supervisor *supervisor, const char *result_path, struct error *err)
{
	struct plan *plan = &supervisor->plan;
	struct bare *bare = &supervisor->bare;
	if (plan_base(plan, err) < 0 || plan_complete(plan, result_path, err) < 0 ||
	    limits_open(&supervisor->limits, err) < 0 || watching_begin(supervisor, err) < 0)
		return err->code;

	/* No copy of git config is shown, so there is nothing to carry back. */
	plan->copy_count = 0;
	if (plan->policy->limits[LIMIT_PIDS] == LIMIT_DEFAULT &&
	    supervisor->limits.by[LIMIT_PIDS] == ENFORCED_NOT)
		plan->notices.items[plan->bare.notice_at] =
			pool_printf(&plan->pool, "%s. With no cgroup, nothing bounds its processes",
				    plan->notices.items[plan->bare.notice_at]);

	bare->folder_fd =
		private_folder_make(plan->bare.folder, &plan->layout, &plan->identity, err);
	if (bare->folder_fd < 0)
		return err->code;
	share_private_folders(&plan->layout);
	return monitor_open(&supervisor->monitor, &supervisor->limits, &plan->layout, -1, err);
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

int bare_start(struct supervisor *supervisor, struct error *err)
{
	struct plan *plan = &supervisor->plan;
	if (signals_ask_to_end())
		return fail(err, -ECANCELED, "start the sandbox");

	struct init_config config = supervisor_init_config(supervisor);
	config.shield_init = landlock_rules_nest;
	struct bare_start start = { &supervisor->spec, &config, &supervisor->limits.cgroup,
				    plan->bare.folder };
	int status =
		bare_spawn(&start, &supervisor->init, &supervisor->bare.outer_reaper_pidfd, err);
	streams_close_theirs(&supervisor->streams);
	supervisor->monitor.processes.top = supervisor->init.pid;
	forget_covers(&plan->layout);
	cgroup_sweep(&supervisor->limits.cgroup);
	return status;
}

void bare_close(struct supervisor *supervisor)
{
	struct bare *bare = &supervisor->bare;
	const char *folder = supervisor->plan.bare.folder;
	if (bare->outer_reaper_pidfd >= 0)
		program_wait(&bare->outer_reaper_pidfd);
	if (bare->folder_fd < 0)
		return;
	int status = private_folder_remove(folder);
	if (status < 0)
		result_note(supervisor->result, "cannot remove the private folder %s: %s", folder,
			    error_reason(status));
	private_folder_sweep(folder);
	close_fd(&bare->folder_fd);
}
