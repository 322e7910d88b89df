#include "supervisor/late_write.h"

#include "base/fd.h"
#include "base/path.h"
#include "plan/core/builder.h"
#include "plan/stages.h"
#include "workspace/git/worktrees.h"
#include "workspace/history.h"
#include "workspace/workspace.h"

static bool lies_below(const char *path, const char *folder)
{
	return path_within(path, folder) && !same(path, folder);
}

static size_t count_writes(const struct supervisor *supervisor)
{
	size_t count = 0;
	for (const struct late_write *late = supervisor->parts.writes; late; late = late->next)
		count++;
	return count;
}

static bool is_in_watched_project(const struct watcher_client *watcher, const char *folder)
{
	return (watcher->top && path_within(folder, watcher->top)) ||
	       (watcher->next && is_in_watched_project(watcher->next, folder));
}

/* The watchers that are at work can't be told of it. */
static bool names_watched_path(const struct supervisor *supervisor, const struct plan *trial)
{
	const struct strings *named = &trial->guarded.named;
	for (size_t i = 0; i < named->count; i++)
		if (path_holder(named->items[i], &supervisor->plan->writable) &&
		    !strings_have(&supervisor->guards.guarded.named, named->items[i]))
			return true;
	return false;
}

/* Processes that were forked at the start run them, and take the folder for a safe one. */
static bool holds_helpers(const struct step *share)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *path, *source = share->source;
	return plan_find_helper(&pool, &(struct strings){ &source, 1 }, HISTORY_PROGRAM, &path,
				&(struct error){ 0 }) < 0 ||
	       path_within(path, source);
}

static const char *find_obstacle(const struct supervisor *supervisor, const struct plan *trial,
				 const struct step *share)
{
	const struct policy *policy = trial->policy;
	if (!share->is_dir)
		return "it is not a folder";
	if (policy->sudo)
		return "this run has --sudo";
	if (policy_limits(policy, LIMIT_DISK))
		return "--disk counts from the start";
	if (policy->network.source_count > 0)
		return "the commands of --secret-from could come to run what it holds";
	if (holds_helpers(share))
		return "it holds hutch's own programs";
	if (is_in_watched_project(&supervisor->watcher, share->source))
		return "another part of its repository is writable already";
	if (names_watched_path(supervisor, trial))
		return "git config or a link names a program in a folder that is writable already";
	if (count_writes(supervisor) == LATE_WRITES_MAX)
		return "this run has been given too many folders";
	return NULL;
}

/* Landlock's rules can't be added to, so the folder must come to lie beneath one that has them. */
int late_write_check(struct supervisor *supervisor, const struct plan *trial,
		     const struct step *share, struct error *err)
{
	const char *obstacle = find_obstacle(supervisor, trial, share);
	if (obstacle)
		return refuse_as(err, ERROR_UNSUPPORTED,
				 "--write %s can be given only at a start: %s", share->source,
				 obstacle);
	enum step_kind outer = layout_step_at(&supervisor->guards.layout, share->path)->kind;
	if (supervisor->spec.landlock_abi > 0 && outer != STEP_PRIVATE && outer != STEP_KEPT)
		return refuse_as(
			err, ERROR_UNSUPPORTED,
			"a run can get a writable folder only in its home folder, /tmp or /var/tmp, and not at %s. To share it there: --write %s:%s/%s",
			share->path, share->source, trial->host.real_home,
			path_name(share->source));
	return 0;
}

/* A project's store has its earlier runs, and must go on being surveyed as a project's. But its
 * watcher would take what the command writes in another share for the user's. */
static const char *find_project(struct plan *plan, const char *folder,
				const struct strings *writable)
{
	const char *top = worktrees_find_top(&plan->pool, folder);
	for (size_t i = 0; top && i < writable->count; i++)
		if (path_within(writable->items[i], top))
			return NULL;
	if (top && !path_within(plan->host.real_home, top))
		return top;
	AUTO_WORKSPACE struct workspace known = WORKSPACE_CLOSED;
	if (workspace_find(&known, plan->host.state_folder, folder, &(struct error){ 0 }) < 0)
		return NULL;
	const struct manifest_root *root = known.survey.manifest.roots;
	while (root && !(same(root->top->path, folder) && root->flags == ROOT_PROJECT))
		root = root->next;
	return root && same(known.survey.store.top, folder) ? folder : NULL;
}

static struct policy policy_for_folder(const struct policy *whole, struct grant *grant)
{
	struct policy policy = { .tier = whole->tier,
				 .nested = whole->nested,
				 .no_workspace = true,
				 .grants = grant,
				 .grant_count = 1,
				 .image = whole->image,
				 .network = whole->network };
	memcpy(policy.limits, whole->limits, sizeof(policy.limits));
	policy.network.secret_count = 0;
	policy.network.login = NULL;
	return policy;
}

/* The options, and what the workspace names, call for guards that the folder alone would not. */
static void inherit_guards(struct plan *plan, const struct plan *trial, const char *folder)
{
	struct pool *pool = &plan->pool;
	for (size_t i = 0; i < trial->guarded.guard_count; i++) {
		struct guard guard = trial->guarded.guards[i];
		if (guard.kind == STEP_REDIRECT || !lies_below(guard.path, folder))
			continue;
		guard.path = pool_string(pool, guard.path);
		guard.origin.label = pool_string(pool, guard.origin.label);
		guard.text = guard.text ? pool_string(pool, guard.text) : NULL;
		plan_add_guard(plan, guard);
	}
	for (size_t i = 0; i < trial->guarded.named.count; i++)
		strings_add(pool, &plan->draft->absent,
			    pool_string(pool, trial->guarded.named.items[i]));
}

/* No stand-in can be mounted for a worktree that is out of sight, so its pointer is led to one that
 * exists. Else git would prune it. */
static void lead_to_stand_in(struct plan *plan, const struct layout *live, struct strings *files)
{
	struct step *steps = plan->layout.steps, *end = steps + plan->layout.count;
	for (const struct step *file = steps; file < end; file++) {
		const char *git_dir =
			file->kind == STEP_FILE ? after_prefix(file->text, "gitdir: ") : NULL;
		if (!git_dir || layout_step_at(live, file->path)->kind == STEP_SHARE)
			continue;
		const char *pointer =
			pool_printf(&plan->pool, "%.*s/gitdir", (int)strlen(git_dir) - 1, git_dir);
		for (struct step *cover = steps; cover < end; cover++) {
			if (cover->kind != STEP_PROTECT || !same(cover->source, pointer))
				continue;
			cover->kind = STEP_REDIRECT;
			cover->text = PLAN_STAND_IN;
			files_add(&plan->pool, files, PLAN_STAND_IN, PLAN_STAND_IN "\n");
		}
	}
}

/* The private copies that its covers lead to. */
static int write_copies(const struct supervisor *supervisor, struct plan *plan, struct error *err)
{
	struct strings files = { 0 };
	lead_to_stand_in(plan, &supervisor->guards.layout, &files);
	for (const struct step *step = plan->layout.steps;
	     step < plan->layout.steps + plan->layout.count; step++)
		if (step->kind == STEP_FILE && path_within(step->path, PLAN_GIT_COPIES))
			files_add(&plan->pool, &files, step->path, step->text);
	return pool_check(&plan->pool, err) ?: supervisor_write_files(supervisor, &files, err);
}

int late_write_begin(struct late_write *late, struct supervisor *supervisor,
		     const struct plan *trial, const struct step *share, struct error *err)
{
	late->grant = (struct grant){ pool_string(&supervisor->pool, share->source),
				      pool_string(&supervisor->pool, share->path), true };
	late->policy = policy_for_folder(trial->policy, &late->grant);
	late->watcher = WATCHER_CLIENT_CLOSED;

	struct plan *plan = &late->plan;
	if (pool_check(&supervisor->pool, err) < 0 || plan_begin(plan, &late->policy, err) < 0)
		return err->code;
	if (!strings_have(&plan->writable, share->source))
		return refuse(err, "%s was replaced meanwhile", share->source);
	plan->draft->project = find_project(plan, late->grant.source, &supervisor->plan->writable);
	plan->draft->survey = watcher_client_open(&late->watcher);
	inherit_guards(plan, trial, share->source);
	if (plan_base(plan, err) < 0 || plan_complete(plan, err) < 0)
		return err->code;
	watcher_client_take_findings(&late->watcher, &plan->pool, &plan->notices);
	if (plan->draft->project)
		plan_notice(
			plan,
			"to review or take back what the run changes in %s, run hutch diff or hutch undo there",
			share->source);
	if (write_copies(supervisor, plan, err) < 0 ||
	    watcher_client_begin(&late->watcher, NULL, &supervisor->plan->command, err) < 0)
		return err->code;
	supervisor_start_other_watcher(supervisor, &late->watcher);
	return supervisor_is_ending(supervisor) ? refuse(err, "the run is ending") : 0;
}

/* Returns the array, with `more_count` items of `more` added to its `*count`. */
static void *append(struct pool *pool, void *items, size_t *count, const void *more,
		    size_t more_count, size_t size)
{
	for (size_t i = 0; i < more_count; i++) {
		char *grown = pool_grow(pool, items, *count, size);
		if (!grown)
			break;
		memcpy(grown + (*count)++ * size, (const char *)more + i * size, size);
		items = grown;
	}
	return items;
}

static struct strings joined(struct pool *pool, const struct strings *old,
			     const struct strings *more)
{
	struct strings all = { 0 };
	for (size_t i = 0; i < old->count; i++)
		strings_add(pool, &all, old->items[i]);
	for (size_t i = 0; i < more->count; i++)
		strings_add_new(pool, &all, pool_string(pool, more->items[i]));
	return all;
}

static void take_guarded(struct live_guards *live, const struct guarded *found,
			 const struct guarded *whole)
{
	struct guarded *own = &live->guarded;
	own->copies = append(&live->pool, own->copies, &own->copy_count, found->copies,
			     found->copy_count, sizeof(*own->copies));
	own->privates = append(&live->pool, own->privates, &own->private_count, found->privates,
			       found->private_count, sizeof(*own->privates));
	own->trees = append(&live->pool, own->trees, &own->tree_count, found->trees,
			    found->tree_count, sizeof(*own->trees));
	own->missing = joined(&live->pool, &own->missing, &whole->missing);
	own->named = joined(&live->pool, &own->named, &whole->named);
}

/* All that asks the frozen plan what the command could have written must learn of the folder. */
int late_write_keep(struct late_write *late, struct supervisor *supervisor,
		    const struct plan *trial, struct error *err)
{
	late->next = supervisor->parts.writes;
	supervisor->parts.writes = late;
	late->watcher.next = supervisor->watcher.next;
	supervisor->watcher.next = &late->watcher;

	struct strings *writable = (struct strings *)&supervisor->plan->writable;
	*writable = joined(&supervisor->pool, writable, &late->plan.writable);
	take_guarded(&supervisor->guards, &late->plan.guarded, &trial->guarded);
	if (pool_check(&supervisor->pool, err) < 0 || pool_check(&supervisor->guards.pool, err) < 0)
		return err->code;
	return supervisor->limits.by[LIMIT_DISK] == ENFORCED_NOT
		       ? 0
		       : disk_add_reserve(&supervisor->monitor.reserves, late->grant.source, err);
}

void late_write_drop(struct late_write *late)
{
	struct result dropped = { 0 };
	if (late->watcher.channel_fd >= 0) {
		watcher_client_ask(&late->watcher, WATCHER_FINISH, NULL);
		watcher_client_wait(&late->watcher, &dropped);
	}
	result_free(&dropped);
	late_writes_close(late);
}

void late_writes_close(struct late_write *first)
{
	for (struct late_write *late = first; late; late = late->next) {
		watcher_client_close(&late->watcher);
		plan_free(&late->plan);
	}
}
