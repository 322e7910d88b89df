/* Before each command: brings the sandbox's guards up to date with the host's folders. */
#include <unistd.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/helper.h"
#include "base/path.h"
#include "confine/caller.h"
#include "lasting/keeper.h"

#define CHANGES_NAMED_MAX 10

static void rewrite(const struct supervisor *supervisor, const char *path)
{
	const char *text = plan_step_at(&supervisor->plan, path)->text ?: "";
	AUTO_CLOSE int folder_fd = open_exact(supervisor->handles[READY_STAGE], PLAN_GUIDE_SOURCE,
					      O_PATH),
		       fd = open_regular(folder_fd, path_name(path), O_WRONLY | O_TRUNC);
	write_all(fd, text, strlen(text));
}

void wake_rewrite_guides(const struct supervisor *supervisor)
{
	rewrite(supervisor, PLAN_GUIDE_FOLDER "/README");
	for (size_t i = 0; i < supervisor->plan.tree_count; i++)
		if (supervisor->plan.trees[i].ignore_path)
			rewrite(supervisor, supervisor->plan.trees[i].ignore_path);
}

struct writing {
	const struct supervisor *supervisor;
	const struct step *file;
};

static int write_copy(const void *argument, struct error *err)
{
	const struct writing *writing = argument;
	const struct step *file = writing->file;
	int status =
		caller_imitate(writing->supervisor->handles, &writing->supervisor->plan.identity);
	if (status == 0) {
		mkdir(PLAN_GIT_COPIES, 0755);
		unlink(file->path);
	}
	AUTO_CLOSE int fd = status ?: create_exact(AT_FDCWD, file->path, O_WRONLY | O_EXCL, 0644);
	status = fd < 0 ? fd : write_all(fd, file->text, strlen(file->text));
	return status < 0 ? fail(err, status, "write %s in the sandbox", file->path) : 0;
}

/* A mount follows its folder, so the command would work in the old one under the new one's name. */
static int check_shares(const struct keeper *keeper, struct error *err)
{
	const struct layout *mounts = &keeper->supervisor.plan.mounts;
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

int wake(struct keeper *keeper, struct result *result, struct error *err)
{
	struct supervisor *supervisor = &keeper->supervisor;
	struct plan *plan = &supervisor->plan;
	size_t count = plan->layout.count;
	plan->notices = (struct strings){ 0 };

	/* While another command runs, we can't tell its files from the user's. */
	int status = check_shares(keeper, err)
			     ?: plan_cover_newcomers(
					plan, execs_are_running(keeper) ? NULL : &keeper->own,
					keeper_is_quiet(keeper), err);
	for (size_t i = count; i < plan->layout.count; i++)
		if (plan->layout.steps[i].kind == STEP_FILE)
			status = status
					 ?: helper_run(write_copy,
						       &(struct writing){ supervisor,
									  &plan->layout.steps[i] },
						       err);
	if (plan->layout.count > count)
		wake_rewrite_guides(supervisor);
	for (size_t i = 0; i < plan->notices.count; i++)
		result_note(result, "%s", plan->notices.items[i]);
	return supervisor_wake(supervisor, count, err) ?: status;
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
