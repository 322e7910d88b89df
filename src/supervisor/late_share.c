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
#include "supervisor/late_write.h"

#define STAGED "staged" /* in the scratch tmpfs */

struct late_share {
	struct supervisor *supervisor;
	struct step share;
	struct layout covers;     /* their paths start at the share */
	struct step outer;        /* the mount that is to hold it */
	struct strings way;       /* the names that lead from that to it */
	struct late_write *write; /* NULL for one that is read-only */
	int tree_fd;
};

/* For a plan that has only been begun, and so has its grants in their order. */
static struct step last_grant(const struct plan *trial)
{
	const struct step *step = trial->layout.steps + trial->layout.count - 1;
	while (!step->requested)
		step--;
	return *step;
}

static int refuse_overlap(const struct step *share, const char *other, const char *label,
			  struct error *err)
{
	return refuse_as(err, ERROR_UNSUPPORTED,
			 "%s %s overlaps %s (%s), so it can be given only at a start",
			 share->origin.label, share->source, other, label);
}

/* What hutch has put there by itself, and a start with that share would have left out. */
static bool gives_way(const struct step *step, const struct step *share)
{
	bool is_plain = step->kind == STEP_SHARE
				? same(step->source, step->path)
				: step->kind == STEP_FILE || step->kind == STEP_LINK;
	return is_plain && !step->requested && !step->writable && !share->writable &&
	       same(share->source, share->path) && !same(step->path, share->path);
}

/* What is in view would be hidden, and the workspace's guards are not laid at a second place. */
static int check_overlaps(const struct live_guards *live, const struct step *share,
			  struct error *err)
{
	const struct step *step = live->layout.steps, *end = step + live->layout.count;
	for (; step < end; step++)
		if (path_within(step->path, share->path) && !gives_way(step, share))
			return refuse_overlap(share, step->path, step->origin.label, err);
	const struct strings *writable = &live->plan->writable;
	for (size_t i = 0; i < writable->count; i++)
		if (path_within(writable->items[i], share->source) ||
		    path_within(share->source, writable->items[i]))
			return refuse_overlap(share, writable->items[i], "writable", err);
	step = layout_step_at(&live->layout, share->path);
	return step->kind > STEP_KEPT ? refuse_overlap(share, step->path, step->origin.label, err)
				      : 0;
}

/* Those that gave way show the host's files now, and must be guarded as such. They keep their
 * places, since others are known by their indexes. */
static void note_given_way(struct layout *layout, const struct step *share)
{
	for (struct step *step = layout->steps; step < layout->steps + layout->count; step++)
		if (path_within(step->path, share->path) && gives_way(step, share))
			*step = (struct step){ STEP_SHARE,
					       step->path,
					       step->path,
					       .origin = FROM("--read"),
					       .is_dir = step->is_dir,
					       .outer = step->outer };
}

/* Takes the share's covers from a plan that has it. */
static int find_covers(struct late_share *late, struct plan *plan, struct error *err)
{
	const struct step *share = &late->share;
	bool is_shared = false;
	late->covers = (struct layout){ .is_nested = plan->layout.is_nested };
	for (size_t i = 0; i < plan->layout.count; i++) {
		struct step step = plan->layout.steps[i];
		const char *below = path_below(step.path, share->path);
		if (!below)
			continue;
		if (!below[0] && step.kind == STEP_SHARE && same(step.source, share->source)) {
			is_shared = true;
			continue;
		}
		if (!below[0] || !step_is_cover(&step))
			return refuse_overlap(share, step.path, step.origin.label, err);
		step.path = path_join(&plan->pool, "/", below);
		layout_add(&plan->pool, &late->covers, step);
	}
	return is_shared ? pool_check(&plan->pool, err)
			 : refuse_overlap(share, share->path, "hidden, or shared already", err);
}

static int find_way(struct late_share *late, struct pool *pool, struct error *err)
{
	late->outer = *layout_step_at(&late->supervisor->guards.layout, late->share.path);
	if (late->outer.kind == STEP_SEALED &&
	    late->supervisor->spec.template.kind == TEMPLATE_COPY)
		return refuse_as(
			err, ERROR_UNSUPPORTED,
			"this run shares its read-only root with other jobs, so %s can't appear there. Give it a place in /tmp, as with SOURCE:/tmp/NAME",
			late->share.path);
	char *rest = (char *)pool_string(pool, path_below(late->share.path, late->outer.path));
	for (const char *name; !pool->failed && (name = strsep(&rest, "/"));)
		strings_add(pool, &late->way, name);
	return pool_check(pool, err);
}

/* Covers are renewed by their paths, so the command must not be able to move the share. */
static int pin_in_place(int scratch_fd, int outer_fd, const char *name, int fd)
{
	struct stat pinned, there = { 0 };
	int status = cover_pin(scratch_fd, fd) ?: stat_exact(outer_fd, name, &there);
	if (status < 0 || fstat(fd, &pinned) < 0)
		return status ?: -errno;
	return pinned.st_ino == there.st_ino ? 0 : -EBUSY;
}

/* The command may have put a link on the way, and none is followed. A sealed folder can be written
 * only where it lies in the scratch tmpfs. */
static int make_place(const struct late_share *late)
{
	const struct handles *handles = &late->supervisor->handles;
	bool is_sealed = late->outer.kind == STEP_SEALED;
	AUTO_CLOSE int fd =
		is_sealed ? open_exact(handles->scratch_fd, late->outer.source, O_PATH)
			  : open_exact(handles->root_fd,
				       late->outer.path[1] ? late->outer.path + 1 : ".", O_PATH);
	for (size_t i = 0; fd >= 0 && i < late->way.count; i++) {
		const char *name = late->way.items[i];
		if (late->share.is_dir || i + 1 < late->way.count)
			mkdirat(fd, name, 0755);
		else
			mknodat(fd, name, S_IFREG | 0444, 0);
		AUTO_CLOSE int outer_fd = take_fd(&fd);
		fd = open_exact(outer_fd, name, O_PATH);
		int status = fd < 0 || is_sealed
				     ? 0
				     : pin_in_place(handles->scratch_fd, outer_fd, name, fd);
		if (status < 0)
			return status;
	}
	const struct step *outer =
		layout_step_at(&late->supervisor->guards.layout, late->share.path);
	if (fd >= 0 && step_has_underlay(outer))
		underlay_refresh(handles->root_fd, outer);
	return fd < 0 ? fd : open_exact(handles->root_fd, late->share.path + 1, O_PATH);
}

/* Replaces the tree by a copy that has the covers. Under --nested, the kernel would not move it. */
static int cover_out_of_sight(struct late_share *late, struct error *err)
{
	int scratch_fd = late->supervisor->handles.scratch_fd, tree_fd = late->tree_fd;
	if (late->covers.count == 0)
		return 0;
	mkdirat(scratch_fd, STAGED, 0700);
	int status = fchdir(scratch_fd) < 0 ? -errno : mount_attach(tree_fd, scratch_fd, STAGED);
	if (status < 0)
		return fail(err, status, "mount %s", late->share.path);
	for (size_t i = 0; status == 0 && i < late->covers.count; i++)
		status = cover_apply(scratch_fd, tree_fd, &late->covers, i, err);
	if (status == 0 && (late->tree_fd = mount_clone(tree_fd, "", 0)) < 0)
		status = fail(err, late->tree_fd, "mount %s", late->share.path);
	umount2(STAGED, MNT_DETACH);
	return status;
}

/* The helper shares our memory, but not our descriptors. An ordinary user can clone the host's
 * mounts only from a copy that the sandbox's user namespace owns. */
static int mount_from_inside(void *argument, struct error *err)
{
	struct late_share own = *(const struct late_share *)argument, *late = &own;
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
	if (cover_out_of_sight(late, err) < 0)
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
static void keep_guarded(const struct late_share *late, const struct plan *trial)
{
	struct supervisor *supervisor = late->supervisor;
	struct live_guards *live = &supervisor->guards;
	size_t count = live->layout.count;
	struct error err;
	live_guards_take_share(live, late->write ? &late->write->plan : trial, late->share.path);
	note_given_way(&live->layout, &late->share);
	if (live->lasting.folder)
		note_given_way(&live->lasting.mounts, &late->share);
	if ((late->write && late_write_keep(late->write, supervisor, trial, &err) < 0) ||
	    pool_check(&live->pool, &err) < 0 ||
	    cover_watch_extend(&supervisor->cover_watch, count, &err) < 0)
		supervisor_abort(supervisor, &err);
}

static int guard_writes(struct late_share *late, const struct plan *trial, struct error *err)
{
	struct supervisor *supervisor = late->supervisor;
	if (late_write_check(supervisor, trial, &late->share, err) < 0)
		return err->code;
	if (!(late->write = pool_alloc(&supervisor->pool, sizeof(*late->write))))
		return pool_check(&supervisor->pool, err);
	if (late_write_begin(late->write, supervisor, trial, &late->share, err) < 0)
		return err->code;
	return find_covers(late, &late->write->plan, err);
}

static int add_share(struct late_share *late, struct plan *trial, struct error *err)
{
	const struct supervisor *supervisor = late->supervisor;
	late->share = last_grant(trial);
	if (check_overlaps(&supervisor->guards, &late->share, err) < 0)
		return err->code;
	trial->lasting.folder = supervisor->plan->lasting.folder;
	trial->lasting.passing = supervisor->plan->lasting.passing;
	trial->lasting.sealed = supervisor->plan->lasting.sealed;
	trial->draft->result_path = supervisor->request->result_path;
	if (plan_base(trial, err) < 0 || plan_complete(trial, err) < 0 ||
	    find_covers(late, trial, err) < 0 || find_way(late, &trial->pool, err) < 0 ||
	    (late->share.writable && guard_writes(late, trial, err) < 0) ||
	    mount_share(late, err) < 0)
		return err->code;
	keep_guarded(late, trial);
	return 0;
}

/* A trial for the whole run repeats what its start has said. */
static void take_notices(const struct late_share *late, const struct plan *trial,
			 struct strings *notices)
{
	struct pool *pool = &late->supervisor->pool;
	const struct strings *own =
		late->write ? &late->write->plan.notices : &(struct strings){ 0 };
	for (size_t i = 0; i < trial->notices.count; i++)
		if (strstr(trial->notices.items[i], late->share.source))
			strings_add_new(pool, notices, pool_string(pool, trial->notices.items[i]));
	for (size_t i = 0; i < own->count; i++)
		if (!strings_have(&trial->notices, own->items[i]))
			strings_add_new(pool, notices, own->items[i]);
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
	int status = plan_begin(&trial, &policy, err) ?: pool_check(&trial.pool, err);
	status = status ?: add_share(&late, &trial, err);
	if (status == 0)
		take_notices(&late, &trial, notices);
	else if (late.write)
		late_write_drop(late.write);
	plan_free(&trial);
	return status;
}
