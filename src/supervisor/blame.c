#include "supervisor/blame.h"

#include <limits.h>
#include <unistd.h>

#include "base/path.h"
#include "plan/reach.h"
#include "plan/shared_files.h"

#define LINES_MAX 3
#define ARGUMENTS_MAX 64

struct inquiry {
	const struct supervisor *supervisor;
	struct result *result;
	struct strings named;
};

static struct reach look_at(struct inquiry *in, const char *path)
{
	struct pool *pool = &in->result->pool;
	const struct plan *plan = in->supervisor->plan;
	return reach_find(pool, plan, &in->supervisor->guards.layout,
			  path_join(pool, plan->directory, path));
}

static void name(struct inquiry *in, const char *evidence, const struct reach *reach)
{
	struct pool *pool = &in->result->pool;
	const struct step *step = layout_step_at(&in->supervisor->guards.layout, reach->path);

	/* Captured output may go back to whoever wrote the command, who must not learn what the
	 * host has. */
	if (step->kind != STEP_SHARE && !step_is_cover(step) && !isatty(STDERR_FILENO))
		return;
	if (in->named.count < LINES_MAX && strings_add_new(pool, &in->named, reach->path))
		result_note(in->result, "%s: %s", evidence, reach_describe(pool, reach));
}

static bool bears_out(const struct reach *reach, int error)
{
	switch (error) {
	case ENOENT:
		return reach->exists && reach->level <= REACH_DENIED;
	case EACCES:
		return reach->level == REACH_DENIED;
	case EROFS:
		return reach->level <= REACH_READ;
	default:
		return reach->exists && reach->level <= REACH_FIXED;
	}
}

/*
 * sed names only the temporary file that it couldn't rename. A rename within a folder is busy only
 * if it meets a mount there, so the target is known if the folder has just one.
 */
static const char *only_mount_beside(struct inquiry *in, const char *path)
{
	const struct layout *layout = &in->supervisor->guards.layout;
	const char *folder = path_parent(&in->result->pool, path), *found = NULL;
	for (const struct step *step = layout->steps; step < layout->steps + layout->count;
	     step++) {
		const char *below = path_below(step->path, folder);
		if (!below || strchr(below, '/') || step->is_dir || step->kind < STEP_SHARE ||
		    step->kind == STEP_FILE || step->kind == STEP_LINK)
			continue;
		if (found)
			return path;
		found = step->path;
	}
	return found ?: path;
}

static void read_output(struct inquiry *in, const struct output_tail *tail)
{
	struct complaint found[COMPLAINTS_MAX];
	size_t count = complaints_find(&in->result->pool, tail, found);
	for (size_t i = 0; i < count; i++) {
		struct reach reach = look_at(in, found[i].path);
		if (found[i].error == EBUSY && !reach.exists)
			reach = look_at(in, only_mount_beside(in, reach.path));
		const char *to_read = reach.flag ? after_prefix(reach.flag, "--read") : NULL;
		if (to_read && found[i].error == EROFS)
			reach.flag = pool_printf(&in->result->pool, "--write%s", to_read);
		if (bears_out(&reach, found[i].error))
			name(in, "the command reported an error", &reach);
	}
}

/* A folder that isn't shared may be there all the same, to hold one that is. */
static void read_arguments(struct inquiry *in)
{
	const struct strings *words = &in->supervisor->plan->policy->command;
	for (size_t i = 1; i < min_u64(words->count, ARGUMENTS_MAX); i++) {
		if (!words->items[i][0] || strlen(words->items[i]) >= PATH_MAX)
			continue;
		struct reach reach = look_at(in, words->items[i]);
		if (reach.exists && reach.level <= REACH_BLANK &&
		    (reach.level != REACH_NONE ||
		     !layout_has_step_within(&in->supervisor->guards.layout, reach.path)))
			name(in, "the command was given a path that it can't read", &reach);
	}
}

void blame_files(const struct supervisor *supervisor, struct result *result)
{
	if (!result->started || result->outcome != OUTCOME_EXITED || result->exit_code == 0 ||
	    supervisor->request->lasting)
		return;
	struct inquiry in = { supervisor, result };
	read_output(&in, &supervisor->terminal.tail);
	read_output(&in, &supervisor->streams.tail);
	read_arguments(&in);
}
