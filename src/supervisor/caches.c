#include "supervisor/caches.h"

#include "base/fd.h"
#include "base/path.h"
#include "supervisor/kept.h"
#include "supervisor/rootfs.h"

#define LASTING_CACHES "caches-1" /* with the version of its format */

/* A run's layer, which goes with it. */
struct caches {
	const struct plan *plan;
	const char *layer;
	int held_fd;
};

/*
 * Without one, the writes go to memory, like those to the rest of the home folder. A cache grows by
 * downloads, and only those are worth the five folders that each overlay makes and removes on disk.
 */
static const char *make_for_run(struct caches **out, struct plan *plan)
{
	const char *store, *layer;
	struct caches *caches = pool_alloc(&plan->pool, sizeof(*caches));
	if (!caches || !plan_writes_to_disk(plan) || !network_is_used(&plan->policy->network) ||
	    plan_find_store(&plan->pool, plan, &store, &(struct error){ 0 }) < 0)
		return NULL;
	int held_fd = rootfs_make_passing(plan, store, &layer);
	if (held_fd < 0)
		return NULL;
	*caches = (struct caches){ plan, layer, held_fd };
	*out = caches;
	return layer;
}

int caches_open(struct caches **out, struct plan *plan, struct error *err)
{
	struct step *step = plan->layout.steps, *end = step + plan->layout.count;
	while (step < end && !step_is_cache(step))
		step++;
	if (step == end)
		return 0;

	const char *lasting = plan->lasting.folder;
	const char *layer =
		lasting ? path_join(&plan->pool, lasting, LASTING_CACHES) : make_for_run(out, plan);
	int status = lasting ? kept_make_folder(plan, layer) : 0;
	if (status < 0)
		return fail(err, status, "create %s", layer);
	for (; step < end; step++)
		if (step_is_cache(step))
			step->layer = layer;
	return pool_check(&plan->pool, err);
}

/* What can't be removed now is left to a later run, like the layer of one that was killed. */
void caches_close(struct caches *caches)
{
	ids_remove_tree(&caches->plan->ids, AT_FDCWD, caches->layer, &(struct error){ 0 });
	close_fd(&caches->held_fd);
}
