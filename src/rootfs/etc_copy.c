/* A copy's name is "vFORMAT-STAMP-BARRED". */
#include "rootfs/etc_copy.h"

#include "rootfs/copies.h"
#include "rootfs/etc_contents.h"

#define FORMAT_VERSION 1
#define COPIES "etc" /* in the state folder */

struct etc_copy {
	struct etc_choice choice;
	const char *folder;
	const char *prefix; /* of the names of current copies */
};

static int write_contents(const void *choice, int folder_fd, struct error *err)
{
	return etc_contents_write(choice, folder_fd, err);
}

/* Lays the copy beneath `step`. A new one also clears away whatever else is old in its folder. */
static int use(struct plan *plan, const struct etc_copy *etc, struct step *step, struct error *err)
{
	const struct copy copy = { .folder = etc->folder,
				   .prefix = etc->prefix,
				   .name = plan_digest(&plan->pool, &etc->choice.barred),
				   .family = "",
				   .write = write_contents,
				   .context = &etc->choice };
	struct resolved found;
	if (copies_use(plan, &copy, &found, err) < 0)
		return error_prefix(err, "/etc");
	struct strings lowers = { 0 };
	strings_add(&plan->pool, &lowers, found.path);
	step->lowers = lowers.items;
	step->dev = found.st.st_dev;
	step->ino = found.st.st_ino;
	return pool_check(&plan->pool, err);
}

static int use_in_store(struct plan *plan, struct etc_copy *copy, struct step *step,
			struct error *err)
{
	const char *store;
	if (plan_find_store(&plan->pool, plan, &store, err) < 0)
		return err->code;
	copy->folder = path_join(&plan->pool, store, COPIES);
	return use(plan, copy, step, err);
}

static bool is_shared_part(const struct step *step)
{
	return step->kind == STEP_SHARE && path_within(step->path, "/etc");
}

int plan_etc_copy(struct plan *plan, struct error *err)
{
	struct pool *pool = &plan->pool;
	struct layout *layout = &plan->layout;
	struct etc_copy *copy = pool_alloc(pool, sizeof(*copy));
	if (!copy)
		return pool_check(pool, err);
	for (const struct step *step = layout->steps; step < layout->steps + layout->count; step++)
		if (is_shared_part(step))
			strings_add(pool,
				    step->is_dir ? &copy->choice.barred : &copy->choice.needed,
				    step->path);
	AUTO_TEXT struct text sources = { 0 };
	etc_contents_stamp(&copy->choice, &sources);
	copy->folder = copies_folder(pool);
	copy->prefix = pool_printf(pool, "v%d-%s-", FORMAT_VERSION, copies_stamp(pool, &sources));

	struct step etc = { STEP_SEALED, "/etc", "etc", .origin = FROM_SYSTEM };
	int status = use(plan, copy, &etc, err);
	if (status < 0 && !error_is_transient(status))
		status = use_in_store(plan, copy, &etc, err);
	if (status < 0) {
		debug_log_step(plan->draft->debug, "plan", err->text);
		return error_is_transient(status) ? status : 0;
	}
	size_t kept = 0;
	for (size_t i = 0; i < layout->count; i++)
		if (!is_shared_part(&layout->steps[i]) || layout->steps[i].is_dir)
			layout->steps[kept++] = layout->steps[i];
	layout->count = kept;
	plan_add(plan, etc);
	plan->draft->etc_copy = copy;
	return 0;
}

int plan_etc_hides(struct plan *plan, struct error *err)
{
	struct etc_copy *copy = plan->draft->etc_copy;
	const struct strings *hidden = &plan->draft->hidden;
	size_t count = copy->choice.barred.count;
	for (size_t i = 0; i < hidden->count; i++)
		if (path_within(hidden->items[i], "/etc"))
			strings_add(&plan->pool, &copy->choice.barred, hidden->items[i]);
	for (size_t i = 0; copy->choice.barred.count > count && i < plan->layout.count; i++) {
		struct step *step = &plan->layout.steps[i];
		if (step_has_underlay(step)) {
			step->is_base = false; /* so init builds the root afresh */
			return use(plan, copy, step, err);
		}
	}
	return 0;
}
