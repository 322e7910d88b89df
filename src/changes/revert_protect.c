/* Some paths only make sense together: a repository's, and those of a folder that was moved. */
#include "base/fd.h"
#include "changes/revert.h"
#include "workspace/git/lines.h"
#include "workspace/rules.h"

/* The steps at and beneath one path. */
struct range {
	struct revert_step *first, *end;
};

static struct range find_range(const struct revert *revert, const char *path)
{
	size_t low = 0, high = revert->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (path_compare(revert->steps[middle].source->path, path) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	while (high < revert->count && path_within(revert->steps[high].source->path, path))
		high++;
	return (struct range){ revert->steps + low, revert->steps + high };
}

static struct revert_step *find_file(struct revert *revert, const char *folder, const char *name)
{
	const char *path = path_join(&revert->pool, folder, name);
	struct range range = find_range(revert, path);
	return range.first < range.end && same(range.first->source->path, path) &&
			       !path_change_is_folder(range.first->source)
		       ? range.first
		       : NULL;
}

static bool has_action(struct range range, enum revert_action action)
{
	while (range.first < range.end && range.first->action != action)
		range.first++;
	return range.first < range.end;
}

static bool has_later_file(const struct revert *revert, const struct folder *folder)
{
	FOR_EACH_FILE (file, folder)
		if (file->entry.ctime_ns > revert->source->time_ns &&
		    !ends_with(file->name, RULES_DISARMED_SUFFIX) &&
		    !json_object_get(revert->places, folder_path(folder, file->name).text))
			return true;
	for (size_t i = 0; i < folder->folder_count; i++)
		if (has_later_file(revert, folder->folders[i]))
			return true;
	return false;
}

/* HEAD stays on a branch that the user has moved since, and the branch that it stays on stays too.
 */
static void protect_head(struct revert *revert, const char *git_dir)
{
	AUTO_TEXT struct text text = { 0 };
	read_exact(AT_FDCWD, path_join(&revert->pool, git_dir, "HEAD"), PATH_MAX, &text);
	const char *name =
		after_prefix(gitlines_ref(&revert->pool, text_string(&text)) ?: "", "ref: ");
	struct revert_step *head = find_file(revert, git_dir, "HEAD"),
			   *branch = name ? find_file(revert, git_dir, name) : NULL;
	bool head_moves = head && revert_step_acts(head);
	if (branch && head_moves && branch->action == REVERT_CONFLICT)
		head->action = REVERT_CONFLICT;
	else if (branch && head && head->action == REVERT_CONFLICT && revert_step_acts(branch) &&
		 !branch->target.mode)
		branch->action = REVERT_CONFLICT;
}

/*
 * The user's later commits may need the run's objects, and all of a repository that it made. Where
 * an old pack can't be put back, its objects are only in the run's.
 */
static void protect_repository(struct revert *revert, const char *git_dir)
{
	const struct range range = find_range(revert, git_dir);
	const struct folder *folder = manifest_folder(&revert->workspace->survey.manifest, git_dir);
	const json_t *place =
		json_object_get(revert->places, pool_printf(&revert->pool, "%s/", git_dir));
	const char *packs = path_join(&revert->pool, git_dir, "objects/pack");
	bool is_runs = place && !revert->source->changes[json_integer_value(place)].old.mode,
	     is_used = has_action(range, REVERT_CONFLICT) ||
		       (folder && has_later_file(revert, folder)),
	     is_partial = revert->paths.count > 0 && !path_holder(git_dir, &revert->paths),
	     has_loss = has_action(range, REVERT_NOT_KEPT);
	protect_head(revert, git_dir);
	for (struct revert_step *step = range.first; step < range.end; step++) {
		const struct path_change *change = step->source;
		bool removes_object =
			!step->target.mode && path_change_role(change) == GIT_FILE_OBJECT;
		if (is_used && is_runs)
			step->action =
				same(change->path, git_dir) ? REVERT_CONFLICT : REVERT_NOTHING;
		else if (revert_step_acts(step) &&
			 (((is_used || is_partial || has_loss) && removes_object) ||
			  (has_loss && path_within(change->path, packs) && step->now.mode)))
			step->action = REVERT_NOTHING;
	}
}

/* The checkpoint has it only as the run left it, and that copy expires. */
static void protect_moved_folder(struct revert *revert, const struct path_change *lost)
{
	for (struct revert_step *top = revert->steps; top < revert->steps + revert->count; top++) {
		if (top->source->old.mode || !S_ISDIR(top->now.mode) ||
		    top->now.inode != lost->old.inode)
			continue;

		/* A new folder may just have been given the same inode. */
		const struct range range = find_range(revert, top->source->path);
		if ((uint64_t)(range.end - range.first) <= lost->old.size / 2)
			continue;
		for (struct revert_step *step = top; step < range.end; step++)
			step->action = step == top ? REVERT_MOVED : REVERT_NOTHING;
		top->kept_at = lost->path;
	}
}

void revert_protect(struct revert *revert)
{
	json_t *seen = json_object();
	for (const struct path_change *change = revert->source->changes;
	     change < revert->source->changes + revert->source->count; change++) {
		if ((change->flags & CHANGE_LEFT_OUT) && change->new.size < change->old.size)
			protect_moved_folder(revert, change);
		if (!change->git_dir || json_object_get(seen, change->git_dir))
			continue;
		records_set(&revert->pool, seen, change->git_dir, "");
		protect_repository(revert, change->git_dir);
	}
	json_decref(seen);
}
