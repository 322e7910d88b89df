#include "supervisor/cover_watch.h"

#include <sched.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/helper.h"
#include "base/path.h"
#include "init/cover.h"

/* The host may save again while we cover; a host that never stops ends the run. */
#define ROUNDS_MAX 100

static void close_folders(struct cover_watch *watch)
{
	while (watch->folder_count > 0)
		close_fd(&watch->folder_fds[--watch->folder_count]);
}

static void watch_folder(struct cover_watch *watch, const char *path)
{
	if (watch->folder_count == WATCH_FOLDERS_MAX) {
		watch->must_poll = true;
		return;
	}
	AUTO_CLOSE int fd = open_beneath(watch->handles->root_fd, path, O_RDONLY | O_DIRECTORY);
	if (fd == -ENOENT)
		return;
	if (fd < 0 || fcntl(fd, F_SETSIG, WATCH_SIGNAL) < 0 ||
	    fcntl(fd, F_NOTIFY, DN_CREATE | DN_MULTISHOT) < 0)
		watch->must_poll = true;
	else
		watch->folder_fds[watch->folder_count++] = take_fd(&fd);
}

/* Every folder from each cover up to its share, since any of them may be replaced. */
void cover_watch_folders(struct cover_watch *watch)
{
	close_folders(watch);
	watch->must_poll = false;

	AUTO_POOL struct pool pool = { 0 };
	struct strings folders = { 0 };
	const struct layout *layout = &watch->guards->layout;
	for (size_t i = 0; i < layout->count && !watch->must_poll; i++) {
		if (!step_is_cover(&layout->steps[i]))
			continue;
		const char *folder = path_parent(&pool, layout->steps[i].path);
		while (strings_add_new(&pool, &folders, folder) && !pool.failed) {
			watch_folder(watch, folder);
			const struct step *holder = layout_step_at(layout, folder);
			if (!same(holder->path, folder))
				folder = path_parent(&pool, folder);
		}
	}
	watch->must_poll |= pool.failed;
}

/* Returns 1 if step `index` has lost its cover. */
static int inspect(struct cover_watch *watch, size_t index, struct error *err)
{
	const struct step *step = &watch->guards->layout.steps[index];
	AUTO_CLOSE int fd =
		open_exact(watch->handles->root_fd, step->path + 1, O_PATH | O_NOFOLLOW);
	if (fd == -ENOENT || fd == -ENOTDIR)
		return 0;

	struct statx st;
	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, COVER_PIN_STATX, &st) < 0)
		return fail(err, fd < 0 ? fd : -errno, "tell whether %s is still covered",
			    step->source);
	if (step->kind != STEP_PIN && watch->watched[index].inode == UINT64_MAX) {
		watch->watched[index].inode = 0;
		return 1;
	}

	/* A file that is renamed into its place may bring a cover of another kind along. */
	if (step->kind != STEP_PIN)
		return !(st.stx_attributes & STATX_ATTR_MOUNT_ROOT) ||
		       (step->kind == STEP_REDIRECT && !S_ISLNK(st.stx_mode));

	/* A pin can't be seen from the view. File systems reuse inode numbers at once. */
	struct watched *watched = &watch->watched[index];
	uint64_t born_ns = (uint64_t)st.stx_btime.tv_sec * 1000000000 + st.stx_btime.tv_nsec;
	bool changed = watched->inode != st.stx_ino || watched->born_ns != born_ns;

	/* At first sight, it may have been replaced since init pinned it. */
	if (!watched->inode)
		changed = !cover_has_pinned(watch->handles->scratch_fd, &st);
	watched->inode = st.stx_ino;
	watched->born_ns = born_ns;
	return changed;
}

/* Init can mount no more than the command can, so a helper from outside does it. */
static int enter(const struct cover_watch *watch, struct error *err)
{
	const struct handles *handles = watch->handles;
	if (setns(handles->user_namespace_fd, CLONE_NEWUSER) < 0 ||
	    setns(handles->mount_namespace_fd, CLONE_NEWNS) < 0)
		return fail(err, -errno, "enter the sandbox to restore a cover");
	return identity_assume(&watch->guards->plan->identity, err);
}

static int lift_from_inside(void *context, struct error *err)
{
	const struct cover_watch *watch = context;
	return enter(watch, err)
		       ?: cover_lift_all(watch->handles->scratch_fd, watch->handles->root_fd,
					 &watch->guards->layout, err);
}

static int cover_from_inside(void *context, struct error *err)
{
	const struct cover_watch *watch = context;
	const struct handles *handles = watch->handles;
	int status = enter(watch, err);
	const struct layout *layout = &watch->guards->layout;
	for (size_t i = 0; status == 0 && i < layout->count; i++)
		if (watch->watched[i].needs_cover)
			status = cover_apply(handles->scratch_fd, handles->root_fd, layout, i, err);
	return status;
}

static bool has_covers(const struct layout *layout, const struct step *share)
{
	for (size_t i = 0; i < layout->count; i++)
		if (step_is_cover(&layout->steps[i]) &&
		    path_within(layout->steps[i].path, share->path) &&
		    !same(layout->steps[i].path, share->path))
			return true;
	return false;
}

/* Covers are found by their paths, and the command can rename a private folder that leads to a
 * share. Its covers would then seem to be needed no more. */
static int check_place(const struct cover_watch *watch, const struct step *share, struct error *err)
{
	if (share->kind != STEP_SHARE || !share->is_dir || share->trusted || share->in_host ||
	    !has_covers(&watch->guards->layout, share))
		return 0;
	AUTO_CLOSE int fd =
		open_exact(watch->handles->root_fd, share->path[1] ? share->path + 1 : ".", O_PATH);
	struct statx st;
	if (fd >= 0 && statx(fd, "", AT_EMPTY_PATH, STATX_INO, &st) == 0 &&
	    (st.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
	    (share->is_layered || step_is_cache(share) || st.stx_ino == share->ino))
		return 0;
	if (fd < 0 && fd != -ENOENT && fd != -ENOTDIR && fd != -ELOOP)
		return fail(err, fd, "tell whether %s is still covered", share->source);
	return refuse(err,
		      "%s was moved inside the sandbox, where its secrets can't be kept covered",
		      share->path);
}

/* Returns how many covers are missing. */
static int inspect_all(struct cover_watch *watch, struct error *err)
{
	int missing = 0;
	const struct layout *layout = &watch->guards->layout;
	for (size_t i = 0; i < layout->count; i++) {
		int status = step_is_cover(&layout->steps[i])
				     ? inspect(watch, i, err)
				     : check_place(watch, &layout->steps[i], err);
		if (status < 0)
			return status;
		watch->watched[i].needs_cover = status > 0;
		watch->watched[i].was_replaced |= status > 0;
		missing += status;
	}
	return missing;
}

int cover_watch_check(struct cover_watch *watch, struct error *err)
{
	for (int round = 0; round < ROUNDS_MAX; round++) {
		int missing = inspect_all(watch, err);
		if (missing <= 0)
			return missing;

		/* A file that changes again under the helper's hands shows up in the next round. */
		int status = helper_run(
			(struct helper){ cover_from_inside, watch, .is_vfork = true }, err);
		if (status < 0 && status != -ENOENT)
			return status;
		cover_watch_folders(watch);
	}
	return refuse(err, "a hidden or protected file is replaced faster than it can be covered");
}

int cover_watch_start(struct cover_watch *watch, const struct live_guards *guards,
		      const struct handles *handles, struct error *err)
{
	*watch = (struct cover_watch){ .handles = handles };
	watch->watched = pool_alloc(&watch->pool, guards->layout.count * sizeof(struct watched));
	if (!watch->watched)
		return pool_check(&watch->pool, err);
	watch->guards = guards;
	cover_watch_folders(watch);
	return cover_watch_check(watch, err);
}

int cover_watch_lift(struct cover_watch *watch, struct error *err)
{
	return cover_watch_check(watch, err)
		       ?: helper_run((struct helper){ lift_from_inside, watch, .is_vfork = true },
				     err);
}

int cover_watch_extend(struct cover_watch *watch, size_t old_count, struct error *err)
{
	size_t count = watch->guards->layout.count;
	struct pool pool = { 0 };
	struct watched *watched = pool_alloc(&pool, count * sizeof(*watched));
	if (!watched) {
		watch->guards = NULL;
		return pool_check(&pool, err);
	}
	memcpy(watched, watch->watched, old_count * sizeof(*watched));
	pool_free(&watch->pool);
	watch->pool = pool;
	watch->watched = watched;

	/* No file has this inode, so a new cover counts as missing, even at a mount's top. */
	for (size_t i = old_count; i < count; i++)
		watched[i].inode = UINT64_MAX;
	int status = cover_watch_check(watch, err);
	cover_watch_folders(watch);
	cover_watch_forget(watch, old_count);
	return status;
}

void cover_watch_forget(struct cover_watch *watch, size_t first)
{
	for (size_t i = first; watch->guards && i < watch->guards->layout.count; i++)
		watch->watched[i].was_replaced = false;
}

void cover_watch_report(struct cover_watch *watch, struct result *result)
{
	for (size_t i = 0; watch->guards && i < watch->guards->layout.count; i++) {
		const struct step *step = &watch->guards->layout.steps[i];
		if (!watch->watched[i].was_replaced || (step->kind == STEP_PIN && step->is_dir))
			continue;
		watch->watched[i].was_replaced = false;
		result_deny(result, ACTION_COVERED_AGAIN, step->source,
			    "%s was replaced during the run, and covered again. For a moment, the "
			    "command could %s it",
			    step->source, step->kind <= STEP_PROTECT ? "change" : "read or change");
	}
}

void cover_watch_close(struct cover_watch *watch)
{
	close_folders(watch);
	pool_free(&watch->pool);
	watch->guards = NULL;
}
