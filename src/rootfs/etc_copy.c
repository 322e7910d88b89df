/*
 * A copy's name is "vFORMAT-STAMP-BARRED". It gets that name only when it is whole, and never
 * changes afterwards. Parallel starts don't wait for each other: each makes one, and the first is
 * kept.
 */
#include "rootfs/etc_copy.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/random.h"
#include "base/tree.h"
#include "rootfs/etc_contents.h"
#include "store/lowers.h"

#define FORMAT_VERSION 1
#define COPIES "etc" /* in the state folder */
#define TRIES 3
#define RENEWAL_NS (INT64_C(7) * 24 * 3600 * 1000000000)

struct etc_copy {
	struct etc_choice choice;
	const char *folder;
	const char *prefix; /* of the names of current copies */
};

/* Not in /run/user or /dev/shm, which a logout empties beneath the sandboxes that still run. */
const char *etc_copy_folder(struct pool *pool)
{
	return pool_printf(pool, "/var/tmp/hutch-etc-%u", geteuid());
}

/*
 * A copy is not synced to the disk, so none is used after a restart. Nor is an old one, from which
 * a cleaner of /var/tmp may have taken files. systemd's spares a folder that is held.
 */
static const char *stamp(struct pool *pool, const struct etc_choice *choice)
{
	AUTO_TEXT struct text text = { 0 };
	char boot_id[64] = "";
	read_small(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot_id, sizeof(boot_id));
	etc_contents_stamp(choice, &text);
	const char *parts[] = { HUTCH_VERSION, boot_id,
				pool_printf(pool, "%jd", (intmax_t)(clock_real_ns() / RENEWAL_NS)),
				pool_text(pool, &text) };
	return plan_digest(pool, &(struct strings){ parts, COUNT_OF(parts) });
}

/* What a sandbox still uses is held, and stays. */
static void sweep(struct pool *pool, const struct etc_copy *copy)
{
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, copy->folder);
	for (const char *name; (name = dir_next(&dir));)
		if (!after_prefix(name, copy->prefix))
			lowers_remove(copy->folder, path_join(pool, copy->folder, name),
				      &(struct ids){ 0 }, &(struct error){ 0 });
}

/* Returns a descriptor that holds the copy, or -ENOENT if another start got in the way. */
static int make(const struct etc_copy *copy, const char *path, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *staging = pool_printf(&pool, "%s/.new-%s", copy->folder, random_hex(&pool, 8));
	if (pool_check(&pool, err) < 0)
		return err->code;
	AUTO_CLOSE int fd = make_own_folder(staging) ?: lowers_hold(staging);
	if (fd < 0)
		return fail(err, fd, "make a folder in %s", copy->folder);

	int status = etc_contents_write(&copy->choice, fd, err);
	if (status == 0 && (fchmod(fd, 0755) < 0 ||
			    renameat2(AT_FDCWD, staging, AT_FDCWD, path, RENAME_NOREPLACE) < 0))
		status = fail(err, errno == EEXIST ? -ENOENT : -errno, "make %s", path);
	if (status < 0) {
		tree_remove(AT_FDCWD, staging);
		return status;
	}
	sweep(&pool, copy);
	return take_fd(&fd);
}

/* Anyone could have made a folder of that name in /var/tmp. */
static int claim_folder(const char *path)
{
	struct stat st;
	int status = stat_exact(AT_FDCWD, path, &st);
	if (status == -ENOENT)
		status = make_own_folder(path) ?: stat_exact(AT_FDCWD, path, &st);
	if (status == 0 && (st.st_uid != geteuid() || st.st_mode & (S_IWGRP | S_IWOTH)))
		return -EPERM;
	return status;
}

/* Finds or makes the copy, holds it for as long as the plan lasts, and lays it beneath `step`. */
static int use(struct plan *plan, const struct etc_copy *copy, struct step *step, struct error *err)
{
	struct pool *pool = &plan->pool;
	const char *path = pool_printf(pool, "%s/%s%s", copy->folder, copy->prefix,
				       plan_digest(pool, &copy->choice.barred));
	struct strings lowers = { 0 };
	strings_add(pool, &lowers, path);
	if (pool_check(pool, err) < 0)
		return err->code;

	int status = claim_folder(copy->folder);
	if (status < 0)
		return fail(err, status, "keep a copy of /etc in %s", copy->folder);
	AUTO_CLOSE int fd = -ENOENT;
	for (int i = 0; fd == -ENOENT && i < TRIES; i++)
		if ((fd = lowers_hold(path)) == -ENOENT)
			fd = make(copy, path, err);
	struct stat st;
	if (fd < 0 || fstat(fd, &st) < 0)
		return fail(err, fd < 0 ? fd : -errno, "copy /etc to %s", copy->folder);
	if (st.st_uid != geteuid())
		return refuse(err, "%s is another user's", path);

	step->lowers = lowers.items;
	step->dev = st.st_dev;
	step->ino = st.st_ino;
	if (plan->root.holds_etc)
		close_fd(&plan->root.etc_fd);
	plan->root.etc_fd = take_fd(&fd);
	plan->root.holds_etc = true;
	return 0;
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
	copy->folder = etc_copy_folder(pool);
	copy->prefix = pool_printf(pool, "v%d-%s-", FORMAT_VERSION, stamp(pool, &copy->choice));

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
