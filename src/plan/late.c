/*
 * A new run would hide or protect what has appeared in the host's folders since a lasting sandbox
 * started, so its next command gets those covers too. The .env files and settings that its own
 * commands made stay theirs.
 */
#include <inttypes.h>

#include "base/clock.h"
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
	now->layout = (struct layout){ 0 };
	for (size_t i = 0; i < sandbox->mounts.count; i++)
		plan_add(now, sandbox->mounts.steps[i]);
	now->writable = copy_of(&now->pool, &sandbox->writable);
	now->layered = copy_of(&now->pool, &sandbox->layered);
}

/* Makes a plan with the sandbox's mounts, and with only the guards that depend on what is there
 * now. */
static int survey(const struct plan *sandbox, struct plan *now, bool with_git, struct error *err)
{
	*now = *sandbox;
	now->pool = (struct pool){ 0 };
	now->notices = now->absent = now->absent_git = now->worktrees = now->hidden =
		(struct strings){ 0 };
	now->guards = NULL;
	now->copies = NULL;
	now->guard_count = now->copy_count = 0;
	take_mounts(sandbox, now);
	if (with_git) {
		now->trees = NULL;
		now->tree_count = 0;
		if (plan_git(now, err) < 0)
			return err->code;
		take_mounts(sandbox, now);
		now->notices = (struct strings){ 0 };
	}
	plan_settings(now);
	return plan_dotenv(now, err) ?: pool_check(&now->pool, err);
}

static const char *stamp(struct pool *pool, const char *path)
{
	struct stat st = { 0 };
	stat_exact(AT_FDCWD, path, &st);
	return pool_printf(pool, "%" PRIu64 " %" PRId64 " %s", (uint64_t)st.st_ino,
			   S_ISDIR(st.st_mode) ? 0 : clock_ns(st.st_ctim), path);
}

void plan_stamp_own(const struct plan *plan, struct pool *pool, struct strings *stamps,
		    struct strings *open)
{
	struct plan now;
	survey(plan, &now, false, &(struct error){ 0 });
	for (const struct guard *guard = now.guards; guard < now.guards + now.guard_count;
	     guard++) {
		if (guard->kind >= STEP_BLANK && !open)
			continue;
		strings_add(pool, stamps, stamp(pool, guard->path));
		if (guard->kind >= STEP_BLANK &&
		    plan_step_at(plan, guard->path)->kind == STEP_SHARE &&
		    !same(plan_step_at(plan, guard->path)->path, guard->path))
			strings_add(pool, open, pool_string(pool, guard->path));
	}
	pool_free(&now.pool);
}

static bool is_of_git(const struct guard *guard)
{
	return after_prefix(guard->origin, "git");
}

/* A worktree that lies out of the sandbox's reach can only be the user's. */
static bool leads_to_worktree(const struct guard *guard)
{
	return is_of_git(guard) && same(path_name(guard->path), "gitdir");
}

/* A service may be at work on what it has made. Only a secret is worth taking from it. */
static bool is_users(struct plan *now, const struct guard *guard, const struct strings *own,
		     bool was_empty)
{
	if (is_of_git(guard))
		return was_empty || leads_to_worktree(guard);
	return own && (was_empty || guard->kind >= STEP_BLANK) &&
	       !strings_have(own, stamp(&now->pool, guard->path));
}

static int choose_guards(const struct plan *plan, struct plan *now, const struct strings *own,
			 bool was_empty, struct error *err)
{
	const struct guard *found = now->guards;
	size_t count = now->guard_count;
	now->guards = NULL;
	now->guard_count = 0;
	for (const struct guard *guard = found; guard < found + count; guard++) {
		if (!is_users(now, guard, own, was_empty))
			continue;
		plan_add_guard(now, *guard);

		/* It has no stand-in, so git would take it for stale, and prune it. */
		if (leads_to_worktree(guard) && !plan_guards_path(plan, guard->path))
			plan_add_guard(now, (struct guard){ STEP_PROTECT,
							    path_parent(&now->pool, guard->path),
							    "git worktree" });
	}
	plan_protects(now, &(struct error){ 0 });
	for (size_t i = 0; i < now->policy->hides.count; i++)
		if (plan_add_hide(now, now->policy->hides.items[i], err) < 0)
			return error_prefix(err, "--hide %s", now->policy->hides.items[i]);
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

/* Returns the path inside of the plan's own copy of that config; or NULL. */
static const char *take_copy(struct plan *plan, const struct plan *now, const char *host_path)
{
	const struct config_copy *found = now->copies;
	while (found < now->copies + now->copy_count && !same(found->host_path, host_path))
		found++;
	struct config_copy *copies =
		pool_grow(&plan->pool, plan->copies, plan->copy_count, sizeof(*copies));
	if (!copies || found == now->copies + now->copy_count)
		return NULL;
	plan->copies = copies;
	const char *inside =
		pool_printf(&plan->pool, PLAN_GIT_COPIES "/%zu.config", plan->copy_count);
	struct config_copy *copy = &copies[plan->copy_count++];
	*copy = (struct config_copy){ pool_string(&plan->pool, host_path),
				      inside + (inside[0] == '/') };

	AUTO_TEXT struct text text = { 0 };
	struct error ignored;
	gitconfig_write(&found->shown, &text);
	const char *shown = pool_text(&plan->pool, &text);
	gitrepo_read_config(&plan->pool, host_path, &copy->host, &ignored);
	gitconfig_parse(&plan->pool, shown, strlen(shown), &copy->shown, &ignored);
	plan_add_file(plan, inside, shown, "git");
	return inside;
}

/* A guard spares its path the inspection, so there is none for what a service might have made. */
static void take_cover(struct plan *plan, const struct plan *now, const struct step *step,
		       bool was_empty)
{
	struct pool *pool = &plan->pool;
	const char *source = pool_string(pool, step->source),
		   *copy = step->kind == STEP_REDIRECT ? take_copy(plan, now, source) : NULL;
	enum step_kind kind = step->kind == STEP_REDIRECT && !copy ? STEP_BLANK : step->kind;
	plan_add(plan, (struct step){ kind, pool_string(pool, step->path), source, copy,
				      step->origin, .is_dir = step->is_dir });
	if (was_empty && kind != STEP_PIN && !same(path_name(source), "gitdir"))
		plan_add_guard(plan, (struct guard){ kind, source, step->origin });
	if (kind >= STEP_BLANK)
		plan_notice(plan, "%s is new or has changed, and is hidden from now on (%s)",
			    source, step->origin);
}

int plan_cover_newcomers(struct plan *plan, const struct strings *own, bool was_empty,
			 struct error *err)
{
	struct plan now;
	size_t count = plan->layout.count;
	int status =
		count > PLAN_STEPS_MAX
			? refuse(err,
				 "more than %d paths are hidden or protected. Stop the sandbox, and start it again",
				 PLAN_STEPS_MAX)
			: 0;
	if (status < 0)
		return status;
	status = survey(plan, &now, true, err) ?: choose_guards(plan, &now, own, was_empty, err);
	for (const struct step *step = now.layout.steps;
	     status == 0 && step < now.layout.steps + now.layout.count; step++)
		if (step_is_cover(step) && !step->requested && !is_covered(plan, step))
			take_cover(plan, &now, step, was_empty);
	pool_free(&now.pool);
	if (plan->layout.count > count) {
		plan_git_ignores(plan);
		plan_guide(plan);
	}
	return status ?: pool_check(&plan->pool, err);
}
