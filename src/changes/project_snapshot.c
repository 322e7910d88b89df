/* The part of a snapshot that covers a live workspace: a checkpoint, which then does not expire. */
#include <unistd.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/path.h"
#include "changes/revert.h"
#include "changes/runs.h"
#include "plan/core/plan.h"
#include "plan/stages.h"
#include "store/recipe.h"

/* Sets `*folder` to NULL if there is no live one. */
static int open_project(struct invocation *call, struct layer *layer, struct workspace *workspace,
			const char **folder, struct error *err)
{
	struct recipe recipe = { 0 };
	*folder = NULL;
	if (layer->is_lasting && layer->root_count == 0 && recipe_load(layer, &recipe, err) < 0)
		return err->code;
	if (!recipe.workspace)
		return 0;
	int status = runs_checkpoint(call, workspace, *folder = recipe.workspace, err);
	const struct folder *top =
		status == 0 ? manifest_folder(&workspace->survey.manifest, *folder) : NULL;
	if (status == -ENOENT || (status == 0 && (!top || folder_has(top, ENTRY_SKIPPED) ||
						  top->root->flags != ROOT_PROJECT)))
		return refuse(
			err,
			"there is no checkpoint of %s. Start the sandbox first; and if that folder is too broad to be one project, use --cow",
			*folder);
	return status;
}

static const char *manifest_path(struct invocation *call, const struct layer *layer,
				 const char *place)
{
	return pool_printf(&call->pool, "%s/%s/" PROJECT_SNAPSHOT, layer->path, place);
}

/* The manifest lies in the snapshot. The store's link to it keeps the files that it names. */
int project_snapshot_save(struct invocation *call, struct layer *layer, const char *place,
			  int folder_fd, struct workspace *workspace, struct error *err)
{
	const char *folder;
	int status = open_project(call, layer, workspace, &folder, err);
	if (status < 0 || !folder)
		return status;

	struct store *store = &workspace->survey.store;
	const char *path = manifest_path(call, layer, place);
	const char *link = pool_printf(&call->pool, STORE_SNAPSHOTS "%s",
				       store_digest(&call->pool, path, &(struct text){ 0 }));
	AUTO_TEXT struct text text = { 0 };
	manifest_write(&workspace->survey.manifest, &text);
	mkdirat(store->fd, STORE_SNAPSHOTS, 0700);
	AUTO_CLOSE int fd =
		text.failed ? -ENOMEM
			    : create_exact(folder_fd, PROJECT_SNAPSHOT, O_WRONLY | O_EXCL, 0600);
	status = fd < 0 ? fd : write_all(fd, text.data, text.size);
	if (status == 0 && symlinkat(path, store->fd, link) < 0 && errno != EEXIST)
		status = -errno;
	call->chores.syncs = true;
	return status < 0 ? fail(err, status, "write %s", path) : 0;
}

/* An agent can ask for a restore, which must not reach what the sandbox itself can't change. */
static int exclude_guarded(struct layer *layer, struct run *run, struct error *err)
{
	struct recipe recipe;
	struct policy policy = { 0 };
	struct plan plan = { 0 };
	struct strings paths = { 0 };
	int status = recipe_load(layer, &recipe, err) ?: recipe_parse(&recipe, &policy, err);
	if (status == 0 && chdir(recipe.folder) < 0)
		status =
			fail(err, -errno, "enter %s, where the sandbox was created", recipe.folder);
	if (status == 0)
		status = plan_list_kept(&plan, &policy, &paths, err);
	for (size_t i = 0; i < paths.count; i++)
		run_add(run, RUN_GUARDED, paths.items[i]);
	plan_free(&plan);
	policy_free(&policy);
	return status;
}

/* The same goes for the secrets and settings that the user has saved since. */
static void exclude_users_files(struct record *record)
{
	size_t kept = 0;
	for (size_t i = 0; i < record->count; i++) {
		const struct path_change *change = &record->changes[i];
		uint32_t flags = change->new.flags;
		if ((flags & ENTRY_OWN) ||
		    !(flags &
		      (ENTRY_HOST_RUN | (change->git_dir ? 0 : ENTRY_SECRET | ENTRY_TOKENS))))
			record->changes[kept++] = *change;
	}
	record->count = kept;
}

/* It is a run like any other, so that `hutch undo` can take it back. */
static int revert_as_run(struct workspace *workspace, const struct record *record,
			 struct error *err)
{
	struct revert revert = { .workspace = workspace, .source = record };
	struct store *store = &workspace->survey.store;
	int status = revert_plan(&revert, err);
	if (status == 0)
		status = workspace_begin(workspace, err);
	if (status == 0)
		status = store_lock(store, err);
	if (status == 0)
		status = revert_apply(&revert, err);
	for (size_t i = 0; status == 0 && i < revert.count; i++)
		if (revert.steps[i].action == REVERT_NOT_KEPT ||
		    revert.steps[i].action == REVERT_CONFLICT)
			console_say(pool_printf(&revert.pool, "left out: %s stays as it is",
						revert.steps[i].source->path));
	pool_free(&revert.pool);
	run_keep_alive(&workspace->run);
	run_close(&workspace->run);
	return status ?: workspace_checkpoint(workspace, OTHERS_ADOPT, err);
}

/* What differs from the snapshot, as if a run that may write all of the project had done it. */
static int compare(struct invocation *call, struct layer *layer, struct workspace *workspace,
		   const char *folder, const struct manifest *snapshot, struct record *record,
		   struct error *err)
{
	struct run *run = &workspace->run;
	run_add(run, RUN_WRITABLE, folder);
	for (const struct manifest_root *root = snapshot->roots; root; root = root->next)
		if (root->flags == ROOT_PROJECT)
			run_add(run, RUN_WRITABLE,
				folder_has(root->top, ENTRY_GIT)
					? root->top->path
					: path_join(&call->pool, root->top->path, ".git"));
	run->lists[RUN_GRANTED] = run->lists[RUN_WRITABLE];
	if (exclude_guarded(layer, run, err) < 0)
		return err->code;
	record->time_ns = clock_real_ns();
	record_compare(record, &workspace->survey.store, run, snapshot,
		       &workspace->survey.manifest);
	exclude_users_files(record);
	return pool_check(&record->pool, err);
}

int project_snapshot_show(struct invocation *call, struct layer *layer, const char *place,
			  const struct patch_style *style, struct error *err)
{
	AUTO_WORKSPACE struct workspace workspace = WORKSPACE_CLOSED;
	AUTO_MANIFEST struct manifest snapshot = { 0 };
	AUTO_RECORD struct record record = { 0 };
	AUTO_CLOSE int here_fd = open_trusted(AT_FDCWD, ".", O_PATH);
	const char *folder;
	if (open_project(call, layer, &workspace, &folder, err) < 0)
		return err->code;
	if (!folder)
		return refuse_as(err, ERROR_USAGE, "the sandbox '%s' has no workspace to compare",
				 layer->name);
	int status = store_load_manifest(&workspace.survey.store, manifest_path(call, layer, place),
					 &snapshot, err);
	if (status == -ENOENT)
		return refuse(
			err,
			"an older hutch made the snapshot '%s', so it has no checkpoint of %s to compare",
			path_name(place), folder);
	if (status < 0 || compare(call, layer, &workspace, folder, &snapshot, &record, err) < 0)
		return err->code;
	if (fchdir(here_fd) < 0)
		return fail(err, -errno, "return to the current folder");
	return run_diff_show_since(call, style, &workspace.survey.store, &record, layer->name,
				   path_name(place), err);
}

int project_snapshot_restore(struct invocation *call, struct layer *layer, const char *place,
			     struct error *err)
{
	AUTO_WORKSPACE struct workspace workspace = WORKSPACE_CLOSED;
	AUTO_MANIFEST struct manifest snapshot = { 0 };
	const char *folder, *path = manifest_path(call, layer, place);

	int status = open_project(call, layer, &workspace, &folder, err);
	if (status < 0 || !folder)
		return status;
	status = store_load_manifest(&workspace.survey.store, path, &snapshot, err);
	if (status == -ENOENT)
		console_say(pool_printf(
			&call->pool,
			"this snapshot has no checkpoint of %s, so that stays as it is", folder));
	if (status < 0)
		return status == -ENOENT ? 0 : status;

	AUTO_RECORD struct record record = { 0 };
	run_add(&workspace.run, RUN_LABEL,
		pool_printf(&call->pool, "hutch restore %s %s", layer->name, path_name(place)));
	if (compare(call, layer, &workspace, folder, &snapshot, &record, err) < 0)
		return err->code;
	const struct strings left_out = runs_format_left_out(&call->pool, &record);
	for (size_t i = 0; i < left_out.count; i++)
		console_say(left_out.items[i]);
	return pool_check(&record.pool, err) ?: revert_as_run(&workspace, &record, err);
}
