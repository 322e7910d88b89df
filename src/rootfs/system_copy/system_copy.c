/*
 * A copy's name says all that it depends on: the format, the ids, whether it has /usr, and a stamp
 * of the host's packages. It gets that name only when it is whole, and never changes afterwards.
 */
#include "rootfs/system_copy/system_copy.h"

#include <sha2.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/progress.h"
#include "base/tree.h"
#include "rootfs/system.h"
#include "rootfs/system_copy/list.h"
#include "store/lowers.h"

#define FORMAT_VERSION 1
#define STAMP_DIGITS 16
#define STAGING_PREFIX ".new-"
#define DPKG_STATUS "/var/lib/dpkg/status"

/* One of these changes when packages come or go, or apt is told of others. */
static const char *const WITNESSES[] = {
	DPKG_STATUS,
	"/var/lib/apt/lists",
	"/etc/apt/sources.list",
	"/etc/apt/sources.list.d",
	"/etc/ld.so.cache",
	"/etc/alternatives",
	"/etc/ssl/certs",
	"/usr/bin",
	"/usr/local/bin",
};

struct making {
	struct plan *plan;
	const char *store, *folder;
	const char *kind; /* how the name begins */
	const char *name;
	bool with_usr;
	int folder_fd;
};

static const char *stamp(struct plan *plan)
{
	AUTO_TEXT struct text facts = { 0 };
	for (size_t i = 0; i < COUNT_OF(WITNESSES); i++) {
		struct stat st = { 0 };
		stat(WITNESSES[i], &st);
		text_printf(&facts, "%ju %jd %jd\n", (uintmax_t)st.st_ino, (intmax_t)st.st_size,
			    (intmax_t)clock_ns(st.st_ctim));
	}
	if (plan_is_system_path(plan->host.real_home))
		text_put(&facts, plan->host.real_home);
	const char *text = pool_text(&plan->pool, &facts);
	char digest[SHA256_DIGEST_STRING_LENGTH];
	return pool_copy(&plan->pool, SHA256Data((const uint8_t *)text, strlen(text), digest),
			 STAMP_DIGITS);
}

/* The lock on the folder goes when its descriptor is closed. */
static int take_turn(int folder_fd)
{
	if (flock(folder_fd, LOCK_EX | LOCK_NB) == 0)
		return 0;
	struct progress progress = { "waiting for another hutch to copy the system folders" };
	progress_add(&progress, 0);
	int status = flock(folder_fd, LOCK_EX) < 0 ? -errno : 0;
	progress_end(&progress);
	return status;
}

static bool is_copy(const char *path)
{
	struct stat st;
	return stat_exact(AT_FDCWD, path, &st) == 0 && S_ISDIR(st.st_mode);
}

/* Holds the newest copy of the same kind, if there is one. */
static int hold_earlier(const struct making *making, struct pool *pool, const struct strings *names)
{
	const char *newest = NULL;
	int64_t newest_ns = INT64_MIN;
	for (size_t i = 0; i < names->count; i++) {
		struct stat st;
		if (after_prefix(names->items[i], making->kind) &&
		    stat_exact(making->folder_fd, names->items[i], &st) == 0 &&
		    clock_ns(st.st_mtim) > newest_ns) {
			newest = names->items[i];
			newest_ns = clock_ns(st.st_mtim);
		}
	}
	return newest ? lowers_hold(path_join(pool, making->folder, newest)) : -ENOENT;
}

static int fill(const struct making *making, const char *staging, const struct strings *names,
		struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int fd =
		mkdirat(making->folder_fd, staging, S_IRWXU) < 0
			? -errno
			: open_exact(making->folder_fd, staging, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fail(err, fd, "make a folder");
	AUTO_CLOSE int earlier_fd = hold_earlier(making, &pool, names);

	/* The clock that files' times come from, which lags behind the fine one. */
	struct timespec began;
	clock_gettime(CLOCK_REALTIME_COARSE, &began);
	struct system_list list = { &pool, .places = json_object() };
	strings_add(&pool, &list.barred, making->plan->host.real_home);
	strings_add(&pool, &list.barred, making->store);
	system_list_choose(&list, making->with_usr);
	json_decref(list.places);
	return system_list_write(&list, &making->plan->ids, fd, earlier_fd, began, err);
}

/* Though it may be of another kind. */
static bool is_current(const struct making *making, const char *name)
{
	return strncmp(name, making->name, strcspn(making->name, "-") + 1) == 0 &&
	       ends_with(name, strrchr(making->name, '-'));
}

/* Failing to free space is no reason not to run. */
static void sweep(const struct making *making, const struct strings *names, bool takes_copies)
{
	struct plan *plan = making->plan;
	for (size_t i = 0; i < names->count; i++) {
		struct error err;
		const char *name = names->items[i];
		const char *path = path_join(&plan->pool, making->folder, name);
		bool is_leftover = name[0] == '.';
		if (is_leftover == takes_copies || (!is_leftover && is_current(making, name)))
			continue;
		if ((is_leftover ? ids_remove_tree(&plan->ids, making->folder_fd, name, &err)
				 : lowers_remove(making->store, path, &plan->ids, &err)) < 0)
			plan_notice(plan, "an old copy is still in %s: %s", making->folder,
				    err.text);
	}
}

static int make(const struct making *making, struct error *err)
{
	struct plan *plan = making->plan;
	struct strings names = { 0 };
	int status =
		take_turn(making->folder_fd) ?: tree_list(&plan->pool, making->folder_fd, &names);
	if (status < 0)
		return fail(err, status, "lock and list the folder");
	if (strings_have(&names, making->name))
		return 0;

	sweep(making, &names, false);
	const char *staging = pool_printf(&plan->pool, STAGING_PREFIX "%s", making->name);
	status = fill(making, staging, &names, err);
	if (status == 0 &&
	    renameat(making->folder_fd, staging, making->folder_fd, making->name) < 0)
		status = fail(err, -errno, "name the copy");
	if (status < 0)
		ids_remove_tree(&plan->ids, making->folder_fd, staging, &(struct error){ 0 });
	else
		sweep(making, &names, true);
	if (status == 0 && access(DPKG_STATUS, F_OK) < 0)
		plan_notice(
			plan,
			"this host has no dpkg, so --sudo has no package database. To install packages, add --image");
	return status;
}

int plan_find_system_copy(struct plan *plan, bool may_make, bool with_usr, const char **folder,
			  struct error *err)
{
	struct pool *pool = &plan->pool;
	struct making making = { plan, .with_usr = with_usr };
	if (plan_find_store(&plan->pool, plan, &making.store, err) < 0)
		return err->code;
	making.folder = path_join(pool, making.store, SYSTEM_COPY_FOLDER);
	making.kind = pool_printf(pool, "v%d-%s-%s-", FORMAT_VERSION, ids_tag(pool, &plan->ids),
				  with_usr ? "whole" : "bare");
	making.name = pool_printf(pool, "%s%s", making.kind, stamp(plan));
	*folder = path_join(pool, making.folder, making.name);
	if (pool_check(pool, err) < 0)
		return err->code;
	if (is_copy(*folder))
		return 0;
	if (!may_make)
		return fail(err, -ENOENT, "find a current copy of the system folders");

	int status = make_own_folder(making.folder);
	AUTO_CLOSE int fd = status ?: open_exact(AT_FDCWD, making.folder, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fail(err, fd, "make %s", making.folder);
	making.folder_fd = fd;
	return make(&making, err) < 0
		       ? error_prefix(err, "cannot copy the system folders to %s", making.folder)
		       : 0;
}
