/* Before each command: brings the sandbox's guards up to date with the host's folders. */
#include <unistd.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/helper.h"
#include "base/path.h"
#include "confine/caller.h"
#include "lasting/keeper.h"

#define CHANGES_NAMED_MAX 10

struct writing {
	const struct supervisor *supervisor;
	const struct strings *files;
};

/* Through the stage, since the guide's folder is read-only in the view. The other is the sandbox's
 * to change. */
static int write_from_inside(const void *argument, struct error *err)
{
	const struct writing *writing = argument;
	const int *handles = writing->supervisor->handles;
	if (caller_imitate(handles, &writing->supervisor->plan.identity) < 0)
		return fail(err, -EPERM, "enter the sandbox");
	for (size_t i = 0; i + 1 < writing->files->count; i += 2) {
		const char *path = writing->files->items[i], *text = writing->files->items[i + 1];
		const char *folder = path_within(path, PLAN_GUIDE_FOLDER) ? PLAN_GUIDE_SOURCE
									  : &PLAN_GIT_COPIES[1];
		mkdirat(handles[READY_STAGE], folder, 0755);
		AUTO_CLOSE int folder_fd =
			open_exact(handles[READY_STAGE], folder, O_PATH | O_DIRECTORY);
		unlinkat(folder_fd, path_name(path), 0);
		AUTO_CLOSE int fd = folder_fd < 0 ? folder_fd
						  : create_exact(folder_fd, path_name(path),
								 O_WRONLY | O_EXCL, 0644);
		int status = fd < 0 ? fd : write_all(fd, text, strlen(text));
		if (status < 0)
			return fail(err, status, "write %s in the sandbox", path);
	}
	return 0;
}

static int write_files(const struct supervisor *supervisor, const struct strings *files,
		       struct error *err)
{
	return files->count > 0
		       ? helper_run(write_from_inside, &(struct writing){ supervisor, files }, err)
		       : 0;
}

void wake_rewrite_guide(const struct supervisor *supervisor)
{
	AUTO_TEXT struct text guide = { 0 };
	plan_write_guide(&supervisor->plan, &guide);
	const char *file[] = { (PLAN_GUIDE_FOLDER "/README"), text_string(&guide) };
	write_files(supervisor, &(struct strings){ file, COUNT_OF(file) }, &(struct error){ 0 });
}

/* A mount follows its folder, so the command would work in the old one under the new one's name. */
static int check_shares(const struct keeper *keeper, struct error *err)
{
	const struct layout *mounts = &keeper->supervisor.plan.late.mounts;
	for (const struct step *step = mounts->steps; step < mounts->steps + mounts->count;
	     step++) {
		struct stat st;
		if (step_is_writable_share(step) && step->is_dir &&
		    (stat_exact(AT_FDCWD, step->source, &st) < 0 || st.st_dev != step->dev ||
		     st.st_ino != step->ino))
			return refuse(
				err,
				"%s has been moved or replaced since '%s' started. Stop it, and start it again",
				step->source, keeper->layer->name);
	}
	return 0;
}

/* A copy of git config that can't be written only keeps git from working, and the command may be
 * what frees the space. */
static int renew_covers(struct supervisor *supervisor, struct survey *survey, struct result *result,
			struct error *err)
{
	struct plan *plan = &supervisor->plan;
	struct watch *watch = &supervisor->watch;
	bool lifts = plan_must_lift(plan, survey);
	size_t count = lifts ? 0 : plan->layout.count;
	if (lifts && watch_lift(watch, err) < 0) {
		pool_free(&survey->now.pool);
		return err->code;
	}
	plan_adopt(plan, survey);
	struct error why;
	if (write_files(supervisor, &survey->files, &why) < 0)
		result_note(result, "%s", why.text);
	int status = plan->layout.count > count ? watch_extend(watch, count, err)
						: watch_check(watch, err);
	if (survey->was_empty)
		watch_forget(watch, 0);
	return status ?: pool_check(&plan->pool, err);
}

int wake(struct keeper *keeper, struct result *result, struct error *err)
{
	struct supervisor *supervisor = &keeper->supervisor;
	struct plan *plan = &supervisor->plan;
	struct survey survey;
	plan->notices = (struct strings){ 0 };
	supervisor->wait_ms = (int)min_u64((uint64_t)supervisor->wait_ms, MONITOR_SAMPLE_MS);
	if (check_shares(keeper, err) < 0)
		return err->code;
	cow_before_command(&supervisor->cow, plan, supervisor_is_idle(supervisor), result);
	if (plan_survey(plan, execs_are_running(keeper) ? NULL : &keeper->own,
			keeper_is_quiet(keeper), &survey, err) < 0)
		return err->code;
	if (renew_covers(supervisor, &survey, result, err) < 0) {
		supervisor_abort(supervisor, err);
		return err->code;
	}
	for (size_t i = 0; i < plan->notices.count; i++)
		result_note(result, "%s", plan->notices.items[i]);
	return 0;
}

static bool has_changed(const char *path, int64_t since_ns)
{
	struct stat st;
	bool is_changed = stat_exact(AT_FDCWD, path, &st) == 0 && clock_ns(st.st_ctim) >= since_ns;
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, path);
	for (const char *name; !is_changed && (name = dir_next(&dir));)
		is_changed = stat_exact(dir.fd, name, &st) == 0 && clock_ns(st.st_ctim) >= since_ns;
	return is_changed;
}

void wake_after_kill(const struct keeper *keeper, int64_t since_ns,
		     void (*notice)(const char *text))
{
	const struct plan *plan = &keeper->supervisor.plan;
	AUTO_TEXT struct text text = { 0 };
	size_t count = 0;
	text_printf(
		&text,
		"'%s' was killed, or the machine went down, so what it did last was not inspected",
		keeper->layer->name);
	for (const struct guard *guard = plan->guards; guard < plan->guards + plan->guard_count;
	     guard++)
		if ((guard->kind == STEP_PROTECT || guard->kind == STEP_REDIRECT) &&
		    path_holder(guard->path, &plan->writable) &&
		    !path_holder(guard->path, &plan->layered) &&
		    has_changed(guard->path, since_ns) && count++ < CHANGES_NAMED_MAX)
			text_printf(
				&text, "%s %s",
				count > 1
					? ","
					: ". Programs outside may run what these say, and they have changed since it started:",
				guard->path);
	text_put(&text, count > CHANGES_NAMED_MAX ? ", and more" : "");
	findings_log_line(keeper, "notice", "%s", text_string(&text));
	if (count > 0)
		notice(text_string(&text));
}
