#include "supervisor/caches.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "changes/mount/overlay.h"
#include "supervisor/kept.h"
#include "supervisor/rootfs.h"

#define LASTING_CACHES "caches-1" /* with the version of its format */
#define HELD_MAX OVERLAY_RELEASED_MAX
#define SLOW_CLOSE_US 100

/* What a cache has in the layer even if nothing was written, after its name. */
static const char *const FOLDERS[] = { "", ".work", ".work/work", ".work/work/incompat",
				       ".work/work/incompat/volatile" };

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

	const char *lasting = plan_own_layer(plan);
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

static size_t hold_folders(const struct caches *caches, int fds[HELD_MAX])
{
	AUTO_POOL struct pool pool = { 0 };
	const struct layout *layout = &caches->plan->layout;
	size_t count = 0;
	for (const struct step *step = layout->steps; step < layout->steps + layout->count;
	     step++) {
		for (size_t i = 0; step_is_cache(step) && i < COUNT_OF(FOLDERS) && count < HELD_MAX;
		     i++) {
			const char *name = pool_printf(&pool, "%s%s", step->text, FOLDERS[i]);

			/* The kernel makes this one with no rights. No command can reach it. */
			if (same(FOLDERS[i], ".work/work") && !caches->plan->identity.by_root &&
			    fchmodat(caches->held_fd, name, 0700, 0) < 0)
				break;
			fds[count] = open_exact(caches->held_fd, name, O_PATH | O_DIRECTORY);
			count += fds[count] >= 0;
		}
	}
	return count;
}

/*
 * A removed folder is freed when it is closed. Some file systems then wait for the disk, as ext4
 * does with "discard" and no journal. After a slow close, the others are left to the background.
 */
static void close_folders(int *fds, size_t count)
{
	for (bool is_slow = false; count > 0 && !is_slow;) {
		uint64_t start_us = clock_now_us();
		close_fd(&fds[--count]);
		is_slow = clock_now_us() - start_us > SLOW_CLOSE_US;
	}
	if (count > 0)
		overlay_release(fds, count, &(int){ -1 });
}

/* What can't be removed now is left to a later run, like the layer of one that was killed. */
void caches_close(struct caches *caches)
{
	int fds[HELD_MAX + 1];
	size_t count = hold_folders(caches, fds);
	ids_remove_tree(&caches->plan->ids, AT_FDCWD, caches->layer, &(struct error){ 0 });
	fds[count++] = take_fd(&caches->held_fd);
	close_folders(fds, count);
}
