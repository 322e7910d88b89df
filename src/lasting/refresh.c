/* Before each command: brings the sandbox's guards up to date with the host's folders. */
#include <unistd.h>

#include "base/fd.h"
#include "changes/mount/cow.h"
#include "lasting/server.h"

/* A mount follows its folder, so the command would work in the old one under the new one's name. */
static int check_shares(const struct server *server, struct error *err)
{
	const struct layout *mounts = &server->supervisor.plan->lasting.mounts;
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
static int renew_covers(struct server *server, struct renewal *renewal, struct result *result,
			struct error *err)
{
	struct live_guards *live = &server->supervisor.guards;
	struct cover_watch *watch = &server->supervisor.cover_watch;
	bool lifts = renewal_must_lift(live, renewal);
	size_t count = lifts ? 0 : live->layout.count;
	if (lifts && cover_watch_lift(watch, err) < 0) {
		plan_free(&renewal->now);
		return err->code;
	}
	renewal_adopt(live, renewal, &server->renewals);

	struct error why;
	if (supervisor_write_files(&server->supervisor, &renewal->files, &why) < 0)
		result_note(result, "%s", why.text);
	int status = live->layout.count > count ? cover_watch_extend(watch, count, err)
						: cover_watch_check(watch, err);
	if (renewal->was_empty)
		cover_watch_forget(watch, 0);
	return status ?: pool_check(&live->pool, err);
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
	struct renewal renewal;
	supervisor->schedule.wait_ms =
		(int)min_u64((uint64_t)supervisor->schedule.wait_ms, MONITOR_SAMPLE_MS);
	if (check_shares(server, err) < 0)
		return err->code;
	if (supervisor->parts.cow)
		cow_before_command(supervisor->parts.cow, &supervisor->guards,
				   supervisor_is_idle(supervisor), result);

	enum activity activity = activity_of(server);
	if (activity != ACTIVITY_NONE)
		findings_collect(server, false,
				 activity == ACTIVITY_COMMANDS ? WATCHER_LOOK : WATCHER_RECORD,
				 NULL);
	if (renewal_make(&supervisor->guards, watcher_client_open(&supervisor->watcher), activity,
			 &renewal, err) < 0)
		return err->code;
	if (renew_covers(server, &renewal, result, err) < 0) {
		supervisor_abort(supervisor, err);
		return err->code;
	}
	for (size_t i = 0; i < renewal.notices.count; i++)
		result_note(result, "%s", renewal.notices.items[i]);
	watcher_client_take_findings(&supervisor->watcher, &result->pool, &result->notes);
	return 0;
}
