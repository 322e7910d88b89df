/* `hutch undo` and `redo`. An undo saves a record of its own before it acts, and a redo reverts
 * that. */
#include <unistd.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/path.h"
#include "changes/revert.h"
#include "changes/runs.h"

#include "workspace/git_files.h"

static bool is_file_in_tree(const struct revert_step *step)
{
	return !step->source->git_dir && !path_change_is_folder(step->source);
}

/* Git rewrites its other files at every turn, and has no need of the old ones. */
static bool matters(const struct revert_step *step)
{
	const struct path_change *change = step->source;
	const char *inner = change->git_dir ? path_below(change->path, change->git_dir) : "";
	enum git_file role = git_file_role(inner, false);
	return !inner[0] || (role != GIT_FILE_OTHER && role != GIT_FILE_LOG) ||
	       same(inner, "logs/refs/stash");
}

static const char *verb_of(const struct revert_step *step)
{
	if (step->action == REVERT_MERGE)
		return "merge";
	return step->target.mode ? "restore" : "remove";
}

static void list_steps(const struct revert *revert)
{
	AUTO_POOL struct pool pool = { 0 };
	size_t others = 0;
	for (size_t i = 0; i < revert->count; i++) {
		const struct revert_step *step = &revert->steps[i];
		const struct path_change *change = step->source;
		bool is_folder = path_change_is_folder(change);
		if (!revert_step_acts(step))
			continue;
		if (change->git_dir &&
		    (is_folder || !matters(step) || strstr(change->path, "/objects/")))
			others += !is_folder;
		else if (!is_folder || i + 1 == revert->count ||
			 !path_within(step[1].source->path, change->path))
			console_print("would %-7s %s%s", verb_of(step),
				      runs_name(&pool, change->path), is_folder ? "/" : "");
	}
	if (others > 0)
		console_print("would restore or remove %zu of git's objects, logs and the like",
			      others);
}

static const char *format_conflict(struct pool *pool, const struct revert_step *step)
{
	const char *name = runs_name(pool, step->source->path);
	if (!step->kept_at)
		return pool_printf(pool, "you have changed %s since, so it stays as it is", name);
	return pool_printf(
		pool,
		"you have changed %s since, so yours stays. The other side is set aside as %s. To take it: hutch accept %s",
		name, step->kept_at, name);
}

/* Returns the number of conflicts. */
static size_t report_exceptions(const struct revert *revert)
{
	AUTO_POOL struct pool pool = { 0 };
	size_t conflicts = 0, reported = 0;
	for (const struct revert_step *step = revert->steps; step < revert->steps + revert->count;
	     step++) {
		bool is_conflict = step->action == REVERT_CONFLICT;
		if (!matters(step) || !(is_conflict || step->action == REVERT_NOT_KEPT ||
					step->action == REVERT_MOVED || step->kept_at))
			continue;
		const char *name = runs_name(&pool, step->source->path);
		conflicts += is_conflict;
		if (reported++ >= NAMED_MAX)
			continue;
		if (is_conflict)
			console_say(format_conflict(&pool, step));
		else if (step->action == REVERT_MOVED)
			console_say(pool_printf(
				&pool,
				"%s stays: the run moved it from %s, which no checkpoint has", name,
				runs_name(&pool, step->kept_at)));
		else if (step->kept_at)
			console_say(pool_printf(
				&pool, "no checkpoint has what %s held, so that is kept as %s",
				name, step->kept_at));
		else
			console_say(pool_printf(
				&pool,
				"left out: %s was too large for a checkpoint, or unreadable, so it %s",
				name,
				step->source->old.mode
					? "can't be put back. If the run turned it into another file, hutch redo has that"
					: "stays"));
	}
	if (reported > NAMED_MAX)
		console_say(pool_printf(&pool, "and %zu more like those", reported - NAMED_MAX));
	const struct strings left_out = runs_format_left_out(&pool, revert->source);
	for (size_t i = 0; revert->paths.count == 0 && i < left_out.count; i++)
		console_say(left_out.items[i]);
	return conflicts;
}

static int report_outcome(const struct revert *revert, const char *done, const char *reverse,
			  struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	size_t files = 0, of_git = 0;
	for (const struct revert_step *step = revert->steps; step < revert->steps + revert->count;
	     step++) {
		files += revert_step_acts(step) && is_file_in_tree(step);
		of_git += revert_step_acts(step) && step->source->git_dir;
	}
	console_print("%s %s: %zu %s%s. To reverse that: hutch %s", done,
		      runs_describe(&pool, revert->source), files, files == 1 ? "file" : "files",
		      of_git > 0 ? ", and git's own" : "", reverse);
	size_t conflicts = report_exceptions(revert);
	if (conflicts == 0)
		return 0;
	return refuse_as(err, ERROR_CONFLICT, "%zu %s. All else is done", conflicts,
			 conflicts == 1 ? "conflict" : "conflicts");
}

static int show_plan(const struct revert *revert, const char *verb)
{
	AUTO_POOL struct pool pool = { 0 };
	store_unlock(&revert->workspace->survey.store);
	console_print("would %s %s", verb, runs_describe(&pool, revert->source));
	list_steps(revert);
	report_exceptions(revert);
	return 0;
}

/* What a run that is still in progress has changed so far becomes a record, and a survey is made.
 */
static int prepare(struct workspace *workspace, bool is_dry, struct error *err)
{
	if (runs_are_in_progress(&workspace->survey.store))
		return is_dry ? 0 : workspace_checkpoint(workspace, OTHERS_RECORD, err);
	workspace->survey.keeps = false;
	return workspace_look(workspace, err);
}

/* Such a run must not take our changes for its own. */
static int act(struct revert *revert, struct error *err)
{
	if (revert_apply(revert, err) < 0)
		return error_advise(err, "Run the same command again to go on");
	return runs_are_in_progress(&revert->workspace->survey.store)
		       ? workspace_checkpoint(revert->workspace, OTHERS_ADOPT, err)
		       : 0;
}

/* A record with no changes stands for an apply. */
static bool can_be_undone(const struct record *record)
{
	for (size_t i = 0; i < record->count; i++)
		if (!(record->changes[i].flags & CHANGE_LEFT_OUT) ||
		    record->changes[i].new.size < record->changes[i].old.size)
			return true;
	return record->count == 0;
}

static int stop_at_apply(struct invocation *call, struct store *store, const struct record *apply,
			 uint64_t id, struct error *err)
{
	if (!invocation_has(call, "--dry-run"))
		unlinkat(store->fd, store_name(STORE_RUNS, id).text, 0);
	return refuse(
		err,
		"the last change here was %s, which undo can't take back. To undo the run before that, run hutch undo again",
		runs_describe(&call->pool, apply));
}

static int undo(struct invocation *call, struct revert *revert, uint64_t id, struct error *err)
{
	struct store *store = &revert->workspace->survey.store;
	if (revert_plan(revert, err) < 0)
		return err->code;
	if (invocation_has(call, "--dry-run"))
		return show_plan(revert, "undo");

	AUTO_RECORD struct record undone = { .label = revert->source->label,
					     .time_ns = clock_real_ns() };
	revert_describe(revert, &undone);
	if (record_save(&undone, store, STORE_UNDONE, id, err) < 0 || act(revert, err) < 0)
		return err->code;
	undone.is_whole = revert->paths.count == 0;
	undone.time_ns = clock_real_ns();
	return record_save(&undone, store, STORE_UNDONE, id, err)
		       ?: report_outcome(revert, "undid", "redo", err);
}

int command_undo(struct invocation *call, struct error *err)
{
	AUTO_WORKSPACE struct workspace workspace = WORKSPACE_CLOSED;
	AUTO_RECORD struct record run = { 0 }, earlier = { 0 };
	struct store *store = &workspace.survey.store;
	raise_file_access();
	uint64_t id = 0;
	struct strings paths = { 0 };
	bool is_dry = invocation_has(call, "--dry-run");
	int status = runs_open(call, &workspace, err)
			     ?: runs_find_last(&workspace, can_be_undone, &run, &id, err);
	if (status != 0)
		return status < 0 ? status
				  : refuse_as(err, ERROR_NOT_FOUND, "there is no run to undo in %s",
					      store->top);
	if (run.count == 0)
		return stop_at_apply(call, store, &run, id, err);
	if (runs_choose(call, &run, &paths, err) < 0 || prepare(&workspace, is_dry, err) < 0)
		return err->code;
	if (id == 0 && !is_dry) {
		record_free(&run);
		status = runs_find_last(&workspace, can_be_undone, &run, &id, err);
		if (status != 0 || id == 0)
			return status < 0
				       ? status
				       : refuse(err,
						"a run in progress has changed that again. Try once more");
	}
	status = record_load(&earlier, store, STORE_UNDONE, id, err);
	if (status < 0 && status != -ENOENT)
		return status;

	struct revert revert = { .workspace = &workspace,
				 .source = &run,
				 .paths = paths,
				 .earlier = status == 0 ? &earlier : NULL };
	status = undo(call, &revert, id, err);
	pool_free(&revert.pool);
	return status;
}

static int find_last_undo(struct store *store, struct record *last, uint64_t *last_id,
			  struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const uint64_t *ids = store_list(store, &pool, STORE_UNDONE, err);
	if (!ids)
		return err->code;
	for (; *ids; ids++) {
		AUTO_RECORD struct record undone = { 0 };
		if (record_load(&undone, store, STORE_UNDONE, *ids, err) < 0)
			return err->code;
		if (undone.time_ns < last->time_ns)
			continue;
		record_free(last);
		*last = undone;
		*last_id = *ids;
		undone = (struct record){ 0 };
	}
	return *last_id > 0 ? 0
			    : refuse_as(err, ERROR_NOT_FOUND, "there is no undo to reverse in %s",
					store->top);
}

static int redo(struct invocation *call, struct revert *revert, struct record *undone, uint64_t id,
		struct error *err)
{
	struct store *store = &revert->workspace->survey.store;
	if (revert_plan(revert, err) < 0)
		return err->code;
	if (invocation_has(call, "--dry-run"))
		return show_plan(revert, "redo");

	/* If we are killed, either command can finish the job. */
	undone->is_whole = false;
	if (record_save(undone, store, STORE_UNDONE, id, err) < 0 || act(revert, err) < 0)
		return err->code;
	if (unlinkat(store->fd, store_name(STORE_UNDONE, id).text, 0) < 0)
		return fail(err, -errno, "write in %s", store->path);
	return report_outcome(revert, "redid", "undo", err);
}

int command_redo(struct invocation *call, struct error *err)
{
	AUTO_WORKSPACE struct workspace workspace = WORKSPACE_CLOSED;
	AUTO_RECORD struct record undone = { 0 };
	uint64_t id = 0;
	raise_file_access();
	if (runs_open(call, &workspace, err) < 0 ||
	    find_last_undo(&workspace.survey.store, &undone, &id, err) < 0 ||
	    prepare(&workspace, invocation_has(call, "--dry-run"), err) < 0)
		return err->code;
	struct revert revert = { .workspace = &workspace, .source = &undone };
	int status = redo(call, &revert, &undone, id, err);
	pool_free(&revert.pool);
	return status;
}
