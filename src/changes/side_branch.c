/*
 * When the user's HEAD stays, the sandbox's commits arrive on a branch beside it. What they hold
 * must not arrive in the working tree as well, or `git merge` would refuse to overwrite it.
 */
#include "base/path.h"
#include "changes/objects.h"
#include "changes/patch.h"

static const char *find_branch(struct review *review, const struct change *git_dir,
			       const char *commit)
{
	const char *found = NULL;
	for (const struct ref_update *ref = review->refs; ref < review->refs + review->ref_count;
	     ref++) {
		const char *branch = after_prefix(ref->arrives_as, "refs/heads/");
		if (branch && ref->new &&same(ref->new, commit) &&
		    git_dir_common(review, ref->git_dir) == git_dir_common(review, git_dir))
			found = found ?: branch;
	}
	return found;
}

static bool holds(const struct change *change, const struct git_entry *entry)
{
	AUTO_TEXT struct text text = { 0 };
	mode_t mode = change->own.st_mode;

	if (!S_ISREG(mode) && !S_ISLNK(mode))
		return !entry->mode || entry->mode == GITINDEX_MODE_SUBMODULE;
	return !((mode ^ entry->mode) & (S_ISLNK(mode) ? S_IFMT : S_IFMT | S_IXUSR)) &&
	       tree_read(change->own_fd, change->path, PATCH_FILE_BYTES_MAX, &text) == 0 &&
	       object_id_is_same(object_hash(OBJECT_BLOB, &text), entry->id);
}

/* Where a repository's path lies in the workspace; or NULL. */
static struct change *find_file(struct review *review, const struct change *git_dir,
				const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	if (git_dir == review->checkout)
		path = after_prefix(path, review->prefix);
	else if (git_dir->parent && !git_dir->parent->git_dir)
		path = pool_printf(&pool, "%s/%s", git_dir->parent->path, path);
	else
		return NULL;
	return path ? review_find(review, 0, path) : NULL;
}

void side_branch_plan(struct review *review, const struct change *git_dir)
{
	const struct change *head =
		review_find(review, git_dir->root, git_dir_path(review, git_dir, "HEAD"));
	if (!head || !records_get(review->held, head->key))
		return;
	const char *commit = checkout_locate(review, git_dir).commit,
		   *branch = commit ? find_branch(review, git_dir, commit) : NULL;
	if (!branch)
		return;
	AUTO_POOL struct pool pool = { 0 };
	struct objects *objects = objects_open(review, git_dir);
	const char *base = checkout_base(review, git_dir).commit
				   ?: refs_read_head(review, git_dir, review_read_host);
	struct deltas deltas = objects_compare(objects, &pool, base, commit);
	if (deltas.is_partial)
		review->unread_branch = branch;
	for (const struct delta *delta = deltas.items; delta < deltas.items + deltas.count;
	     delta++) {
		struct change *change = find_file(review, git_dir, delta->path);
		AUTO_TEXT struct text text = { 0 };
		if (!change || change->git_dir || !change_counts(change))
			continue;
		change->branch = branch;
		change->is_ahead = !holds(change, &delta->new);
		if (change->is_ahead && S_ISREG(delta->new.mode) &&
		    objects_read_entry(objects, &delta->new, &text) &&
		    text.size <= REVIEW_SMALL_BYTES)
			change->committed = pool_text(&review->pool, &text);
	}
	strings_add(
		&review->pool, &review->git_notes,
		pool_printf(
			&review->pool,
			"what the sandbox has committed comes into your files with: git merge %s",
			branch));
}
