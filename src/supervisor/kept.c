#include "supervisor/kept.h"

#include <sys/file.h>
#include <unistd.h>

#include "base/path.h"
#include "base/records.h"
#include "base/tree.h"
#include "changes/mount/overlay.h"
#include "init/nodes.h"
#include "net/login/agent_files.h"
#include "plan/inherit/inherit.h"
#include "store/layer.h"

#define POINTS_SUFFIX                                                                              \
	".points" /* beside a kept folder: the files that were made in it as mount points */
#define MERGED_SUFFIX ".inherited" /* the settings that were last merged into its files */

struct kept_folder {
	const char *source;
	int fd;                   /* as the command sees it; it has a shared lock */
	int mount_fd, context_fd; /* of an overlay; or -1 */
};

struct kept {
	struct kept_folder folders[POLICY_KEEPS_MAX + 1];
	size_t count;
	int init_pidfd;
};

/* By a command with --sudo, to another of its users. */
static bool is_given_away(const struct plan *plan, const char *path)
{
	struct stat st;
	return plan->identity.has_sudo && plan->ids.has_range && lstat(path, &st) == 0 &&
	       st.st_uid - plan->ids.first_uid < IDS_COUNT;
}

int kept_make_folder(struct plan *plan, const char *path)
{
	const struct identity *identity = &plan->identity;
	int status = make_own_folder(path_parent(&plan->pool, path));
	if (status == 0 && mkdir(path, 0700) < 0 && errno != EEXIST)
		return -errno;
	if (status == 0 && identity->by_root && !is_given_away(plan, path) &&
	    lchown(path, identity->host_uid, identity->host_gid) < 0)
		return -errno;
	return status;
}

/* A program would take one that is left for an empty settings file, and could not write it. */
static void remove_points(int kept_fd, json_t *points)
{
	const char *path;
	json_t *value;
	json_object_foreach (points, path, value) {
		struct stat st;
		AUTO_CLOSE int fd = tree_open_parent(kept_fd, path, O_PATH);
		if (tree_stat(fd, path_name(path), &st) == 0 && st.st_mode == NODES_POINT_MODE &&
		    st.st_size == 0)
			unlinkat(fd, path_name(path), 0);
	}
	json_object_clear(points);
}

/* Removing a mount point would take the mount from a run that overlaps with this one. */
static int renew_points(struct plan *plan, size_t index, int fd, int all_fd, struct error *err)
{
	const struct layout *layout = &plan->layout;
	const struct step *kept = &layout->steps[index];
	const char *name = pool_printf(&plan->pool, "%s" POINTS_SUFFIX, path_name(kept->source));
	json_t *points = records_load(all_fd, name, err) ?: json_object();
	bool had_points = json_object_size(points) > 0;
	if (had_points && flock(fd, LOCK_EX | LOCK_NB) == 0)
		remove_points(fd, points);
	flock(fd, LOCK_SH);
	for (const struct step *step = kept + 1; step < layout->steps + layout->count; step++)
		if (step->outer == index && !step->is_dir && step->kind != STEP_LINK)
			records_set(&plan->pool, points, path_below(step->path, kept->path), "");
	int status = had_points || json_object_size(points) > 0
			     ? records_save(all_fd, name, points, false, err)
			     : 0;
	json_decref(points);
	return status;
}

static int renew_settings(struct plan *plan, const struct step *kept, int fd, int all_fd,
			  struct error *err)
{
	const char *name = pool_printf(&plan->pool, "%s" MERGED_SUFFIX, path_name(kept->source));
	json_t *before = records_load(all_fd, name, err) ?: json_object(),
	       *merged = json_copy(before);
	int status = plan_inherit_into_kept(plan, kept, fd, merged, err);
	if (status == 0 && !json_equal(merged, before))
		status = records_save(all_fd, name, merged, false, err);
	json_decref(before);
	json_decref(merged);
	return status;
}

static int mount_overlay(const struct kept *kept, struct kept_folder *folder, struct plan *plan,
			 struct step *step, struct error *err)
{
	const char *work = pool_printf(&plan->pool, "%s" LAYER_WORK, step->source);
	if (mkdir(work, 0700) < 0 && errno != EEXIST)
		return fail(err, -errno, "create %s", work);
	step->is_overlay = true;
	step->layer = step->source;
	const struct overlay overlay = { &plan->identity,
					 kept->init_pidfd,
					 step,
					 step->source,
					 work,
					 plan->lasting.passing && !plan->policy->name };
	folder->mount_fd = overlay_mount(&overlay, &folder->context_fd, err);
	return folder->mount_fd < 0 ? error_prefix(err, "the sealed layers of %s", step->path) : 0;
}

/* One that the command has given to another of its users may be closed to us. */
static int open_top(const struct kept_folder *folder)
{
	bool is_overlay = folder->mount_fd >= 0;
	int fd = is_overlay ? open_exact(folder->mount_fd, ".", O_RDONLY | O_DIRECTORY)
			    : open_exact(AT_FDCWD, folder->source, O_RDONLY | O_DIRECTORY);
	return fd == -EACCES ? open_exact(AT_FDCWD, folder->source, O_PATH | O_DIRECTORY) : fd;
}

static int open_one(struct kept *kept, struct plan *plan, size_t index, struct error *err)
{
	struct step *step = &plan->layout.steps[index];
	struct stat st = { 0 };
	int status =
		kept_make_folder(plan, step->source) ?: stat_exact(AT_FDCWD, step->source, &st);
	if (status == 0 && (st.st_mode & S_IRWXU) != S_IRWXU &&
	    chmod(step->source, st.st_mode | S_IRWXU) < 0 && errno != EPERM)
		status = -errno;
	struct kept_folder *folder = &kept->folders[kept->count++];
	*folder = (struct kept_folder){ step->source, -1, -1, -1 };
	if (status == 0 && step->sealed && mount_overlay(kept, folder, plan, step, err) < 0)
		return err->code;
	if (status == 0)
		folder->fd = open_top(folder);
	int fd = status ?: folder->fd;
	if (fd < 0)
		return fail(err, fd, "create %s, to keep %s in", step->source, step->path);
	step->dev = st.st_dev;
	step->ino = st.st_ino;

	/* Runs take turns at this. */
	AUTO_CLOSE int all_fd = open_exact(AT_FDCWD, path_parent(&plan->pool, step->source),
					   O_RDONLY | O_DIRECTORY);
	flock(all_fd, LOCK_EX);
	return renew_points(plan, index, fd, all_fd, err)
		       ?: renew_settings(plan, step, fd, all_fd, err);
}

/* The folder of a lasting sandbox's layer that takes the step's writes; or NULL. */
static const char *part_of(struct plan *plan, const struct step *step)
{
	const char *folder = step_is_cache(step) ? step->layer : step_own_folder(step);
	if (folder && step->kind != STEP_KEPT)
		folder = path_join(&plan->pool, folder,
				   step_is_cache(step) ? step->text : step->source);
	return folder ? path_below(folder, plan_own_layer(plan)) : NULL;
}

int kept_open(struct kept **out, struct plan *plan, int init_pidfd, struct error *err)
{
	struct kept *kept = *out = pool_alloc(&plan->pool, sizeof(*kept));
	int *step_fds = pool_alloc(&plan->pool, plan->layout.count * sizeof(int));
	if (!kept || !step_fds)
		return pool_check(&plan->pool, err);
	const struct sealed *sealed = plan->lasting.sealed;
	kept->init_pidfd = init_pidfd;
	for (size_t i = 0; i < plan->layout.count; i++) {
		struct step *step = &plan->layout.steps[i];
		const char *part = sealed ? part_of(plan, step) : NULL;
		if (part)
			step->sealed = sealed_lowers(&plan->pool, sealed, part);
		if (pool_check(&plan->pool, err) < 0 ||
		    (step->kind == STEP_KEPT && open_one(kept, plan, i, err) < 0))
			return err->code;
		step_fds[i] = step->kind == STEP_KEPT ? kept->folders[kept->count - 1].fd : -1;
	}
	return plan->policy->network.login ? agent_files_prepare(plan, step_fds, err) : 0;
}

bool kept_has_overlay(const struct kept *kept)
{
	for (size_t i = 0; kept && i < kept->count; i++)
		if (kept->folders[i].mount_fd >= 0)
			return true;
	return false;
}

int kept_take_mount(const struct kept *kept, const struct step *step, struct error *err)
{
	const struct kept_folder *folder = kept->folders;
	while (!same(folder->source, step->source))
		folder++;
	int fd = fcntl(folder->mount_fd, F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? fail(err, -errno, "mount %s", step->path) : fd;
}

void kept_close(struct kept *kept)
{
	while (kept->count > 0) {
		struct kept_folder *folder = &kept->folders[--kept->count];
		close_fd(&folder->fd);
		close_fd(&folder->mount_fd);
		overlay_release(&folder->context_fd, 1, &(int){ -1 });
	}
}
