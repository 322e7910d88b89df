#include "supervisor/late_share.h"

#include <sched.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/helper.h"
#include "base/path.h"
#include "init/cover.h"
#include "init/mounts.h"
#include "init/underlay.h"
#include "plan/stages.h"
#include "policy/paths.h"

#define STAGED "staged" /* in the scratch tmpfs */

struct late_share {
	const struct supervisor *supervisor;
	struct step share;
	struct layout covers; /* their paths start at the share */
	struct strings way;   /* the names that lead to it */
	const char *from;     /* where those start: a sealed folder in the scratch tmpfs, or NULL
				 for the root */
	int tree_fd;
};

static const struct step *find_new(const struct layout *trial, const struct layout *live)
{
	for (const struct step *step = trial->steps; step < trial->steps + trial->count; step++) {
		const struct step *there = layout_step_at(live, step->path);
		if (step->kind == STEP_SHARE && step->requested && !step->writable &&
		    !(there->requested && same(there->path, step->path)))
			return step;
	}
	return NULL;
}

/* What is in view would be hidden, and the workspace's guards are not laid at a second place. */
static bool overlaps(const struct live_guards *live, const struct step *share)
{
	enum step_kind outer = layout_step_at(&live->layout, share->path)->kind;
	for (size_t i = 0; i < live->layout.count; i++)
		if (path_within(live->layout.steps[i].path, share->path))
			return true;
	for (size_t i = 0; i < live->plan->writable.count; i++)
		if (path_within(live->plan->writable.items[i], share->source) ||
		    path_within(share->source, live->plan->writable.items[i]))
			return true;
	return outer > STEP_KEPT;
}

static int choose(struct late_share *late, struct plan *trial, struct error *err)
{
	const struct live_guards *live = &late->supervisor->guards;
	const struct step *share = find_new(&trial->layout, &live->layout);
	bool fits = share && !overlaps(live, share);
	for (size_t i = 0; fits && i < trial->layout.count; i++) {
		struct step cover = trial->layout.steps[i];
		const char *below = path_below(cover.path, share->path);
		if (!below || &trial->layout.steps[i] == share)
			continue;
		fits = below[0] && cover.kind >= STEP_BLANK;
		cover.path = path_join(&trial->pool, "/", below);
		layout_add(&trial->pool, &late->covers, cover);
	}
	if (!fits)
		return refuse_as(
			err, ERROR_UNSUPPORTED,
			"that --read overlaps what the sandbox already shows or hides, so it can be given only at a start");

	late->share = *share;
	const struct step *outer = layout_step_at(&live->layout, share->path);
	late->from = outer->kind == STEP_SEALED ? outer->source : NULL;
	char *rest = (char *)pool_string(&trial->pool,
					 path_below(share->path, late->from ? outer->path : "/"));
	for (const char *name; !trial->pool.failed && (name = strsep(&rest, "/"));)
		strings_add(&trial->pool, &late->way, name);
	return pool_check(&trial->pool, err);
}

/* The command may have put a link on the way, and none is followed. */
static int make_place(const struct late_share *late)
{
	const struct handles *handles = &late->supervisor->handles;
	AUTO_CLOSE int fd = late->from ? open_exact(handles->scratch_fd, late->from, O_PATH)
				       : open_exact(handles->root_fd, ".", O_PATH);
	for (size_t i = 0; fd >= 0 && i < late->way.count; i++) {
		if (late->share.is_dir || i + 1 < late->way.count)
			mkdirat(fd, late->way.items[i], 0755);
		else
			mknodat(fd, late->way.items[i], S_IFREG | 0444, 0);
		AUTO_CLOSE int outer_fd = take_fd(&fd);
		fd = open_exact(outer_fd, late->way.items[i], O_PATH);
	}
	const struct step *outer =
		layout_step_at(&late->supervisor->guards.layout, late->share.path);
	if (fd >= 0 && step_has_underlay(outer))
		underlay_refresh(handles->root_fd, outer);
	return fd < 0 ? fd : open_exact(handles->root_fd, late->share.path + 1, O_PATH);
}

static int cover_out_of_sight(const struct late_share *late, int tree_fd, struct error *err)
{
	int scratch_fd = late->supervisor->handles.scratch_fd;
	if (late->covers.count == 0)
		return 0;
	mkdirat(scratch_fd, STAGED, 0700);
	int status = mount_attach(tree_fd, scratch_fd, STAGED);
	if (status < 0)
		return fail(err, status, "mount %s", late->share.path);
	for (size_t i = 0; status == 0 && i < late->covers.count; i++)
		status = cover_apply(scratch_fd, tree_fd, &late->covers, i, err);
	return status;
}

/* An ordinary user can clone the host's mounts only from a copy that the sandbox's user namespace
 * owns. */
static int mount_from_inside(void *argument, struct error *err)
{
	struct late_share *late = argument;
	const struct handles *handles = &late->supervisor->handles;
	if (setns(handles->user_namespace_fd, CLONE_NEWUSER) < 0 ||
	    (late->tree_fd < 0 && unshare(CLONE_NEWNS) < 0))
		return fail(err, -errno, "enter the sandbox");
	if (late->tree_fd < 0 && (late->tree_fd = mount_clone_share(&late->share, err)) < 0)
		return err->code;
	if (setns(handles->mount_namespace_fd, CLONE_NEWNS) < 0)
		return fail(err, -errno, "enter the sandbox");
	if (identity_assume(&late->supervisor->plan->identity, err) < 0)
		return err->code;

	AUTO_CLOSE int place_fd = make_place(late);
	if (place_fd < 0)
		return fail(err, place_fd, "make a place for %s in the sandbox", late->share.path);
	if (cover_out_of_sight(late, late->tree_fd, err) < 0)
		return err->code;
	int status = mount_attach(late->tree_fd, place_fd, "");
	return status < 0 ? fail(err, status, "mount %s", late->share.path) : 0;
}

static int mount_share(struct late_share *late, struct error *err)
{
	const struct identity *identity = &late->supervisor->plan->identity;
	struct owner_map map = { .fd = -1 };
	late->tree_fd =
		identity->by_root ? identity_clone_share(identity, &late->share, &map, err) : -1;
	close_fd(&map.fd);
	int status =
		identity->by_root && late->tree_fd < 0
			? err->code
			: helper_run((struct helper){ mount_from_inside, late, .is_vfork = true },
				     err);
	close_fd(&late->tree_fd);
	return status;
}

/* From now on its covers are watched, and renewed, like the others. */
static void keep_guarded(struct supervisor *supervisor, const struct late_share *late,
			 const struct plan *trial)
{
	struct live_guards *live = &supervisor->guards;
	size_t count = live->layout.count;
	struct error err;
	live_guards_take_share(live, trial, late->share.path);
	if (pool_check(&live->pool, &err) < 0 ||
	    cover_watch_extend(&supervisor->cover_watch, count, &err) < 0)
		supervisor_abort(supervisor, &err);
}

int late_share_add(struct supervisor *supervisor, const struct policy *next,
		   struct strings *notices, struct error *err)
{
	const struct tier_abilities *tier = policy_tier(next);
	if (tier->has_guest || !tier->has_namespaces)
		return refuse_as(err, ERROR_UNSUPPORTED,
				 "under --isolation %s, --read can be given only at a start",
				 tier->name);

	/* A stream can't be read twice, and needs no guard. */
	struct policy policy = *next;
	policy.env_files = (struct strings){ 0 };
	for (size_t i = 0; i < next->env_files.count; i++)
		if (!paths_is_stream(next->env_files.items[i]))
			strings_add(&supervisor->pool, &policy.env_files, next->env_files.items[i]);
	if (pool_check(&supervisor->pool, err) < 0)
		return err->code;

	struct plan trial;
	struct late_share late = { supervisor };
	int status = plan_begin(&trial, &policy, err);
	trial.lasting.folder = supervisor->plan->lasting.folder;
	status = status ?: plan_base(&trial, err) ?: plan_complete(&trial, err);
	status = status ?: choose(&late, &trial, err) ?: mount_share(&late, err);
	if (status == 0)
		keep_guarded(supervisor, &late, &trial);
	for (size_t i = 0; status == 0 && i < trial.notices.count; i++)
		if (strstr(trial.notices.items[i], late.share.source))
			strings_add(&supervisor->pool, notices,
				    pool_string(&supervisor->pool, trial.notices.items[i]));
	plan_free(&trial);
	return status;
}
