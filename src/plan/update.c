#include "plan/update.h"

#include "plan/core/builder.h"

static const char *config_text(struct pool *pool, const struct gitconfig *config)
{
	AUTO_TEXT struct text text = { 0 };
	gitconfig_write(config, &text);
	return pool_text(pool, &text);
}

static struct config_copy *find_copy(const struct plan *plan, const char *host_path)
{
	for (size_t i = 0; i < plan->copy_count; i++)
		if (same(plan->copies[i].host_path, host_path))
			return &plan->copies[i];
	return NULL;
}

static void add_file(struct pool *pool, struct strings *files, const char *path, const char *text)
{
	strings_add(pool, files, path);
	strings_add(pool, files, text);
}

/* A copy stays as the commands have left it, until the user changes the host's while none runs. */
static void take_copy(struct plan *plan, struct renewal *renewal, const struct config_copy *found)
{
	struct pool *scratch = &renewal->now.pool;
	struct config_copy *copy = find_copy(plan, found->host_path);
	const char *host = config_text(scratch, &found->host),
		   *shown = config_text(scratch, &found->shown);
	if (copy && (!renewal->was_empty || path_holder(copy->host_path, &plan->layered) ||
		     same(host, config_text(scratch, &copy->host))))
		return;
	struct config_copy *copies =
		copy ? plan->copies
		     : pool_grow(&plan->pool, plan->copies, plan->copy_count, sizeof(*copy));
	if (!copies)
		return;
	plan->copies = copies;
	if (!copy) {
		copy = &copies[plan->copy_count++];
		*copy = (struct config_copy){ pool_string(&plan->pool, found->host_path),
					      pool_string(&plan->pool, found->scratch_path) };
	}
	pool_free(&copy->pool);
	copy->host = copy->shown = (struct gitconfig){ 0 };
	struct error ignored;
	gitconfig_parse(&copy->pool, pool_string(&copy->pool, host), strlen(host), &copy->host,
			&ignored);
	gitconfig_parse(&copy->pool, pool_string(&copy->pool, shown), strlen(shown), &copy->shown,
			&ignored);
	add_file(scratch, &renewal->files, path_join(scratch, "/", copy->scratch_path), shown);
}

static void drop_copies(struct plan *plan, const struct plan *now)
{
	size_t kept = 0;
	for (size_t i = 0; i < plan->copy_count; i++)
		if (find_copy(now, plan->copies[i].host_path))
			plan->copies[kept++] = plan->copies[i];
		else
			pool_free(&plan->copies[i].pool);
	plan->copy_count = kept;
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

static void announce(struct plan *plan, const struct step *cover, bool was_empty)
{
	if (cover->kind >= STEP_BLANK)
		plan_notice(plan, "%s is new or has changed, and is hidden from now on (%s)",
			    cover->source, cover->origin);
	else if (cover->kind == STEP_PROTECT && !was_empty &&
		 listed((const char *const[]){ "git hooks", "git config", NULL }, cover->origin))
		plan_notice(
			plan,
			"%s is read-only from now on (%s), but a service could write it until now. Look at it before you run git there",
			cover->source, cover->origin);
}

bool plan_must_lift(const struct plan *plan, const struct renewal *renewal)
{
	const struct layout *old = &plan->layout, *new = &renewal->now.layout;
	bool differs = old->count != new->count;
	for (size_t i = 0; !differs && i < old->count; i++)
		differs = old->steps[i].kind != new->steps[i].kind ||
			  !same(old->steps[i].path, new->steps[i].path) ||
			  !same(old->steps[i].text ?: "", new->steps[i].text ?: "");
	return differs && renewal->was_empty;
}

static void free_pools(struct late *late)
{
	while (late->pool_count > 0)
		pool_free(&late->pools[--late->pool_count]);
}

static void replace(struct plan *plan, const struct plan *now)
{
	drop_copies(plan, now);
	plan->layout = now->layout;
	plan->guards = now->guards;
	plan->guard_count = now->guard_count;
	plan->trees = now->trees;
	plan->tree_count = now->tree_count;
	plan->privates = now->privates;
	plan->private_count = now->private_count;
	plan->missing = now->missing;
	plan->named = now->named;
	free_pools(&plan->late);
}

static bool add_tree(struct plan *plan, const struct tree *tree)
{
	for (size_t i = 0; i < plan->tree_count; i++)
		if (same(plan->trees[i].top, tree->top))
			return false;
	struct tree *trees = pool_grow(&plan->pool, plan->trees, plan->tree_count, sizeof(*tree));
	if (trees) {
		trees[plan->tree_count++] = *tree;
		plan->trees = trees;
	}
	return true;
}

/* Returns whether anything was added. */
static bool extend(struct plan *plan, const struct plan *now)
{
	size_t count = plan->layout.count;
	for (const struct step *step = now->layout.steps;
	     step < now->layout.steps + now->layout.count; step++)
		if (step_is_cover(step) && !is_covered(plan, step))
			plan_add(plan, *step);
	bool has_grown = plan->layout.count > count;
	for (size_t i = 0; i < now->tree_count; i++)
		has_grown |= add_tree(plan, &now->trees[i]);
	return has_grown;
}

static void add_guides(const struct plan *plan, struct pool *pool, struct strings *files)
{
	AUTO_TEXT struct text guide = { 0 };
	plan_write_guide(plan, &guide);
	add_file(pool, files, PLAN_GUIDE_FOLDER "/README", pool_text(pool, &guide));
	for (const struct tree *tree = plan->trees; tree < plan->trees + plan->tree_count; tree++) {
		AUTO_TEXT struct text ignores = { 0 };
		plan_write_ignores(plan, tree, &ignores);
		add_file(pool, files, tree->ignore_path, pool_text(pool, &ignores));
	}
}

/* The plan comes to point into the renewal's pool, which it keeps until it no longer does. */
void plan_adopt(struct plan *plan, struct renewal *renewal)
{
	struct plan *now = &renewal->now;
	struct late *late = &plan->late;
	bool has_changed = plan_must_lift(plan, renewal);
	for (const struct step *step = now->layout.steps;
	     step < now->layout.steps + now->layout.count; step++)
		if (step_is_cover(step) && !is_covered(plan, step))
			announce(plan, step, renewal->was_empty);
	for (size_t i = 0; i < now->copy_count; i++)
		take_copy(plan, renewal, &now->copies[i]);
	for (size_t i = 0; i < now->private_count; i++)
		add_file(&now->pool, &renewal->files,
			 path_join(&now->pool, "/", now->privates[i].scratch_path),
			 now->privates[i].shown);
	if (renewal->was_empty)
		replace(plan, now);
	else
		has_changed = extend(plan, now);
	if (has_changed)
		add_guides(plan, &now->pool, &renewal->files);

	pool_free(&late->spare);
	struct pool *pools =
		!renewal->was_empty && !has_changed ? NULL
		: late->pool_count < late->pool_room
			? late->pools
			: pool_grow(&plan->pool, late->pools, late->pool_count, sizeof(*pools));
	plan->pool.failed |= now->pool.failed;
	if (!pools) {
		late->spare = now->pool;
		return;
	}
	late->pools = pools;
	pools[late->pool_count++] = now->pool;
	late->pool_room = max_u64(late->pool_room, late->pool_count);
}

static void lay_late(struct plan *plan, struct step share, struct guard guard)
{
	struct pool *pool = &plan->pool;
	const char *below = share.kind == STEP_SHARE ? path_below(guard.path, share.source) : NULL;
	if (!below || !below[0] ||
	    (guard.kind <= STEP_PROTECT && (!share.writable || share.is_layered)))
		return;
	struct step cover = { guard.kind, path_join(pool, share.path, below), guard.path,
			      guard.text, guard.origin };
	const struct step *there = plan_step_at(plan, cover.path);
	if (is_covered(plan, &cover) || (there->requested && same(there->path, cover.path)) ||
	    (!step_is_cover(there) && !same(there->path, share.path)))
		return;
	plan_add(plan, cover);
	while (share.writable && !same(cover.path = path_parent(pool, cover.path), share.path) &&
	       !pool->failed) {
		cover = (struct step){ STEP_PIN, cover.path, path_parent(pool, cover.source),
				       .origin = guard.origin, .is_dir = true };
		if (!is_covered(plan, &cover))
			plan_add(plan, cover);
	}
}

void plan_add_late_guard(struct plan *plan, struct guard guard, struct pool *pool,
			 struct strings *files)
{
	for (const struct step *step = plan->layout.steps;
	     step < plan->layout.steps + plan->layout.count; step++)
		if (step_is_cover(step) && step->kind >= min_u64(guard.kind, STEP_REDIRECT) &&
		    same(step->source, guard.path))
			return;
	guard.path = pool_string(&plan->pool, guard.path);
	guard.origin = pool_string(&plan->pool, guard.origin);
	guard.text = guard.text ? pool_string(&plan->pool, guard.text) : NULL;
	if (guard.kind == STEP_REDIRECT) {
		const char *text = guard.text;
		guard = plan_add_private_copy(plan, guard.path, guard.origin, text);
		add_file(pool, files, guard.text, text);
	}
	for (size_t i = 0, count = plan->layout.count; i < count; i++)
		lay_late(plan, plan->layout.steps[i], guard);
	add_guides(plan, pool, files);
}

void plan_free_late(struct plan *plan)
{
	free_pools(&plan->late);
	pool_free(&plan->late.spare);
}

void plan_save_mounts(struct plan *plan)
{
	struct late *late = &plan->late;
	size_t bytes = plan->layout.count * sizeof(struct step);
	struct step *steps = plan->lasting_folder ? pool_alloc(&plan->pool, bytes) : NULL;
	late->fixed = steps ? pool_alloc(&plan->pool, plan->guard_count * sizeof(struct guard) + 1)
			    : NULL;
	if (!late->fixed)
		return;
	late->mounts =
		(struct layout){ memcpy(steps, plan->layout.steps, bytes), plan->layout.count };
	for (size_t i = 0; i < plan->guard_count; i++)
		if (!plan->guards[i].is_surveyed)
			late->fixed[late->fixed_count++] = plan->guards[i];
}

void plan_note_layers(struct plan *plan)
{
	const struct layout *mounts = &plan->late.mounts;
	for (struct step *mount = mounts->steps; mount < mounts->steps + mounts->count; mount++) {
		for (const struct step *step = plan->layout.steps;
		     step < plan->layout.steps + plan->layout.count; step++) {
			if (step->is_layered && same(step->path, mount->path)) {
				mount->layer = step->layer;
				mount->is_overlay = step->is_overlay;
			}
		}
	}
}
