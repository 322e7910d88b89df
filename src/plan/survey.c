/* Finds the guards that a lasting sandbox should have now. See late.h. */
#include "base/fd.h"
#include "plan/late.h"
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
	for (size_t i = 0; i < sandbox->late.mounts.count; i++)
		plan_add(now, sandbox->late.mounts.steps[i]);
	now->writable = copy_of(&now->pool, &sandbox->writable);
	now->layered = copy_of(&now->pool, &sandbox->layered);
}

static void begin(const struct plan *sandbox, struct plan *now)
{
	*now = *sandbox;
	now->pool = (struct pool){ 0 };
	now->notices = now->absent = now->absent_git = now->worktrees = now->hidden =
		(struct strings){ 0 };
	now->guards = NULL;
	now->copies = NULL;
	now->guard_count = now->copy_count = 0;
	take_mounts(sandbox, now);
}

/* No stand-in can be added for a worktree that is out of sight, so its pointer is led to one that
 * exists. */
static int survey_git(const struct plan *sandbox, struct plan *now, struct error *err)
{
	now->trees = NULL;
	now->tree_count = 0;
	if (plan_git(now, err) < 0)
		return err->code;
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
	take_mounts(sandbox, now);
	now->notices = (struct strings){ 0 };
	return 0;
}

static int survey_settings(struct plan *now, struct error *err)
{
	plan_settings(now);
	return plan_dotenv(now, err);
}

static int survey_options(struct plan *now, struct error *err)
{
	int status = plan_protects(now, err);
	for (size_t i = 0; status == 0 && i < now->policy->hides.count; i++)
		if ((status = plan_add_hide(now, now->policy->hides.items[i], err)) < 0)
			error_prefix(err, "--hide %s", now->policy->hides.items[i]);
	return status < 0 ? error_advise(err, "If a command has put a link there, remove that") : 0;
}

const char *plan_stamp(struct pool *pool, const char *path)
{
	struct statx st = { 0 };
	statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &st);
	struct statx_timestamp time = S_ISDIR(st.stx_mode) ? st.stx_btime : st.stx_ctime;
	return pool_printf(pool, "%llu %lld.%u %s", (unsigned long long)st.stx_ino,
			   (long long)time.tv_sec, time.tv_nsec, path);
}

void plan_stamp_own(const struct plan *plan, struct pool *pool, struct strings *stamps,
		    struct strings *open)
{
	struct plan now;
	begin(plan, &now);
	survey_settings(&now, &(struct error){ 0 });
	for (const struct guard *guard = now.guards; guard < now.guards + now.guard_count;
	     guard++) {
		const struct step *step = plan_step_at(plan, guard->path);
		if (step_is_cover(step) || (guard->kind >= STEP_BLANK && !open))
			continue;
		strings_add(pool, stamps, plan_stamp(pool, guard->path));
		if (guard->kind >= STEP_BLANK && step->kind == STEP_SHARE &&
		    !same(step->path, guard->path))
			strings_add(pool, open, pool_string(pool, guard->path));
	}
	pool_free(&now.pool);
}

/* A process may be at work on what it has made. Only a secret is worth taking from a service. */
static void choose(struct survey *survey, size_t git_count, const struct strings *own)
{
	struct plan *now = &survey->now;
	size_t kept = 0;
	for (size_t i = 0; i < now->guard_count; i++) {
		const struct guard *guard = &now->guards[i];
		bool is_wanted =
			i < git_count
				? own || same(guard->text ?: "", PLAN_STAND_IN)
				: own && (survey->was_empty || guard->kind >= STEP_BLANK) &&
					  !strings_have(own, plan_stamp(&now->pool, guard->path));
		if (is_wanted)
			now->guards[kept++] = *guard;
	}
	now->guard_count = kept;
}

int plan_survey(struct plan *plan, const struct strings *own, bool was_empty, struct survey *survey,
		struct error *err)
{
	struct plan *now = &survey->now;
	*survey = (struct survey){ .was_empty = was_empty };
	begin(plan, now);
	int status = survey_git(plan, now, err);
	size_t git_count = now->guard_count;
	status = status ?: survey_settings(now, err);
	choose(survey, git_count, own);
	for (size_t i = 0; i < plan->late.fixed_count; i++)
		plan_add_guard(now, plan->late.fixed[i]);
	status = status ?: survey_options(now, err) ?: plan_lay_guards(now, err);
	if (status == 0 && plan->layout.count > PLAN_STEPS_MAX)
		status = refuse(
			err,
			"more than %d paths are hidden or protected. Stop the sandbox, and start it again",
			PLAN_STEPS_MAX);
	if (status < 0)
		pool_free(&now->pool);
	return status;
}
