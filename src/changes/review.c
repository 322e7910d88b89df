/* Puts the parts of a review together, and sums it up. */
#include "changes/review.h"
#include "base/path.h"
#include "changes/libgit2/client.h"

const char *git_dir_path(struct review *review, const struct change *git_dir, const char *name)
{
	return git_dir->path[0] ? pool_printf(&review->pool, "%s/%s", git_dir->path, name) : name;
}

const struct change *git_dir_common(struct review *review, const struct change *git_dir)
{
	const struct change *family = git_dir->parent;
	if (!family || !same(path_name(family->path), "worktrees"))
		return git_dir;
	return family->git_dir ?: &review->git_root;
}

void change_set_content(struct review *review, struct change *change, const char *bytes,
			size_t size)
{
	change->content = pool_copy(&review->pool, bytes, size);
	change->content_size = size;
	change->is_same = false;
	if (!S_ISREG(change->own.st_mode))
		change->own.st_mode = S_IFREG | 0644;
}

bool change_is_emptied(const struct review *review, const struct change *folder)
{
	const struct change *change;
	FOR_EACH_WITHIN (change, review, folder)
		if (change->risk || (!S_ISDIR(change->host.st_mode) && !change_counts(change)))
			return false;
	return !folder->is_same && !S_ISDIR(folder->own.st_mode);
}

void change_clear_folder(const struct review *review, const struct change *folder)
{
	struct change *change;
	FOR_EACH_WITHIN (change, review, folder)
		change->is_dropped = false;
}

static void for_each_git_dir(struct review *review, size_t walked,
			     void (*plan)(struct review *, const struct change *))
{
	if (review->layer->root_count > 1)
		plan(review, &review->git_root);
	for (size_t i = 0; i < walked; i++)
		if (review->changes[i]->git_dir == review->changes[i])
			plan(review, review->changes[i]);
}

/* `git status` rewrites the index. Where that is all that git did, it is no change. */
static void drop_refreshed_indexes(struct review *review)
{
	struct change *change;
	FOR_EACH_CHANGE (change, review)
		if (change->git_dir && change_counts(change) &&
		    !same(path_name(change->path), "index"))
			return;
	FOR_EACH_CHANGE (change, review)
		if (change->git_dir && change_counts(change) && !change->risk)
			change->is_dropped = checkout_has_same_entries(review, change);
}

int review_open(struct review *review, struct layer *layer, struct error *err)
{
	if (review_walk(review, layer, err) < 0)
		return err->code;
	size_t walked = review->count;
	for (size_t i = 0; i < walked; i++) {
		risks_assess(review, review->changes[i]);
		if (!review->changes[i]->git_dir)
			bases_reconcile(review, review->changes[i]);
	}
	ignores_mark(review);
	for_each_git_dir(review, walked, checkout_plan);
	for_each_git_dir(review, walked, refs_plan);
	for_each_git_dir(review, walked, reflogs_plan);
	for_each_git_dir(review, walked, commits_add_others);
	for_each_git_dir(review, walked, side_branch_plan);
	if (libgit2_check(err) < 0 || configs_plan(review, err) < 0)
		return err->code;
	drop_refreshed_indexes(review);
	return pool_check(&review->pool, err);
}

static void put_count(struct text *text, size_t count, const char *one, const char *many)
{
	if (count > 0)
		text_printf(text, "%s%zu %s", text->size > 0 ? ", " : "", count,
			    count == 1 ? one : many);
}

static size_t count_commits(const struct review *review)
{
	json_t *seen = json_object();
	for (const struct ref_update *ref = review->refs; ref < review->refs + review->ref_count;
	     ref++)
		for (size_t i = 0; i < ref->commits.count; i++)
			json_object_set_new(seen, ref->commits.items[i], json_true());
	size_t count = json_object_size(seen);
	json_decref(seen);
	return count;
}

const char *review_summary(struct review *review)
{
	size_t added = 0, modified = 0, deleted = 0, ignored = 0, risky = 0, conflicts = 0,
	       folders = 0, in_git = json_array_size(review->configs);
	const struct change *change;
	FOR_EACH_CHANGE (change, review) {
		if (!change_counts(change))
			continue;
		bool is_file = (change->host.st_mode && !S_ISDIR(change->host.st_mode)) ||
			       (change->own.st_mode && !S_ISDIR(change->own.st_mode));
		if (change->git_dir)
			in_git++;
		else if (!is_file)
			folders++;
		else if (change->ignored && change->own.st_mode)
			ignored++;
		else if (!change->host.st_mode)
			added++;
		else if (change->own.st_mode)
			modified++;
		else
			deleted++;
		risky += is_file && change->risk;
		conflicts += change_has_conflict(change);
	}
	for (size_t i = 0; i < json_array_size(review->configs); i++)
		risky += json_array_size(
			json_object_get(json_array_get(review->configs, i), "held_back"));

	AUTO_TEXT struct text text = { 0 };
	size_t commits = count_commits(review);
	put_count(&text, added, "added", "added");
	put_count(&text, modified, "modified", "modified");
	put_count(&text, deleted, "deleted", "deleted");
	put_count(&text, ignored, "ignored by git", "ignored by git");
	put_count(&text, text.size == 0 ? folders : 0, "folder", "folders");
	put_count(&text, commits, "commit", "commits");
	if (in_git > 0 && commits == 0)
		text_printf(&text, "%schanges in git", text.size > 0 ? ", " : "");
	put_count(&text, risky, "risky", "risky");
	put_count(&text, conflicts, "conflict", "conflicts");
	return text.size > 0 ? pool_text(&review->pool, &text) : NULL;
}
