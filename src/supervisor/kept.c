#include "supervisor/kept.h"

#include <sys/file.h>
#include <unistd.h>

#include "base/path.h"
#include "base/records.h"
#include "base/tree.h"
#include "init/nodes.h"
#include "net/login/agent_files.h"
#include "plan/inherit/inherit.h"

#define POINTS_SUFFIX                                                                              \
	".points" /* beside a kept folder: the files that were made in it as mount points */
#define MERGED_SUFFIX ".inherited" /* the settings that were last merged into its files */

struct kept {
	int fds[POLICY_KEEPS_MAX + 1]; /* each has a shared lock */
	size_t count;
};

int kept_make_folder(struct plan *plan, const char *path)
{
	const struct identity *identity = &plan->identity;
	int status = make_own_folder(path_parent(&plan->pool, path));
	if (status == 0 && mkdir(path, 0700) < 0 && errno != EEXIST)
		return -errno;
	if (status == 0 && identity->by_root &&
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

static int open_one(struct kept *kept, struct plan *plan, size_t index, struct error *err)
{
	struct step *step = &plan->layout.steps[index];
	struct stat st = { 0 };
	int status =
		kept_make_folder(plan, step->source) ?: stat_exact(AT_FDCWD, step->source, &st);
	if (status == 0 && (st.st_mode & S_IRWXU) != S_IRWXU &&
	    chmod(step->source, st.st_mode | S_IRWXU) < 0)
		status = -errno;
	int fd = status ?: open_exact(AT_FDCWD, step->source, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fail(err, fd, "create %s, to keep %s in", step->source, step->path);
	kept->fds[kept->count++] = fd;
	step->dev = st.st_dev;
	step->ino = st.st_ino;

	/* Runs take turns at this. */
	AUTO_CLOSE int all_fd = open_exact(AT_FDCWD, path_parent(&plan->pool, step->source),
					   O_RDONLY | O_DIRECTORY);
	flock(all_fd, LOCK_EX);
	return renew_points(plan, index, fd, all_fd, err)
		       ?: renew_settings(plan, step, fd, all_fd, err);
}

int kept_open(struct kept **kept, struct plan *plan, struct error *err)
{
	if (!(*kept = pool_alloc(&plan->pool, sizeof(**kept))))
		return pool_check(&plan->pool, err);
	for (size_t i = 0; i < plan->layout.count; i++)
		if (plan->layout.steps[i].kind == STEP_KEPT && open_one(*kept, plan, i, err) < 0)
			return err->code;
	return plan->policy->network.login ? agent_files_prepare(plan, err) : 0;
}

void kept_close(struct kept *kept)
{
	while (kept->count > 0)
		close_fd(&kept->fds[--kept->count]);
}
