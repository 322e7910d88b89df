/*
 * A new run would hide or protect what has appeared in the host's folders since a lasting sandbox
 * started, so its next command gets those covers too. What its own commands made stays theirs.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "base/expand.h"
#include "base/fd.h"
#include "plan/parts.h"

#define NEW_REPOSITORY "git folder, new"

/* Makes a plan with the sandbox's mounts, and with only the guards that depend on what is there
 * now. */
static int survey(const struct plan *sandbox, struct plan *now, struct error *err)
{
	*now = *sandbox;
	now->pool = (struct pool){ 0 };
	now->notices = now->absent = now->absent_git = (struct strings){ 0 };
	now->guards = NULL;
	now->guard_count = now->layout.count = 0;
	now->layout.steps = NULL;
	for (size_t i = 0; i < sandbox->mounts.count; i++)
		plan_add(now, sandbox->mounts.steps[i]);
	plan_settings(now);
	plan_protects(now, &(struct error){ 0 });
	for (const struct tree *tree = now->trees; tree < now->trees + now->tree_count; tree++)
		if (tree->is_granted && !tree->repo.top &&
		    gitrepo_has(&now->pool, tree->top, ".git/HEAD"))
			plan_add_guard(now,
				       (struct guard){ STEP_PIN,
						       path_join(&now->pool, tree->top, ".git"),
						       NEW_REPOSITORY });
	return plan_dotenv(now, err) ?: pool_check(&now->pool, err);
}

static const char *stamp(struct pool *pool, const char *path)
{
	struct stat st = { 0 };
	stat_exact(AT_FDCWD, path, &st);
	return pool_printf(pool, "%" PRIu64 " %" PRId64 " %s", (uint64_t)st.st_ino,
			   S_ISDIR(st.st_mode) ? 0 : clock_ns(st.st_ctim), path);
}

void plan_stamp_own(const struct plan *plan, struct pool *pool, struct strings *stamps)
{
	struct plan now;
	survey(plan, &now, &(struct error){ 0 });
	for (size_t i = 0; i < now.guard_count; i++)
		strings_add(pool, stamps, stamp(pool, now.guards[i].path));
	pool_free(&now.pool);
}

/* There is no private copy of its config, so that is blank. */
static void guard_repository(struct plan *now, const char *git_dir)
{
	plan_add_guard(now, (struct guard){ STEP_BLANK, path_join(&now->pool, git_dir, "config"),
					    "git config" });
	plan_protect(now, path_join(&now->pool, git_dir, "hooks"), "git hooks");
	plan_notice(
		now,
		"%s is newer than this sandbox's start, so its config appears empty. To lift that, stop the sandbox and start it again",
		git_dir);
}

static int choose_guards(struct plan *now, const struct strings *own, bool was_empty,
			 struct error *err)
{
	const struct guard *found = now->guards;
	size_t count = now->guard_count;
	now->guards = NULL;
	now->guard_count = 0;
	now->hidden = now->notices = (struct strings){ 0 };
	for (const struct guard *guard = found; guard < found + count; guard++) {
		bool is_repository = same(guard->origin, NEW_REPOSITORY);
		if (!same(guard->origin, PLAN_PROTECT_ORIGIN) &&
		    (!own || strings_have(own, stamp(&now->pool, guard->path)) ||
		     (is_repository && !was_empty)))
			continue;
		plan_add_guard(now, *guard);
		if (is_repository)
			guard_repository(now, guard->path);
	}
	struct strings notices = now->notices;
	now->notices = (struct strings){ 0 };
	for (size_t i = 0; i < now->policy->hides.count; i++)
		if (expand_has_pattern(now->policy->hides.items[i]) &&
		    plan_add_hide(now, now->policy->hides.items[i], err) < 0)
			return error_prefix(err, "--hide %s", now->policy->hides.items[i]);
	now->notices = notices;
	return plan_lay_guards(now, err);
}

static bool is_covered(const struct plan *plan, const struct step *cover)
{
	for (const struct step *step = plan->layout.steps;
	     step < plan->layout.steps + plan->layout.count; step++)
		if (same(step->path, cover->path)
			    ? step->kind >= cover->kind
			    : step->kind > STEP_PROTECT && path_within(cover->path, step->path))
			return true;
	return false;
}

/* A guard spares its path the inspection, so there is none for what a service might have made. */
static void take_over(struct plan *plan, const struct plan *now, bool was_empty)
{
	struct pool *pool = &plan->pool;
	size_t count = plan->layout.count;
	for (size_t i = 0; i < now->layout.count; i++) {
		const struct step *step = &now->layout.steps[i];
		if (!step_is_cover(step) || step->requested || is_covered(plan, step))
			continue;
		plan_add(plan, (struct step){ step->kind, pool_string(pool, step->path),
					      pool_string(pool, step->source),
					      .origin = step->origin, .is_dir = step->is_dir });
		if (was_empty && step->kind != STEP_PIN)
			plan_add_guard(plan,
				       (struct guard){ step->kind, pool_string(pool, step->source),
						       step->origin });
	}
	if (plan->layout.count == count)
		return;
	plan_git_ignores(plan);
	plan_guide(plan);
	for (size_t i = 0; i < now->notices.count; i++)
		plan_notice(plan, "%s", now->notices.items[i]);
}

int plan_cover_newcomers(struct plan *plan, const struct strings *own, bool was_empty,
			 struct error *err)
{
	struct plan now;
	int status = survey(plan, &now, err) ?: choose_guards(&now, own, was_empty, err);
	if (status == 0 && plan->layout.count <= PLAN_STEPS_MAX)
		take_over(plan, &now, was_empty);
	else if (status == 0)
		status = refuse(
			err,
			"more than %d paths are hidden or protected. Stop the sandbox, and start it again",
			PLAN_STEPS_MAX);
	pool_free(&now.pool);
	return status ?: pool_check(&plan->pool, err);
}
