/* Has src/workspace survey the shared folders, and turns the covers that it chooses into guards. */
#include "base/fd.h"
#include "base/units.h"
#include "plan/parts.h"
#include "workspace/answers.h"
#include "workspace/covers.h"
#include "workspace/history.h"
#include "workspace/rules.h"

#define ROOTS_MAX (POLICY_GRANTS_MAX + 2)
#define OWN_SECRETS_NAMED_MAX 20
#define TRACKED_HIDES_CHECKED 16

struct roots {
	struct strings paths;
	uint32_t flags[ROOTS_MAX];
};

/* A grant of a tool's own folder, such as ~/.cargo, is full of other people's projects. */
static bool is_shallow(struct plan *plan, const char *path, bool is_project)
{
	static const char *const TEMP_FOLDERS[] = { "/tmp", "/var/tmp", "/dev/shm", NULL };
	const char *in_home = path_below(path, plan->host.real_home) ?: "";
	return plan_too_broad(plan, path) || listed(TEMP_FOLDERS, path) ||
	       (!is_project && (in_home[0] == '.' || after_prefix(in_home, "go/pkg")) &&
		!gitrepo_has(&plan->pool, path, ".git"));
}

/* No folder is surveyed twice: a root that holds a project's leaves that to it. */
static void add_root(struct plan *plan, struct survey *survey, struct roots *roots,
		     const char *path, bool is_project)
{
	for (size_t i = 0; i < roots->paths.count; i++)
		if (same(path, roots->paths.items[i]) ||
		    (path_within(path, roots->paths.items[i]) && !(roots->flags[i] & ROOT_SHALLOW)))
			return;
	if (roots->paths.count == ROOTS_MAX || path_holder(path, &survey->skipped))
		return;
	roots->flags[roots->paths.count] = (is_project ? ROOT_PROJECT : 0) |
					   (is_shallow(plan, path, is_project) ? ROOT_SHALLOW : 0);
	strings_add(&plan->pool, &roots->paths, path);
}

static void choose_roots(struct plan *plan, struct survey *survey, struct roots *roots)
{
	for (size_t i = 0; i < plan->guarded.guard_count; i++)
		if (plan->guarded.guards[i].kind == STEP_DENY)
			strings_add(&plan->pool, &survey->skipped, plan->guarded.guards[i].path);
	if (plan->workspace)
		add_root(plan, survey, roots, plan->draft->repo.top ?: plan->workspace, true);
	if (plan->draft->project)
		add_root(plan, survey, roots, plan->draft->project, true);
	if (plan->draft->repo.top)
		add_root(plan, survey, roots, plan->draft->repo.common_dir, true);
	for (size_t i = 0; i < plan->layout.count; i++)
		if (step_is_writable_share(&plan->layout.steps[i]) && plan->layout.steps[i].is_dir)
			add_root(plan, survey, roots, plan->layout.steps[i].source, false);
	for (size_t i = 0; i < roots->paths.count; i++)
		strings_add(&plan->pool, &survey->skipped, roots->paths.items[i]);
	if (plan->workspace && roots->paths.count > 0 && (roots->flags[0] & ROOT_SHALLOW))
		plan_notice(
			plan,
			"%s is too broad to be one project: only the secrets and settings at its top are guarded, and hutch undo can't take this run back",
			roots->paths.items[0]);
}

/* Checkpoints hold secrets, wherever they lie. */
static void hide_other_stores(struct plan *plan, struct survey *survey)
{
	const struct strings places = workspace_places(&plan->pool, plan->host.state_folder);
	for (size_t i = 1; i < places.count; i++) {
		struct stat st;
		if (!plan_is_shared(plan, places.items[i]) ||
		    !resolve_finds(&plan->pool, places.items[i], &st))
			continue;
		plan_add_guard(plan, (struct guard){ STEP_DENY, places.items[i],
						     FROM("hutch's own state") });
		strings_add(&plan->pool, &survey->skipped, places.items[i]);
	}
}

static int open_survey(struct plan *plan, struct workspace *workspace, const struct roots *roots,
		       struct error *err)
{
	struct survey *survey = &workspace->survey;
	const char *state_folder;
	int status = plan_find_store(&plan->pool, plan, &state_folder, err)
			     ?: workspace_open_store(workspace, state_folder, roots->paths.items[0],
						     plan->draft->survey, err);
	if (status < 0 && plan->draft->survey)
		return status;
	hide_other_stores(plan, survey);

	/* The watcher would run the helper during the run. */
	if (plan_find_helper(&plan->pool, &plan->writable, HISTORY_PROGRAM, &workspace->helper,
			     err) < 0 ||
	    path_holder(workspace->helper, &plan->writable))
		workspace->helper = NULL;
	workspace->home = plan->host.real_home;
	workspace->personal = plan->draft->personal_git;
	workspace->absent = plan->draft->absent;
	survey->workspace = plan->workspace;
	survey->keeps = plan->draft->survey && plan->writable.count > plan->layered.count;
	if (survey_load(survey, err) < 0 ||
	    survey_set_roots(survey, &roots->paths, roots->flags, err) < 0)
		return err->code;
	if (!plan->draft->survey)
		return workspace_look(workspace, err);
	if (plan->layered.count == 0 && policy_tier(plan->policy)->has_namespaces)
		answers_put_placeholders(&survey->store);
	return workspace_checkpoint(workspace, OTHERS_JUDGE, err);
}

static bool is_host_run(const struct workspace *workspace, const char *path)
{
	const struct manifest *manifest = &workspace->survey.manifest;
	const struct folder *folder = manifest_folder(manifest, path);
	if (!folder)
		return manifest_entry(manifest, path).flags & ENTRY_HOST_RUN;
	return (folder_has(folder, ENTRY_IN_GIT) && same(path_name(path), "hooks")) ||
	       rules_host_run(folder->parent ? folder->below : path_name(path), false).traits ||
	       path_holder(path, &manifest->named);
}

static void list_grants(const struct plan *plan, struct workspace *workspace)
{
	for (const struct step *step = plan->layout.steps;
	     step < plan->layout.steps + plan->layout.count; step++) {
		if (!step_is_writable_share(step) || step->is_layered)
			continue;
		run_add(&workspace->run, RUN_WRITABLE, step->source);
		if (step->requested && !same(step->source, plan->workspace ?: "") &&
		    is_host_run(workspace, step->source))
			run_add(&workspace->run, RUN_GRANTED, step->source);
	}
}

/* A --read grant has effect at its own path only, and the folder may show at another too. */
static bool is_only_read(const struct plan *plan, const struct step *grant)
{
	for (const struct step *step = plan->layout.steps;
	     step < plan->layout.steps + plan->layout.count; step++)
		if (step_is_writable_share(step) && !same(step->path, step->source) &&
		    path_within(grant->source, step->source))
			return false;
	return grant->kind == STEP_SHARE && grant->requested && !grant->writable &&
	       same(grant->path, grant->source);
}

static void list_guards(const struct plan *plan, struct run *run, size_t first)
{
	if (!policy_tier(plan->policy)->has_namespaces)
		return;
	for (const struct guard *guard = plan->guarded.guards + first;
	     guard < plan->guarded.guards + plan->guarded.guard_count; guard++) {
		bool is_carried =
			guard->kind == STEP_REDIRECT && guard->origin.kind != ORIGIN_ANSWERS;
		if (guard->kind != STEP_PIN && run_holder(run, RUN_WRITABLE, guard->path))
			run_add(run, is_carried ? RUN_COPIED : RUN_GUARDED, guard->path);
	}
	for (size_t i = 0; first == 0 && i < plan->layout.count; i++)
		if (plan->layout.steps[i].requested && is_only_read(plan, &plan->layout.steps[i]) &&
		    run_holder(run, RUN_WRITABLE, plan->layout.steps[i].source))
			run_add(run, RUN_GUARDED, plan->layout.steps[i].source);
}

static bool is_granted_by_name(const struct plan *plan, const char *path)
{
	for (size_t i = 0; i < plan->layout.count; i++)
		if (plan->layout.steps[i].requested && same(plan->layout.steps[i].path, path))
			return true;
	return false;
}

static void warn_of_tracked_hides(struct plan *plan, struct covers *covers)
{
	const struct folder *top = plan->draft->repo.top
					   ? manifest_folder(&covers->workspace->survey.manifest,
							     plan->draft->repo.top)
					   : NULL;
	if (!top || path_holder(plan->draft->repo.common_dir, &plan->draft->hidden))
		return;
	for (size_t i = 0; i < min_u64(plan->draft->hidden.count, TRACKED_HIDES_CHECKED); i++)
		if (path_within(plan->draft->hidden.items[i], top->path) &&
		    tracked_find(&covers->tracked, top, plan->draft->hidden.items[i], NULL) !=
			    UNTRACKED)
			plan_notice(
				plan,
				"%s is hidden, but git tracks it, so the command can read it from "
				"the history. To prevent that too: --hide %s",
				plan->draft->hidden.items[i], plan->draft->repo.common_dir);
}

static void note_own_secrets(struct plan *plan, const struct manifest *manifest)
{
	FOR_EACH_FOLDER (folder, manifest)
		FOR_EACH_FILE (file, folder)
			if ((file->entry.flags & (ENTRY_SECRET | ENTRY_OWN)) ==
				    (ENTRY_SECRET | ENTRY_OWN) &&
			    plan->notices.count < OWN_SECRETS_NAMED_MAX)
				plan_notice(
					plan,
					"%s is not hidden, since a command seems to have written it. If it is yours, touch it",
					folder_path(folder, file->name).text);
}

static void add_covers(struct plan *plan, struct workspace *workspace)
{
	bool has_mounts = policy_tier(plan->policy)->has_namespaces;
	struct covers covers = { &plan->pool, workspace, has_mounts, !has_mounts };
	covers_find(&covers);
	for (const struct cover *cover = covers.items; cover < covers.items + covers.count;
	     cover++) {
		if (path_holder(cover->path, &plan->draft->hidden))
			continue;
		if (cover->notice && !is_granted_by_name(plan, cover->path))
			plan_notice(plan, "%s", cover->notice);
		struct guard guard = { cover->kind, cover->path, cover->origin, cover->text };
		if (cover->kind != STEP_REDIRECT)
			plan_add_guard(plan, guard);
		else if (!is_granted_by_name(plan, cover->path))
			plan_add_guard(plan, guarded_add_private_copy(&plan->pool, &plan->guarded,
								      &plan->layout, guard));
		else
			plan_add_guard(plan,
				       (struct guard){ STEP_DENY, cover->path, cover->origin });
	}
	warn_of_tracked_hides(plan, &covers);
	if (!plan->draft->survey)
		note_own_secrets(plan, &workspace->survey.manifest);
	tracked_free(&covers.tracked);
}

static int break_links(struct plan *plan, struct workspace *workspace, struct error *err)
{
	struct strings stuck = { 0 };
	size_t guard_count = plan->guarded.guard_count, count = 0;
	bool has_copied = links_break(workspace, &plan->pool, &stuck, &count) > 0;
	for (size_t i = 0; i < stuck.count; i++)
		plan_add_guard(plan,
			       (struct guard){ STEP_PROTECT, stuck.items[i], COVER_LINK_ORIGIN });
	if (stuck.count > 0)
		list_guards(plan, &workspace->run, guard_count);
	if (count > 0)
		plan_notice(
			plan,
			"%zu hard %s out of the workspace, and %s now, so that no write reaches the files outside",
			count, count == 1 ? "link led" : "links led",
			count == 1 ? "is a copy" : "are copies");
	return has_copied ? workspace_checkpoint(workspace, OTHERS_JUDGE, err) : 0;
}

int plan_survey(struct plan *plan, bool is_busy, struct error *err)
{
	AUTO_WORKSPACE struct workspace trial = WORKSPACE_CLOSED;
	struct workspace *workspace = plan->draft->survey ?: &trial;
	struct roots roots = { 0 };
	choose_roots(plan, &workspace->survey, &roots);
	if (pool_check(&plan->pool, err) < 0 || roots.paths.count == 0)
		return pool_check(&plan->pool, err);
	if (open_survey(plan, workspace, &roots, err) < 0)
		return err->code;

	plan->guarded.named = (struct strings){ 0 };
	for (size_t i = 0; i < workspace->survey.manifest.named.count; i++)
		strings_add(&plan->pool, &plan->guarded.named,
			    pool_string(&plan->pool, workspace->survey.manifest.named.items[i]));
	list_grants(plan, workspace);
	if (!is_busy)
		add_covers(plan, workspace);
	plan_guard_repositories(plan, workspace);
	list_guards(plan, &workspace->run, 0);
	if (workspace->survey.left_out_bytes > 0)
		plan_notice(
			plan,
			"for want of room, hutch undo can't put back files of %s or more, even git's",
			units_format(UNIT_BYTES, workspace->survey.left_out_bytes).text);
	return plan->draft->survey && !is_busy ? break_links(plan, workspace, err) : 0;
}
