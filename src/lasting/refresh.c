/* Before each command: brings the sandbox's guards up to date with the host's folders. */
#include <unistd.h>

#include "base/fd.h"
#include "lasting/server.h"
#include "supervisor/scratch.h"

void refresh_rewrite_guide(const struct supervisor *supervisor)
{
	AUTO_TEXT struct text guide = { 0 };
	plan_write_guide(&supervisor->plan, &guide);
	const char *file[] = { (PLAN_GUIDE_FOLDER "/README"), text_string(&guide) };
	scratch_write_files(supervisor, &(struct strings){ file, COUNT_OF(file) },
			    &(struct error){ 0 });
}

/* A mount follows its folder, so the command would work in the old one under the new one's name. */
static int check_shares(const struct server *server, struct error *err)
{
	const struct layout *mounts = &server->supervisor.plan.late.mounts;
	for (const struct step *step = mounts->steps; step < mounts->steps + mounts->count;
	     step++) {
		struct stat st;
		if (step_is_writable_share(step) && step->is_dir &&
		    (stat_exact(AT_FDCWD, step->source, &st) < 0 || st.st_dev != step->dev ||
		     st.st_ino != step->ino))
			return refuse(
				err,
				"%s has been moved or replaced since '%s' started. Stop it, and start it again",
				step->source, server->layer->name);
	}
	return 0;
}

/* A copy of git config that can't be written only keeps git from working, and the command may be
 * what frees the space. */
static int renew_covers(struct supervisor *supervisor, struct renewal *renewal,
			struct result *result, struct error *err)
{
	struct plan *plan = &supervisor->plan;
	struct watch *watch = &supervisor->watch;
	bool lifts = plan_must_lift(plan, renewal);
	size_t count = lifts ? 0 : plan->layout.count;
	if (lifts && watch_lift(watch, err) < 0) {
		pool_free(&renewal->now.pool);
		return err->code;
	}
	plan_adopt(plan, renewal);
	struct error why;
	if (scratch_write_files(supervisor, &renewal->files, &why) < 0)
		result_note(result, "%s", why.text);
	int status = plan->layout.count > count ? watch_extend(watch, count, err)
						: watch_check(watch, err);
	if (renewal->was_empty)
		watch_forget(watch, 0);
	return status ?: pool_check(&plan->pool, err);
}

static enum activity activity_of(const struct server *server)
{
	if (execs_are_running(server))
		return ACTIVITY_COMMANDS;
	return server_is_quiet(server) ? ACTIVITY_NONE : ACTIVITY_SERVICES;
}

int refresh(struct server *server, struct result *result, struct error *err)
{
	struct supervisor *supervisor = &server->supervisor;
	struct plan *plan = &supervisor->plan;
	struct renewal renewal;
	plan->notices = (struct strings){ 0 };
	supervisor->wait_ms = (int)min_u64((uint64_t)supervisor->wait_ms, MONITOR_SAMPLE_MS);
	if (check_shares(server, err) < 0)
		return err->code;
	cow_before_command(&supervisor->cow, plan, supervisor_is_idle(supervisor), result);

	enum activity activity = activity_of(server);
	if (activity != ACTIVITY_NONE)
		findings_collect(server, false,
				 activity == ACTIVITY_COMMANDS ? WATCHER_LOOK : WATCHER_RECORD,
				 NULL);
	plan->survey = watching_open(&supervisor->watching);
	if (plan_renew(plan, activity, &renewal, err) < 0)
		return err->code;
	if (renew_covers(supervisor, &renewal, result, err) < 0) {
		supervisor_abort(supervisor, err);
		return err->code;
	}
	for (size_t i = 0; i < plan->notices.count; i++)
		result_note(result, "%s", plan->notices.items[i]);
	watching_take_findings(&supervisor->watching, result);
	return 0;
}
