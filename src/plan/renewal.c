#include "plan/renewal.h"

#include "base/fd.h"
#include "plan/parts.h"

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
	for (size_t i = 0; i < now->lasting.mounts.count; i++)
		plan_add(now, now->lasting.mounts.steps[i]);
	now->writable = copy_of(&now->pool, &sandbox->writable);
	now->layered = copy_of(&now->pool, &sandbox->layered);
}

static void begin(const struct live_guards *live, struct plan_draft *draft, struct plan *now)
{
	const struct plan *sandbox = live->plan;
	*now = *sandbox;
	now->root.copy_count = 0;
	now->lasting = live->lasting;
	now->pool = (struct pool){ 0 };
	now->draft = draft;
	now->notices = (struct strings){ 0 };
	now->guarded = (struct guarded){ 0 };
	take_mounts(sandbox, now);

	/* No share can be added now. */
	plan_find_repository(now);
	now->notices = (struct strings){ 0 };
	take_mounts(sandbox, now);
}

/* No stand-in can be added for a worktree that is out of sight, so its pointer is led to one that
 * exists. */
static void add_stand_ins(const struct live_guards *live, struct plan *now)
{
	for (size_t i = live->lasting.mounts.count; i < now->layout.count; i++) {
		const struct step *step = &now->layout.steps[i];
		const char *git_dir =
			step->kind == STEP_FILE ? after_prefix(step->text, "gitdir: ") : NULL;
		enum step_kind there =
			git_dir ? layout_step_at(&live->layout, step->path)->kind : STEP_FILE;
		if (there != STEP_FILE && there != STEP_SHARE)
			plan_add_guard(
				now, (struct guard){ STEP_REDIRECT,
						     pool_printf(&now->pool, "%.*s/gitdir",
								 (int)strlen(git_dir) - 1, git_dir),
						     FROM("git worktree"), PLAN_STAND_IN });
	}
}

/* What it would share, and say, is the start's business. */
static void guard_personal_git(struct plan *now)
{
	size_t step_count = now->layout.count, notice_count = now->notices.count;
	plan_personal_git(now);
	now->layout.count = step_count;
	now->notices.count = notice_count;
}

static int find_guards(const struct live_guards *live, enum activity activity, struct plan *now,
		       struct error *err)
{
	const struct plan *plan = live->plan;
	struct guarded *guarded = &now->guarded;
	for (size_t i = 0; i < plan->lasting.fixed_count; i++)
		plan_add_guard(now, plan->lasting.fixed[i]);
	if (plan_protects(now, err) < 0 || plan_hides(now, err) < 0)
		return error_advise(err, "If a command has put a link there, remove that");

	guard_personal_git(now);
	size_t guard_count = guarded->guard_count;
	plan_protect_trust(now);
	plan_settings(now);
	if (plan_survey(now, activity != ACTIVITY_NONE, err) < 0)
		return err->code;

	/* A command may be at work on what it has made. */
	if (activity == ACTIVITY_COMMANDS) {
		guarded->guard_count = guard_count;
		guarded->copy_count = guarded->tree_count = 0;
	}
	add_stand_ins(live, now);
	take_mounts(plan, now);
	return plan_lay_guards(now, err);
}

int renewal_make(const struct live_guards *live, struct workspace *survey, enum activity activity,
		 struct renewal *renewal, struct error *err)
{
	if (live->layout.count > PLAN_STEPS_MAX)
		return refuse(
			err,
			"more than %d paths are hidden or protected. Stop the sandbox, and start it again",
			PLAN_STEPS_MAX);
	struct plan_draft draft = { .survey = survey, .is_surveying = true };
	*renewal = (struct renewal){ .was_empty = activity == ACTIVITY_NONE };
	begin(live, &draft, &renewal->now);
	int status = find_guards(live, activity, &renewal->now, err);
	renewal->now.draft = NULL;
	if (status < 0)
		plan_free(&renewal->now);
	return status;
}
