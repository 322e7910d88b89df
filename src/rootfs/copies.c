/*
 * A copy gets its name only when it is whole, and never changes afterwards. Parallel starts don't
 * wait for each other: each makes one, and the first is kept.
 */
#include "rootfs/copies.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/random.h"
#include "base/tree.h"
#include "store/lowers.h"

#define TRIES 3
#define RENEWAL_NS (INT64_C(7) * 24 * 3600 * 1000000000)

/* Not in /run/user or /dev/shm, which a logout empties beneath the sandboxes that still run. */
const char *copies_folder(struct pool *pool)
{
	return pool_printf(pool, "/var/tmp/hutch-etc-%u", geteuid());
}

/*
 * A copy is not synced to the disk, so none is used after a restart. Nor is an old one, from which
 * a cleaner of /var/tmp may have taken files. systemd's spares a folder that is held.
 */
const char *copies_stamp(struct pool *pool, const struct text *sources)
{
	char boot_id[64] = "";
	read_small(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot_id, sizeof(boot_id));
	const char *parts[] = { HUTCH_VERSION, boot_id,
				pool_printf(pool, "%jd", (intmax_t)(clock_real_ns() / RENEWAL_NS)),
				pool_text(pool, sources) };
	return plan_digest(pool, &(struct strings){ parts, COUNT_OF(parts) });
}

/* What a sandbox still uses is held, and stays. */
static void sweep(struct pool *pool, const struct copy *copy)
{
	struct strings others = { 0 };
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, copy->folder);
	for (const char *name; (name = dir_next(&dir));)
		if (after_prefix(name, copy->family) && !after_prefix(name, copy->prefix))
			strings_add(pool, &others, path_join(pool, copy->folder, name));
	for (size_t i = 0; others.count > copy->spare_count && i < others.count; i++)
		lowers_remove(copy->folder, others.items[i], &(struct ids){ 0 },
			      &(struct error){ 0 });
}

/* Returns a descriptor that holds the copy, or -ENOENT if another start got in the way. */
static int make(const struct copy *copy, const char *path, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *staging = pool_printf(&pool, "%s/.new-%s", copy->folder, random_hex(&pool, 8));
	if (pool_check(&pool, err) < 0)
		return err->code;
	AUTO_CLOSE int fd = make_own_folder(staging) ?: lowers_hold(staging);
	if (fd < 0)
		return fail(err, fd, "make a folder in %s", copy->folder);

	int status = copy->write(copy->context, fd, err);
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

int copies_use(struct plan *plan, const struct copy *copy, struct resolved *found,
	       struct error *err)
{
	struct rootfs *root = &plan->root;
	*found = (struct resolved){ pool_printf(&plan->pool, "%s/%s%s", copy->folder, copy->prefix,
						copy->name) };
	if (pool_check(&plan->pool, err) < 0)
		return err->code;

	int status =
		root->copy_count < COUNT_OF(root->copy_fds) ? claim_folder(copy->folder) : -EMFILE;
	if (status < 0)
		return fail(err, status, "keep a copy in %s", copy->folder);
	AUTO_CLOSE int fd = -ENOENT;
	for (int i = 0; fd == -ENOENT && i < TRIES; i++)
		if ((fd = lowers_hold(found->path)) == -ENOENT)
			fd = make(copy, found->path, err);
	if (fd < 0 || fstat(fd, &found->st) < 0)
		return fail(err, fd < 0 ? fd : -errno, "make a copy in %s", copy->folder);
	if (found->st.st_uid != geteuid())
		return refuse(err, "%s is another user's", found->path);
	root->copy_fds[root->copy_count++] = take_fd(&fd);
	return 0;
}
