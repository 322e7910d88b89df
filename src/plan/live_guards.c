#include "plan/live_guards.h"

#include "plan/parts.h"

/* A copy that has room to grow, as pool_grow() expects. */
static void *copy_array(struct pool *pool, const void *items, size_t count, size_t size)
{
	void *copy = count > 0 ? pool_grow(pool, NULL, count, size) : NULL;
	return copy ? memcpy(copy, items, count * size) : NULL;
}

int live_guards_open(struct live_guards *live, const struct plan *plan, struct error *err)
{
	struct pool pool = { 0 };
	struct layout layout = plan->layout;
	struct guarded own = plan->guarded;
	layout.steps = copy_array(&pool, layout.steps, layout.count, sizeof(*layout.steps));
	own.copies = copy_array(&pool, own.copies, own.copy_count, sizeof(*own.copies));
	own.privates = copy_array(&pool, own.privates, own.private_count, sizeof(*own.privates));
	own.trees = copy_array(&pool, own.trees, own.tree_count, sizeof(*own.trees));
	*live = pool.failed ? (struct live_guards){ plan, pool }
			    : (struct live_guards){ plan, pool, layout, own, plan->lasting };
	return pool_check(&pool, err);
}

bool live_guards_have(const struct live_guards *live, const struct step *cover)
{
	for (const struct step *step = live->layout.steps;
	     step < live->layout.steps + live->layout.count; step++)
		if (same(step->path, cover->path)
			    ? step->kind >= cover->kind
			    : step->kind > STEP_PROTECT && path_within(cover->path, step->path))
			return true;
	return false;
}

static void lay_guard(struct live_guards *live, struct step share, struct guard guard)
{
	struct pool *pool = &live->pool;
	const char *below = share.kind == STEP_SHARE ? path_below(guard.path, share.source) : NULL;
	if (!below || !below[0] ||
	    (guard.kind <= STEP_PROTECT && (!share.writable || share.is_layered)))
		return;
	struct step cover = { guard.kind, path_join(pool, share.path, below), guard.path,
			      guard.text, guard.origin };
	const struct step *there = layout_step_at(&live->layout, cover.path);
	if (live_guards_have(live, &cover) || (there->requested && same(there->path, cover.path)) ||
	    (!step_is_cover(there) && !same(there->path, share.path)))
		return;
	layout_add(&live->pool, &live->layout, cover);
	while (share.writable && !same(cover.path = path_parent(pool, cover.path), share.path) &&
	       !pool->failed) {
		cover = (struct step){ STEP_PIN, cover.path, path_parent(pool, cover.source),
				       .origin = guard.origin, .is_dir = true };
		if (!live_guards_have(live, &cover))
			layout_add(&live->pool, &live->layout, cover);
	}
}

static bool has_guard(const struct layout *layout, struct guard guard)
{
	for (const struct step *step = layout->steps; step < layout->steps + layout->count; step++)
		if (step_is_cover(step) && step->kind >= min_u64(guard.kind, STEP_REDIRECT) &&
		    same(step->source, guard.path))
			return true;
	return false;
}

void live_guards_add(struct live_guards *live, struct guard guard, struct pool *pool,
		     struct strings *files)
{
	if (has_guard(&live->layout, guard))
		return;
	guard.path = pool_string(&live->pool, guard.path);
	guard.origin.label = pool_string(&live->pool, guard.origin.label);
	guard.text = guard.text ? pool_string(&live->pool, guard.text) : NULL;
	if (guard.kind == STEP_REDIRECT) {
		const char *text = guard.text;
		guard = guarded_add_private_copy(&live->pool, &live->guarded, &live->layout, guard);
		files_add(pool, files, guard.text, text);
	}
	for (size_t i = 0, count = live->layout.count; i < count; i++)
		lay_guard(live, live->layout.steps[i], guard);
	live_guards_describe(live, pool, files);
}

static const char *keep(struct live_guards *live, const char *text)
{
	return text ? pool_string(&live->pool, text) : NULL;
}

/* Renewals need the mounts in order, each with the index of the one that holds it. */
static void insert_mount(struct live_guards *live, struct step share)
{
	struct layout old = live->lasting.mounts, *new = &live->lasting.mounts;
	size_t place = 0;
	share.outer = (size_t)(layout_step_at(&old, share.path) - old.steps);
	while (place < old.count && path_compare(old.steps[place].path, share.path) < 0)
		place++;
	new->steps = NULL;
	new->count = 0;
	for (size_t i = 0; i <= old.count; i++) {
		struct step step = i == place ? share : old.steps[i - (i > place)];
		step.outer += step.outer >= place;
		layout_add(&live->pool, new, step);
	}
}

void live_guards_take_share(struct live_guards *live, const struct plan *trial, const char *path)
{
	for (size_t i = 0; i < trial->layout.count; i++) {
		struct step step = trial->layout.steps[i];
		if (!path_within(step.path, path))
			continue;
		step.path = keep(live, step.path);
		step.source = keep(live, step.source);
		step.text = keep(live, step.text);
		step.origin.label = keep(live, step.origin.label);
		layout_add(&live->pool, &live->layout, step);
		if (live->lasting.folder && !step_is_cover(&step))
			insert_mount(live, step);
	}
}

void live_guards_describe(const struct live_guards *live, struct pool *pool, struct strings *files)
{
	AUTO_TEXT struct text guide = { 0 };
	plan_write_guide(live->plan, &live->layout, &live->guarded, &guide);
	files_add(pool, files, PLAN_GUIDE_FOLDER "/README", pool_text(pool, &guide));
	for (size_t i = 0; i < live->guarded.tree_count; i++) {
		const struct tree *tree = &live->guarded.trees[i];
		AUTO_TEXT struct text ignores = { 0 };
		plan_write_ignores(live->plan, &live->layout, tree, &ignores);
		files_add(pool, files, tree->ignore_path, pool_text(pool, &ignores));
	}
}

void live_guards_close(struct live_guards *live)
{
	for (size_t i = 0; i < live->guarded.copy_count; i++)
		pool_free(&live->guarded.copies[i].pool);
	pool_free(&live->pool);
}
