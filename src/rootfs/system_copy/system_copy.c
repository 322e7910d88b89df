/*
 * A copy's name says all that it depends on: the format, the ids, its kind, and a stamp
 * of the host's packages. It gets that name only when it is whole, and never changes afterwards.
 */
#include "rootfs/system_copy/system_copy.h"

#include <glob.h>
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
static const char *const STAMPED[] = {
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

/* pip, npm and `make install` add folders here, which an outline must not lack. */
#define LOCAL_FOLDERS "/usr/local/{*,*/*,*/*/*}/"

static const char *const KIND_NAMES[] = {
	[SYSTEM_COPY_WHOLE] = "whole",
	[SYSTEM_COPY_BARE] = "bare",
	[SYSTEM_COPY_OUTLINE] = "outline",
};

struct copy_job {
	struct plan *plan;
	enum system_copy_kind kind;
	const char *store, *folder;
	const char *prefix; /* of the names of this kind */
	const char *name;
	int folder_fd;
};

static const char *stamp(struct plan *plan, const char *const *paths, size_t count)
{
	AUTO_TEXT struct text stats = { 0 };
	for (size_t i = 0; i < count; i++) {
		struct stat st = { 0 };
		stat(paths[i], &st);
		text_printf(&stats, "%ju %jd %jd\n", (uintmax_t)st.st_ino, (intmax_t)st.st_size,
			    (intmax_t)clock_ns(st.st_ctim));
	}
	if (plan_is_system_path(plan->host.real_home))
		text_put(&stats, plan->host.real_home);
	const char *text = pool_text(&plan->pool, &stats);
	char digest[SHA256_DIGEST_STRING_LENGTH];
	return pool_copy(&plan->pool, SHA256Data((const uint8_t *)text, strlen(text), digest),
			 STAMP_DIGITS);
}

static const char *stamp_local_folders(struct plan *plan)
{
	glob_t found = { 0 };
	if (glob(LOCAL_FOLDERS, GLOB_BRACE | GLOB_ONLYDIR, NULL, &found) == GLOB_NOSPACE)
		plan->pool.failed = true;
	const char *digest = stamp(plan, (const char *const *)found.gl_pathv, found.gl_pathc);
	globfree(&found);
	return pool_printf(&plan->pool, "%s-", digest);
}

/* The lock on the folder goes when its descriptor is closed. */
static int lock_folder(int folder_fd)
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
static int hold_earlier(const struct copy_job *job, struct pool *pool, const struct strings *names)
{
	const char *newest = NULL;
	int64_t newest_ns = INT64_MIN;
	for (size_t i = 0; i < names->count; i++) {
		struct stat st;
		if (after_prefix(names->items[i], job->prefix) &&
		    stat_exact(job->folder_fd, names->items[i], &st) == 0 &&
		    clock_ns(st.st_mtim) > newest_ns) {
			newest = names->items[i];
			newest_ns = clock_ns(st.st_mtim);
		}
	}
	return newest ? lowers_hold(path_join(pool, job->folder, newest)) : -ENOENT;
}

static int fill(const struct copy_job *job, const char *staging, const struct strings *names,
		struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_CLOSE int fd = mkdirat(job->folder_fd, staging, S_IRWXU) < 0
				    ? -errno
				    : open_exact(job->folder_fd, staging, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fail(err, fd, "make a folder");
	AUTO_CLOSE int earlier_fd = hold_earlier(job, &pool, names);

	/* The clock that files' times come from, which lags behind the fine one. */
	struct timespec began;
	clock_gettime(CLOCK_REALTIME_COARSE, &began);
	struct system_list list = { &pool, .places = json_object() };
	list.task = job->kind == SYSTEM_COPY_OUTLINE ? "preparing /usr for --sudo"
						     : "copying the system folders for --sudo";
	strings_add(&pool, &list.barred, job->plan->host.real_home);
	strings_add(&pool, &list.barred, job->store);
	if (job->kind == SYSTEM_COPY_OUTLINE)
		system_list_add_outline(&list, "/usr");
	else
		system_list_choose(&list, job->kind == SYSTEM_COPY_WHOLE);
	json_decref(list.places);
	return system_list_write(&list, &job->plan->ids, fd, earlier_fd, began, err);
}

/* Of the job's own kind, only the copy that it makes is current. */
static bool is_current(const struct copy_job *job, const char *name)
{
	return !after_prefix(name, job->prefix) &&
	       strncmp(name, job->name, strcspn(job->name, "-") + 1) == 0 &&
	       ends_with(name, strrchr(job->name, '-'));
}

/* Failing to free space is no reason not to run. */
static void sweep(const struct copy_job *job, const struct strings *names, bool takes_copies)
{
	struct plan *plan = job->plan;
	for (size_t i = 0; i < names->count; i++) {
		struct error err;
		const char *name = names->items[i];
		const char *path = path_join(&plan->pool, job->folder, name);
		bool is_leftover = name[0] == '.';
		if (is_leftover == takes_copies || (!is_leftover && is_current(job, name)))
			continue;
		if ((is_leftover ? ids_remove_tree(&plan->ids, job->folder_fd, name, &err)
				 : lowers_remove(job->store, path, &plan->ids, &err)) < 0)
			plan_notice(plan, "an old copy is still in %s: %s", job->folder, err.text);
	}
}

static int make(const struct copy_job *job, struct error *err)
{
	struct plan *plan = job->plan;
	struct strings names = { 0 };
	int status = lock_folder(job->folder_fd) ?: tree_list(&plan->pool, job->folder_fd, &names);
	if (status < 0)
		return fail(err, status, "lock and list the folder");
	if (strings_have(&names, job->name))
		return 0;

	sweep(job, &names, false);
	const char *staging = pool_printf(&plan->pool, STAGING_PREFIX "%s", job->name);
	status = fill(job, staging, &names, err);
	if (status == 0 && renameat(job->folder_fd, staging, job->folder_fd, job->name) < 0)
		status = fail(err, -errno, "name the copy");
	if (status < 0)
		ids_remove_tree(&plan->ids, job->folder_fd, staging, &(struct error){ 0 });
	else
		sweep(job, &names, true);
	if (status == 0 && job->kind != SYSTEM_COPY_OUTLINE && access(DPKG_STATUS, F_OK) < 0)
		plan_notice(
			plan,
			"this host has no dpkg, so --sudo has no package database. To install packages, add --image");
	return status;
}

int plan_find_system_copy(struct plan *plan, bool may_make, enum system_copy_kind kind,
			  const char **folder, struct error *err)
{
	struct pool *pool = &plan->pool;
	struct copy_job job = { plan, kind };
	if (plan_find_store(&plan->pool, plan, &job.store, err) < 0)
		return err->code;
	job.folder = path_join(pool, job.store, SYSTEM_COPY_FOLDER);
	job.prefix = pool_printf(pool, "v%d-%s-%s-", FORMAT_VERSION, ids_tag(pool, &plan->ids),
				 KIND_NAMES[kind]);
	job.name = pool_printf(pool, "%s%s%s", job.prefix,
			       kind == SYSTEM_COPY_OUTLINE ? stamp_local_folders(plan) : "",
			       stamp(plan, STAMPED, COUNT_OF(STAMPED)));
	*folder = path_join(pool, job.folder, job.name);
	if (pool_check(pool, err) < 0)
		return err->code;
	if (is_copy(*folder))
		return 0;
	if (!may_make)
		return fail(err, -ENOENT, "find a current copy of the system folders");

	int status = make_own_folder(job.folder);
	AUTO_CLOSE int fd = status ?: open_exact(AT_FDCWD, job.folder, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fail(err, fd, "make %s", job.folder);
	job.folder_fd = fd;
	return make(&job, err) < 0
		       ? error_prefix(err, "cannot copy the system folders to %s", job.folder)
		       : 0;
}
