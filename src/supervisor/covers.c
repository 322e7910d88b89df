/* The supervisor's part in guarding the workspace: covers that come late, and the inspection at the
 * end. */

#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/helper.h"
#include "base/path.h"
#include "changes/mount/cow.h"
#include "init/notify.h"
#include "supervisor/supervisor.h"
#include "supervisor/write_back.h"
#include "workspace/answers.h"

struct writing {
	const struct supervisor *supervisor;
	const struct strings *files;
};

/* Through the scratch tmpfs, since the guide's folder is read-only in the view. The other is the
 * sandbox's to change. */
static int write_from_inside(void *argument, struct error *err)
{
	const struct writing *writing = argument;
	const struct handles *handles = &writing->supervisor->handles;
	if (notify_imitate(handles, &writing->supervisor->plan->identity) < 0)
		return fail(err, -EPERM, "enter the sandbox");
	for (size_t i = 0; i + 1 < writing->files->count; i += 2) {
		const char *path = writing->files->items[i], *text = writing->files->items[i + 1];
		const char *folder = path_within(path, PLAN_GUIDE_FOLDER) ? PLAN_GUIDE_SOURCE
									  : &PLAN_GIT_COPIES[1];
		mkdirat(handles->scratch_fd, folder, 0755);
		AUTO_CLOSE int folder_fd =
			open_exact(handles->scratch_fd, folder, O_PATH | O_DIRECTORY);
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

int supervisor_write_files(const struct supervisor *supervisor, const struct strings *files,
			   struct error *err)
{
	return files->count > 0
		       ? helper_run((struct helper){ write_from_inside,
						     &(struct writing){ supervisor, files },
						     .is_vfork = true },
				    err)
		       : 0;
}

/* The command may have written more while the cover was being laid. */
static void finish_moving_answers(struct supervisor *supervisor, const char *copied)
{
	struct guarded *guarded = &supervisor->guards.guarded;
	struct private_copy *copy = &guarded->privates[guarded->private_count - 1];
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text last = { 0 };
	if (read_exact(AT_FDCWD, copy->host_path, ANSWERS_BYTES_MAX, &last) < 0)
		return;
	const char *file[] = { path_join(&pool, "/", copy->scratch_path), text_string(&last) };
	if ((same(file[1], copied) ||
	     supervisor_write_files(supervisor, &(struct strings){ file, COUNT_OF(file) },
				    &(struct error){ 0 }) == 0) &&
	    answers_leave_placeholder(copy->host_path) == 0)
		copy->shown = "";
}

static int lay_cover(struct supervisor *supervisor, struct guard guard, struct error *err)
{
	struct live_guards *live = &supervisor->guards;
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text answers = { 0 };
	bool is_answers = guard.kind == STEP_REDIRECT && !guard.text;
	if (is_answers && read_exact(AT_FDCWD, guard.path, ANSWERS_BYTES_MAX, &answers) < 0)
		return 0;
	if (is_answers)
		guard.text = text_string(&answers);

	struct strings files = { 0 };
	size_t count = live->layout.count;
	live_guards_add(live, guard, &pool, &files);
	if (live->layout.count == count)
		return pool_check(&live->pool, err);
	if (live->layout.count > PLAN_STEPS_MAX)
		return refuse(err, "more than %d paths would be hidden or protected",
			      PLAN_STEPS_MAX);

	/* With its private space full, the sandbox only has a stale guide. */
	supervisor_write_files(supervisor, &files, err);
	if (pool_check(&live->pool, err) < 0 ||
	    cover_watch_extend(&supervisor->cover_watch, count, err) < 0)
		return err->code;
	if (is_answers)
		finish_moving_answers(supervisor, text_string(&answers));
	return 0;
}

static int on_cover(void *context, struct guard guard, struct error *err)
{
	struct supervisor *supervisor = context;
	const struct tier_abilities *tier = policy_tier(supervisor->plan->policy);
	if (supervisor->ending.has_status || !supervisor->cover_watch.guards)
		return 0;
	if (tier->has_namespaces)
		return lay_cover(supervisor, guard, err);
	if (guard.kind < STEP_BLANK || guard.origin.kind == ORIGIN_SOCKET)
		return 0;
	return refuse(err, "--isolation %s can't hide %s (%s), which was saved meanwhile",
		      tier->name, guard.path, guard.origin.label);
}

static void on_news(void *context, const char *news)
{
	supervisor_tell(context, news, false);
}

static void on_failure(void *context, const struct error *err)
{
	supervisor_abort(context, err);
}

void supervisor_start_other_watcher(struct supervisor *supervisor, struct watcher_client *watcher)
{
	const struct watched_sandbox sandbox = {
		.pidfd = spawned_last(&supervisor->init),
		.has_mounts = policy_tier(supervisor->plan->policy)->has_namespaces,
		.processes = &supervisor->monitor.processes,
		.context = supervisor,
		.tell = on_news,
		.cover = on_cover,
		.abort = on_failure,
	};
	watcher_client_start(watcher, &sandbox);
}

void supervisor_start_watcher(struct supervisor *supervisor)
{
	supervisor_start_other_watcher(supervisor, &supervisor->watcher);
	if (supervisor->request->lasting)
		workspace_close(&supervisor->watcher.workspace);
}

static void report_unprotected(const struct live_guards *live, struct result *result)
{
	for (size_t i = 0; i < live->guarded.missing.count; i++) {
		const char *path = live->guarded.missing.items[i];
		if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 &&
		    !path_holder(path, &live->plan->layered))
			result_deny(
				result, ACTION_REPORTED, path,
				"%s is new, so --protect did not cover it. Look at it before you work there",
				path);
	}
}

/* A folder that came later has a store of its own. */
static const struct watcher_client *watcher_of(const struct supervisor *supervisor,
					       const char *path)
{
	for (const struct watcher_client *late = supervisor->watcher.next; late; late = late->next)
		if (late->top && path_within(path, late->top))
			return late;
	return &supervisor->watcher;
}

/* Carries over what the command has written in its private copies. */
static void write_back(struct supervisor *supervisor, int scratch_fd, struct result *result)
{
	struct live_guards *live = &supervisor->guards;
	const struct guarded *guarded = &live->guarded;
	for (size_t i = 0; i < guarded->copy_count; i++)
		if (!path_holder(guarded->copies[i].host_path, &live->plan->layered))
			write_back_config(&guarded->copies[i], scratch_fd, result);
	if (supervisor->parts.cow)
		cow_keep_configs(supervisor->parts.cow, live, scratch_fd, result);

	for (size_t i = 0; i < guarded->private_count; i++) {
		const struct watcher_client *watcher =
			watcher_of(supervisor, guarded->privates[i].host_path);
		AUTO_STORE struct store store = STORE_CLOSED;
		if (!watcher->has_run)
			continue;
		if (guarded->privates[i].is_answers)
			store_open(&store, watcher->state_folder, watcher->top, false,
				   &(struct error){ 0 });
		write_back_private(live, &guarded->privates[i], scratch_fd, &store, result);
	}
}

void supervisor_inspect(struct supervisor *supervisor, bool saw_sudo, enum watcher_request request,
			const char *label, struct result *result)
{
	const struct handles *handles = &supervisor->handles;
	cover_watch_report(&supervisor->cover_watch, result);
	if (saw_sudo)
		write_back_owners(supervisor->plan, handles,
				  clock_ns(supervisor->schedule.started_at), result);
	report_unprotected(&supervisor->guards, result);
	if (handles->scratch_fd >= 0)
		write_back(supervisor, handles->scratch_fd, result);
	watcher_client_ask(&supervisor->watcher, request, label);
}
