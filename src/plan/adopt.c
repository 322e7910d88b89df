/* Makes the guards of a renewal the live ones. */
#include "plan/core/builder.h"
#include "plan/renewal.h"

static const char *config_text(struct pool *pool, const struct gitconfig *config)
{
	AUTO_TEXT struct text text = { 0 };
	gitconfig_write(config, &text);
	return pool_text(pool, &text);
}

static struct config_copy *find_copy(const struct guarded *guarded, const char *host_path)
{
	for (size_t i = 0; i < guarded->copy_count; i++)
		if (same(guarded->copies[i].host_path, host_path))
			return &guarded->copies[i];
	return NULL;
}

/* A copy stays as the commands have left it, until the user changes the host's while none runs. */
static void take_copy(struct live_guards *live, struct renewal *renewal,
		      const struct config_copy *found)
{
	struct pool *scratch = &renewal->now.pool;
	struct config_copy *copy = find_copy(&live->guarded, found->host_path);
	const char *host = config_text(scratch, &found->host),
		   *shown = config_text(scratch, &found->shown);
	if (copy && (!renewal->was_empty || path_holder(copy->host_path, &live->plan->layered) ||
		     same(host, config_text(scratch, &copy->host))))
		return;
	struct config_copy *copies = copy ? live->guarded.copies
					  : pool_grow(&live->pool, live->guarded.copies,
						      live->guarded.copy_count, sizeof(*copy));
	if (!copies)
		return;
	live->guarded.copies = copies;
	if (!copy) {
		copy = &copies[live->guarded.copy_count++];
		*copy = (struct config_copy){ pool_string(&live->pool, found->host_path),
					      pool_string(&live->pool, found->scratch_path) };
	}
	pool_free(&copy->pool);
	copy->host = copy->shown = (struct gitconfig){ 0 };
	struct error ignored;
	gitconfig_parse(&copy->pool, pool_string(&copy->pool, host), strlen(host), &copy->host,
			&ignored);
	gitconfig_parse(&copy->pool, pool_string(&copy->pool, shown), strlen(shown), &copy->shown,
			&ignored);
	files_add(scratch, &renewal->files, path_join(scratch, "/", copy->scratch_path), shown);
}

static void drop_copies(struct live_guards *live, const struct plan *now)
{
	size_t kept = 0;
	for (size_t i = 0; i < live->guarded.copy_count; i++)
		if (find_copy(&now->guarded, live->guarded.copies[i].host_path))
			live->guarded.copies[kept++] = live->guarded.copies[i];
		else
			pool_free(&live->guarded.copies[i].pool);
	live->guarded.copy_count = kept;
}

static void announce(struct renewal *renewal, const struct step *cover)
{
	struct pool *pool = &renewal->now.pool;
	enum origin_kind origin = cover->origin.kind;
	const char *notice = NULL;
	if (cover->kind >= STEP_BLANK)
		notice = pool_printf(pool,
				     "%s is new or has changed, and is hidden from now on (%s)",
				     cover->source, cover->origin.label);
	else if (cover->kind == STEP_PROTECT && !renewal->was_empty &&
		 (origin == ORIGIN_GIT_HOOKS || origin == ORIGIN_GIT_CONFIG))
		notice = pool_printf(
			pool,
			"%s is read-only from now on (%s), but a service could write it until now. Look at it before you run git there",
			cover->source, cover->origin.label);
	if (notice)
		strings_add_new(pool, &renewal->notices, notice);
}

bool renewal_must_lift(const struct live_guards *live, const struct renewal *renewal)
{
	const struct layout *old = &live->layout, *new = &renewal->now.layout;
	bool differs = old->count != new->count;
	for (size_t i = 0; !differs && i < old->count; i++)
		differs = old->steps[i].kind != new->steps[i].kind ||
			  !same(old->steps[i].path, new->steps[i].path) ||
			  !same(old->steps[i].text ?: "", new->steps[i].text ?: "");
	return differs && renewal->was_empty;
}

static void free_kept(struct renewal_pools *pools)
{
	while (pools->count > 0)
		pool_free(&pools->items[--pools->count]);
}

/* The copies of git config are the live guards' own, since they outlast a renewal. */
static void replace(struct live_guards *live, const struct plan *now)
{
	drop_copies(live, now);
	struct guarded guarded = now->guarded;
	guarded.copies = live->guarded.copies;
	guarded.copy_count = live->guarded.copy_count;
	live->guarded = guarded;
	live->layout = now->layout;
}

static bool add_tree(struct live_guards *live, const struct tree *tree)
{
	for (size_t i = 0; i < live->guarded.tree_count; i++)
		if (same(live->guarded.trees[i].top, tree->top))
			return false;
	struct tree *trees = pool_grow(&live->pool, live->guarded.trees, live->guarded.tree_count,
				       sizeof(*tree));
	if (trees) {
		trees[live->guarded.tree_count++] = *tree;
		live->guarded.trees = trees;
	}
	return true;
}

/* Returns whether anything was added. */
static bool extend(struct live_guards *live, const struct plan *now)
{
	size_t count = live->layout.count;
	for (const struct step *step = now->layout.steps;
	     step < now->layout.steps + now->layout.count; step++)
		if (step_is_cover(step) && !live_guards_have(live, step))
			layout_add(&live->pool, &live->layout, *step);
	bool has_grown = live->layout.count > count;
	for (size_t i = 0; i < now->guarded.tree_count; i++)
		has_grown |= add_tree(live, &now->guarded.trees[i]);
	return has_grown;
}

static bool keep(struct renewal_pools *pools, struct pool pool)
{
	if (pools->count == pools->room) {
		struct pool *items =
			pool_grow(&pools->own, pools->items, pools->count, sizeof(pool));
		if (!items)
			return false;
		pools->items = items;
		pools->room++;
	}
	pools->items[pools->count++] = pool;
	return true;
}

/* The live guards come to point into the renewal's pool, which is kept until they no longer do. */
void renewal_adopt(struct live_guards *live, struct renewal *renewal, struct renewal_pools *pools)
{
	struct plan *now = &renewal->now;
	const struct guarded *found = &now->guarded;
	bool has_changed = renewal_must_lift(live, renewal);
	for (size_t i = 0; i < now->layout.count; i++)
		if (step_is_cover(&now->layout.steps[i]) &&
		    !live_guards_have(live, &now->layout.steps[i]))
			announce(renewal, &now->layout.steps[i]);
	for (size_t i = 0; i < found->copy_count; i++)
		take_copy(live, renewal, &found->copies[i]);
	for (size_t i = 0; i < found->private_count; i++)
		files_add(&now->pool, &renewal->files,
			  path_join(&now->pool, "/", found->privates[i].scratch_path),
			  found->privates[i].shown);

	if (renewal->was_empty) {
		replace(live, now);
		free_kept(pools);
	} else {
		has_changed = extend(live, now);
	}
	if (has_changed)
		live_guards_describe(live, &now->pool, &renewal->files);

	pool_free(&pools->spare);
	bool is_in_use = renewal->was_empty || has_changed;
	if (!is_in_use || !keep(pools, now->pool))
		pools->spare = now->pool;
	live->pool.failed |= now->pool.failed || pools->own.failed;
}

void renewal_pools_free(struct renewal_pools *pools)
{
	free_kept(pools);
	pool_free(&pools->spare);
	pool_free(&pools->own);
}
