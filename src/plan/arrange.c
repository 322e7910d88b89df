/*
 * Turns the steps and guards that were gathered, in any order, into one layout: settles clashes,
 * drops what is redundant or hidden, and lays each guard over every place where its path shows.
 */
#include <stdlib.h>

#include "base/fd.h"
#include "plan/parts.h"
#include "rootfs/steps.h"

/* At one path: what the user asked for, then the strongest cover or the plainest step. */
static int compare_steps(const void *left, const void *right)
{
	const struct step *a = left, *b = right;
	int order = path_compare(a->path, b->path);
	if (order != 0)
		return order;
	if (step_is_cover(a) != step_is_cover(b))
		return step_is_cover(a) ? 1 : -1;
	if (step_is_cover(a))
		return (int)b->kind - (int)a->kind;
	if (a->requested != b->requested)
		return a->requested ? -1 : 1;
	if (a->kind != b->kind)
		return (int)a->kind - (int)b->kind;
	if (step_is_cache(a) != step_is_cache(b))
		return step_is_cache(a) ? -1 : 1;
	if (a->is_base != b->is_base)
		return a->is_base ? -1 : 1;
	return a->writable != b->writable ? a->writable - b->writable
					  : strcmp(b->origin.label, a->origin.label);
}

/* The nearest step that holds `path`, of step `index` and those that hold it in turn. */
static const struct step *enclosing(const struct layout *layout, size_t index, const char *path)
{
	const struct step *step = &layout->steps[index];
	while (step != layout->steps && (step->kind == STEP_PIN || !path_within(path, step->path)))
		step = &layout->steps[step->outer];
	return step;
}

/* The same, among the first `count` steps, for a path that may sort anywhere. */
static const struct step *find_enclosing(const struct layout *layout, size_t count,
					 const char *path)
{
	while (count > 1 && path_compare(layout->steps[count - 1].path, path) > 0)
		count--;
	return enclosing(layout, count - 1, path);
}

static const char *host_path(struct plan *plan, const struct step *outer, const char *path)
{
	return path_join(&plan->pool, outer->source, path_below(path, outer->path));
}

static bool is_hidden(const struct plan *plan, const struct step *step)
{
	/* envd holds nothing of the user's, and the fronts need it wherever hutch is installed. */
	if (step->kind == STEP_SHARE)
		return path_holder(step->source, &plan->draft->hidden) &&
		       !same(step->path, PLAN_ENVD);
	return (step->kind == STEP_FILE || step->kind == STEP_LINK) &&
	       strings_have(&plan->draft->hidden, step->path);
}

/* Returns 1 to keep a step that lies in a share, 0 to drop it. */
static int settle_in_share(struct plan *plan, struct step *step, const struct step *outer,
			   struct error *err)
{
	if (step->kind == STEP_FILE || step->kind == STEP_LINK)
		return 0;
	const char *host = host_path(plan, outer, step->path);
	if (step->kind == STEP_SHARE && !step->requested)
		return step->in_host = (step->writable || step_is_cache(step)) &&
				       !outer->writable && same(host, step->source);

	struct stat st;
	step->in_host = true;
	if (pool_note(&plan->pool, stat_exact(AT_FDCWD, host, &st), host) == 0 &&
	    !S_ISLNK(st.st_mode) && S_ISDIR(st.st_mode) == step->is_dir)
		return 1;
	if (!step->requested)
		return 0;
	if (step->kind == STEP_KEPT)
		return refuse(
			err,
			"--keep %s: there is no such folder to lay it over, and hutch creates nothing in the host's folders. Create it first",
			step->path);
	return refuse(
		err,
		"%s %s: there is no %s at %s to share it over, and hutch creates nothing in the "
		"host's folders. Choose a DEST outside %s",
		step->origin.label, step->source, step->is_dir ? "folder" : "file", step->path,
		outer->path);
}

static int settle(struct plan *plan, struct step *step, const struct step *outer, struct error *err)
{
	if (is_hidden(plan, step))
		return 0;
	if (!outer)
		return 1;

	bool clashes = same(outer->path, step->path);
	if (clashes && step->requested && outer->kind == STEP_KEPT && step->kind == STEP_SHARE)
		return refuse(
			err,
			"%s %s: --keep, or a profile, has a private folder there. Share the files in it instead",
			step->origin.label, step->path);
	if (clashes && step->requested && !same(outer->source, step->source))
		return refuse(err, "%s and %s can't both be shared at %s", outer->source,
			      step->source, step->path);
	if (!clashes && !outer->is_dir && step->requested)
		return refuse(err,
			      "%s %s: inside the sandbox, %s is not a folder. Choose another DEST",
			      step->origin.label, step->source, outer->path);
	if (clashes || !outer->is_dir || outer->kind == STEP_PROC || outer->kind == STEP_PTYS)
		return 0;
	if (step_has_underlay(step))
		return outer->kind == STEP_SEALED;
	if (step->kind == STEP_SEALED && outer->kind == STEP_SEALED)
		return 0;
	if (outer->kind == STEP_STACK)
		return plan_settle_in_stack(plan, step, err);
	return outer->kind == STEP_SHARE ? settle_in_share(plan, step, outer, err) : 1;
}

/* Sorts the steps, and keeps those for which `decide` gives 1. */
static int sift(struct plan *plan,
		int (*decide)(struct plan *, struct step *, const struct step *, struct error *),
		struct error *err)
{
	struct layout *layout = &plan->layout;
	if (layout->count > PLAN_STEPS_MAX || plan->guarded.guard_count > PLAN_STEPS_MAX)
		return refuse(err, "more than %d paths would be shared, hidden or protected",
			      PLAN_STEPS_MAX);
	qsort(layout->steps, layout->count, sizeof(struct step), compare_steps);

	size_t kept = 0;
	for (size_t i = 0; i < layout->count; i++) {
		struct step step = layout->steps[i];
		const struct step *last = kept > 0 ? &layout->steps[kept - 1] : NULL;
		if (step.kind == STEP_PIN && last && same(last->path, step.path))
			continue;
		const struct step *outer = last ? enclosing(layout, kept - 1, step.path) : NULL;
		step.outer = outer ? (size_t)(outer - layout->steps) : 0;
		step.past_host = outer && (outer->past_host || outer->kind == STEP_SHARE ||
					   outer->kind == STEP_STACK || outer->kind == STEP_KEPT);
		int status = decide(plan, &step, outer, err);
		if (status < 0)
			return status;
		if (status > 0)
			layout->steps[kept++] = step;
	}
	layout->count = kept;
	return pool_check(&plan->pool, err);
}

/* Renaming a folder on the way would carry a cover off, and leave its place open. */
static void pin_parents(struct plan *plan, struct step share, const char *path,
			struct origin origin)
{
	if (!step_is_writable_share(&share))
		return;
	for (path = path_parent(&plan->pool, path);
	     path_within(path, share.path) && !same(path, share.path);
	     path = path_parent(&plan->pool, path))
		plan_add(plan, (struct step){ STEP_PIN, path, host_path(plan, &share, path),
					      .origin = origin, .is_dir = true });
}

static void lay_guard(struct plan *plan, size_t mount_count, size_t index,
		      const struct guard *guard)
{
	struct step share = plan->layout.steps[index];
	const char *below = share.kind == STEP_SHARE ? path_below(guard->path, share.source) : NULL;
	bool is_reviewed = share.is_layered && guard->origin.kind != ORIGIN_PROTECT;
	if (!below || ((!share.writable || is_reviewed) && guard->kind <= STEP_PROTECT))
		return;

	/* A grant of that very path lifts a default guard. What --hide names was never shared. */
	if (!below[0] && (share.requested || guard->kind == STEP_PIN))
		return;
	const char *path = path_join(&plan->pool, share.path, below);
	if (find_enclosing(&plan->layout, mount_count, path) != &plan->layout.steps[index])
		return;

	struct stat st = { 0 };
	if (guard->kind != STEP_REDIRECT)
		resolve_finds(&plan->pool, guard->path, &st);
	plan_add(plan, (struct step){ guard->kind, path, guard->path, guard->text, guard->origin,
				      .is_dir = S_ISDIR(st.st_mode) });
	pin_parents(plan, share, path, guard->origin);
}

/* A stack may hold a copy of what is hidden. Its folders can't be renamed, so none needs a pin. */
static void lay_guard_on_stack(struct plan *plan, size_t mount_count, const struct guard *guard)
{
	if (guard->kind < STEP_BLANK ||
	    find_enclosing(&plan->layout, mount_count, guard->path)->kind != STEP_STACK)
		return;
	mode_t mode = plan_stack_mode(plan, guard->path);
	if (S_ISDIR(mode) || S_ISREG(mode))
		plan_add(plan, (struct step){ guard->kind, guard->path, guard->path,
					      .origin = guard->origin, .is_dir = S_ISDIR(mode) });
}

static void lay_guards(struct plan *plan)
{
	size_t mount_count = plan->layout.count;
	for (size_t i = 0; plan_has_rootfs(plan) && i < plan->guarded.guard_count; i++)
		lay_guard_on_stack(plan, mount_count, &plan->guarded.guards[i]);
	for (size_t i = 0; i < mount_count; i++) {
		for (size_t j = 0; j < plan->guarded.guard_count; j++)
			lay_guard(plan, mount_count, i, &plan->guarded.guards[j]);

		const struct step *step = &plan->layout.steps[i];
		if (step->in_host)
			pin_parents(plan, plan->layout.steps[step->outer], step->path,
				    step->origin);
	}
}

/* A grant within a writable share needs no mount of its own, and a mount would cause EXDEV. */
static int merge_grant(struct plan *plan, struct step *step, const struct step *outer)
{
	if (!step_is_writable_share(outer) || step->is_layered || step->is_socket ||
	    !same(host_path(plan, outer, step->path), step->source) ||
	    (plan->identity.by_root && step->uid != outer->uid))
		return 1;
	step->kind = step->writable ? STEP_PIN : STEP_PROTECT;
	return step->kind == STEP_PROTECT || step->is_dir;
}

static int trim(struct plan *plan, struct step *step, const struct step *outer, struct error *err)
{
	(void)err;
	if (!outer)
		return 1;
	if (outer->kind > STEP_PROTECT || (step_is_cover(outer) && same(outer->path, step->path)))
		return 0;
	if (outer->kind == STEP_PROTECT && (step->kind == STEP_PIN || step->kind == STEP_PROTECT))
		return 0;
	return step->kind == STEP_SHARE ? merge_grant(plan, step, outer) : 1;
}

int plan_settle(struct plan *plan, struct error *err)
{
	return sift(plan, settle, err);
}

int plan_lay_guards(struct plan *plan, struct error *err)
{
	lay_guards(plan);
	return sift(plan, trim, err);
}
