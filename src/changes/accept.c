/* `hutch accept`: lists what has been set aside, or puts it in its place. */
#include <stdlib.h>

#include "base/console.h"
#include "base/path.h"
#include "changes/runs.h"
#include "policy/paths.h"
#include "workspace/aside.h"
#include "workspace/bounds.h"
#include "workspace/place.h"

struct waiting {
	struct aside *items; /* by path, the latest first */
	size_t count;
};

static int compare_asides(const void *left, const void *right)
{
	const struct aside *a = left, *b = right;
	return path_compare(a->path, b->path)
		       ?: (a->time_ns < b->time_ns) - (a->time_ns > b->time_ns);
}

/* What was set aside before the user accepted another version is not offered again. */
static int find_waiting(struct invocation *call, const char *state_folder, struct waiting *waiting,
			struct error *err)
{
	struct pool *pool = &call->pool;
	struct strings names = { 0 };
	const char *folder = path_join(pool, state_folder, ASIDE_FOLDER);
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, folder, O_PATH);
	int status = fd < 0 ? fd : tree_list(pool, fd, &names);
	if (status < 0 && status != -ENOENT)
		return fail(err, status, "list %s", folder);
	struct aside *all = pool_alloc(pool, names.count * sizeof(*all));
	size_t count = 0;
	for (size_t i = 0; all && i < names.count; i++)
		if (!strchr(names.items[i], '.') &&
		    (all[count] = aside_find(pool, state_folder, names.items[i])).state !=
			    ASIDE_NONE)
			count++;
	if (pool_check(pool, err) < 0)
		return err->code;
	if (count > 0)
		qsort(all, count, sizeof(*all), compare_asides);

	const char *last = "";
	*waiting = (struct waiting){ all };
	for (size_t i = 0; i < count; last = all[i++].path)
		if (!same(last, all[i].path) &&
		    (all[i].state == ASIDE_DISARMED || all[i].state == ASIDE_CONFLICT))
			all[waiting->count++] = all[i];
	return 0;
}

/* Sets `*kept_at` if a file lies there. */
static int keep_replaced(struct pool *pool, const char *state_folder, int folder_fd,
			 const char *path, const char **kept_at, struct error *err)
{
	struct stat st;
	AUTO_TEXT struct text content = { 0 };
	int status = tree_stat(folder_fd, path_name(path), &st);
	if (status == 0 && !st.st_mode)
		return 0;
	if (status < 0 ||
	    (status = tree_read(folder_fd, path_name(path), BOUND_CHECKPOINT_BYTES, &content)) < 0)
		return fail(err, status, "keep a copy of %s", path);
	struct aside replaced = { ASIDE_REPLACED, path, "", .mode = st.st_mode };
	status = aside_save(pool, state_folder, &replaced, &content, err);
	*kept_at = replaced.kept_at;
	return status;
}

/* A watcher finds it accepted before it finds it there. */
static int accept_one(struct pool *pool, const char *state_folder, struct aside aside,
		      struct error *err)
{
	AUTO_TEXT struct text content = { 0 };
	struct stat st;
	int status = read_exact(AT_FDCWD, aside.kept_at, BOUND_CHECKPOINT_BYTES, &content);
	if (status < 0)
		return fail(err, status, "read %s", aside.kept_at);
	AUTO_CLOSE int folder_fd = place_open_parent(aside.path, true);
	if (folder_fd < 0 || fstat(folder_fd, &st) < 0)
		return fail(err, folder_fd < 0 ? folder_fd : -errno, "open the folder of %s",
			    aside.path);

	const char *replaced_at = NULL;
	aside.state = ASIDE_ACCEPTED;
	if (keep_replaced(pool, state_folder, folder_fd, aside.path, &replaced_at, err) < 0 ||
	    aside_save(pool, state_folder, &aside, &content, err) < 0)
		return err->code;
	const struct entry entry = { .mode = aside.mode, .uid = st.st_uid, .gid = st.st_gid };
	if ((status = place_file(folder_fd, path_name(aside.path), &entry, &content, NULL)) < 0)
		return fail(err, status, "write %s from %s", aside.path, aside.kept_at);
	console_print("accepted %s%s%s", runs_name(pool, aside.path),
		      replaced_at ? ". What it held is kept as " : "", replaced_at ?: "");
	return 0;
}

static int accept_path(struct invocation *call, const char *state_folder,
		       const struct waiting *waiting, const char *typed, struct error *err)
{
	const char *path;
	size_t count = 0;
	if (paths_absolute(&call->pool, typed, &path, err) < 0)
		return err->code;
	path = path_clean(&call->pool, path);
	for (size_t i = 0; i < waiting->count; i++)
		if (path_within(waiting->items[i].path, path) && ++count &&
		    accept_one(&call->pool, state_folder, waiting->items[i], err) < 0)
			return err->code;
	return count > 0 ? 0
			 : refuse(err, "nothing is set aside from %s. To see what is: hutch accept",
				  typed);
}

int command_accept(struct invocation *call, struct error *err)
{
	AUTO_WORKSPACE struct workspace workspace = WORKSPACE_CLOSED;
	struct waiting waiting = { 0 };
	const char *here = paths_cwd(&call->pool) ?: "/";
	raise_file_access();
	int status = runs_open(call, &workspace, err);
	const char *state_folder = status == 0 ? workspace.survey.store.state_folder : call->store;
	if ((status < 0 && status != -ENOENT) ||
	    find_waiting(call, state_folder, &waiting, err) < 0)
		return err->code;
	for (size_t i = 0; i < call->paths.count; i++)
		if (accept_path(call, state_folder, &waiting, call->paths.items[i], err) < 0)
			return err->code;
	if (call->paths.count > 0)
		return 0;

	size_t count = 0;
	const char *top = status == 0 ? workspace.survey.store.top : here;
	for (const struct aside *aside = waiting.items; aside < waiting.items + waiting.count;
	     aside++)
		if (path_within(aside->path, top) && ++count)
			console_print("%s (%s, %s): %s", runs_name(&call->pool, aside->path),
				      aside->what,
				      sandboxes_format_age(&call->pool, aside->time_ns / NS_PER_MS),
				      aside->kept_at);
	console_say(count > 0 ? "read a file before you take it with: hutch accept PATH"
			      : pool_printf(&call->pool, "nothing is set aside from %s", top));
	return 0;
}
