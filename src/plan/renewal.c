/* Finds the guards that a lasting sandbox should have now. See late.h. */
#include "base/fd.h"
#include "plan/core/builder.h"
#include "plan/update.h"

static struct strings copy_of(struct pool *pool, const struct strings *list)
{
	struct strings copy = { 0 };
	for (size_t i = 0; i < list->count; i++)
		strings_add(pool, &copy, list->items[i]);
	return copy;
}

static void take_mounts(const struct plan *sandbox, struct plan *now)
{
	now->layout.steps = NULL;
	now->layout.count = 0;
	for (size_t i = 0; i < sandbox->late.mounts.count; i++)
		plan_add(now, sandbox->late.mounts.steps[i]);
	now->writable = copy_of(&now->pool, &sandbox->writable);
	now->layered = copy_of(&now->pool, &sandbox->layered);
}

static void begin(const struct plan *sandbox, struct plan *now)
{
	*now = *sandbox;
	now->pool = (struct pool){ 0 };
	now->notices = now->absent = now->missing = now->hidden = (struct strings){ 0 };
	now->guards = NULL;
	now->copies = NULL;
	now->privates = NULL;
	now->trees = NULL;
	now->guard_count = now->copy_count = now->private_count = now->tree_count = 0;
	now->is_surveying = true;
	take_mounts(sandbox, now);

	/* No share can be added now. */
	plan_find_repository(now);
	now->notices = (struct strings){ 0 };
	take_mounts(sandbox, now);
}

/* No stand-in can be added for a worktree that is out of sight, so its pointer is led to one that
 * exists. */
static void add_stand_ins(const struct plan *sandbox, struct plan *now)
{
	for (size_t i = sandbox->late.mounts.count; i < now->layout.count; i++) {
		const struct step *step = &now->layout.steps[i];
		const char *git_dir =
			step->kind == STEP_FILE ? after_prefix(step->text, "gitdir: ") : NULL;
		enum step_kind there =
			git_dir ? plan_step_at(sandbox, step->path)->kind : STEP_FILE;
		if (there != STEP_FILE && there != STEP_SHARE)
			plan_add_guard(
				now, (struct guard){ STEP_REDIRECT,
						     pool_printf(&now->pool, "%.*s/gitdir",
								 (int)strlen(git_dir) - 1, git_dir),
						     "git worktree", PLAN_STAND_IN });
	}
}

static int survey_options(struct plan *now, struct error *err)
{
	int status = plan_protects(now, err);
	for (size_t i = 0; status == 0 && i < now->policy->hides.count; i++)
		if ((status = plan_add_hide(now, now->policy->hides.items[i], err)) < 0)
			error_prefix(err, "--hide %s", now->policy->hides.items[i]);
	return status < 0 ? error_advise(err, "If a command has put a link there, remove that") : 0;
}

int plan_renew(struct plan *plan, enum activity activity, struct renewal *renewal,
	       struct error *err)
{
	struct plan *now = &renewal->now;
	*renewal = (struct renewal){ .was_empty = activity == ACTIVITY_NONE };
	begin(plan, now);
	for (size_t i = 0; i < plan->late.fixed_count; i++)
		plan_add_guard(now, plan->late.fixed[i]);
	int status = survey_options(now, err);
	size_t guard_count = now->guard_count, notice_count = now->notices.count;
	plan_protect_trust(now);
	plan_settings(now);
	status = status ?: plan_survey(now, !renewal->was_empty, err);
	now->notices.count = notice_count;

	/* A command may be at work on what it has made. */
	if (activity == ACTIVITY_COMMANDS) {
		now->guard_count = guard_count;
		now->copy_count = now->tree_count = 0;
	}
	add_stand_ins(plan, now);
	take_mounts(plan, now);
	status = status ?: plan_lay_guards(now, err);
	if (status == 0 && plan->layout.count > PLAN_STEPS_MAX)
		status = refuse(
			err,
			"more than %d paths are hidden or protected. Stop the sandbox, and start it again",
			PLAN_STEPS_MAX);
	if (status < 0)
		pool_free(&now->pool);
	return status;
}
