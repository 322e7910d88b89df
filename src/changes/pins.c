/*
 * A sandbox that has neither staged nor committed follows the user's checkout. One that has stays
 * where it is, as a clone would. The files that the user's commits have changed would show through
 * as its own work, so its versions of them are pinned in the layer.
 */

#include "base/path.h"
#include "changes/follow.h"
#include "changes/objects.h"

#define REPORTED "pinned" /* among the stamps, once the user has been told */

static struct change *touch(struct review *review, const char *name)
{
	const struct change *git_dir = review->checkout;
	if (!same(name, "HEAD") && !same(name, "index"))
		git_dir = git_dir_common(review, git_dir);
	return review_touch(review, git_dir->root, git_dir_path(review, git_dir, name));
}

/* `git status` rewrites the index too, and the user may have had something staged. */
static bool has_staged(struct review *review, const struct index *own, const char *base)
{
	const struct change *index = touch(review, "index");
	if (!index || !index->is_in_layer || checkout_has_base_entries(review, index))
		return false;
	AUTO_POOL struct pool pool = { 0 };
	const struct index *host = objects_host_index(review, &pool, review->checkout);
	struct deltas staged =
		objects_compare_index(objects_open(review, review->checkout), &pool, base, own);
	bool has_own = staged.is_partial;
	for (size_t i = 0; i < staged.count; i++)
		has_own |= !git_entry_is_same(staged.items[i].new,
					      index_get(host, staged.items[i].path));

	return has_own;
}

static void pin_ref(struct follow *follow, const char *name, const char *value)
{
	const struct change *ref = touch(follow->review, name);
	AUTO_TEXT struct text line = { 0 };
	text_printf(&line, "%s\n", value);
	if (ref)
		follow_pin(follow, ref->root, ref->path, S_IFREG | 0644, &line);
}

/* The host's trees may have come from a sandbox. */
static bool is_in_tree(const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *rooted = pool_printf(&pool, "/%s", path);
	return path[0] && path_is_clean(rooted) &&
	       !strcasestr(pool_printf(&pool, "%s/", rooted), "/.git/");
}

/* Git need not write the index to commit. The review owns the result, which may be NULL. */
static const struct index *pin_index(struct follow *follow, const char *commit)
{
	struct review *review = follow->review;
	struct pool *pool = &review->pool;
	const struct change *change = touch(review, "index");
	struct deltas files =
		objects_compare(objects_open(review, review->checkout), pool, commit, NULL);
	struct index *index = pool_alloc(pool, sizeof(*index));
	if (!change || !index || files.is_partial)
		return NULL;
	for (const struct delta *file = files.items; file < files.items + files.count; file++)
		if (is_in_tree(file->path))
			index_add(pool, index, &(struct index_entry){ file->path, file->old });
	AUTO_TEXT struct text bytes = { 0 };
	if (!index_write(index, &bytes) || bytes.failed || pool->failed)
		return NULL;
	follow_pin(follow, change->root, change->path, S_IFREG | 0644, &bytes);
	return index;
}

/* Files come first, since one may need a folder where the host now has a file. */
static void pin_files(struct follow *follow, const struct index *own, struct deltas moved,
		      bool is_deletion_pass)
{
	struct review *review = follow->review;
	struct objects *objects = objects_open(review, review->checkout);
	for (const struct delta *delta = moved.items;
	     follow->status == 0 && delta < moved.items + moved.count; delta++) {
		AUTO_TEXT struct text content = { 0 };
		const char *path = after_prefix(delta->path, review->prefix);
		struct git_entry entry = index_get(own, delta->path);
		if (path && is_in_tree(path) && is_deletion_pass == !entry.mode &&
		    entry.mode != GITINDEX_MODE_SUBMODULE &&
		    delta->new.mode !=
			    GITINDEX_MODE_SUBMODULE &&objects_read_entry(objects, &entry, &content))
			follow_pin(follow, 0, path, entry.mode, &content);
	}
}

static void stay(struct follow *follow, const struct index *own, struct position at,
		 const char *base, const char *host)
{
	struct review *review = follow->review;
	AUTO_POOL struct pool pool = { 0 };
	const char *branch = after_prefix(at.head, "ref: ");
	const struct change *index = touch(review, "index");
	pin_ref(follow, "HEAD", at.head);
	if (branch && at.commit && path_is_clean(pool_printf(&pool, "/%s", branch)) &&
	    after_prefix(branch, "refs/"))
		pin_ref(follow, branch, at.commit);
	if (index && !index->is_in_layer)
		own = pin_index(follow, at.commit);
	if (!own)
		return;
	struct deltas moved =
		objects_compare(objects_open(review, review->checkout), &pool, base, host);
	pin_files(follow, own, moved, false);
	pin_files(follow, own, moved, true);
}

static void follow_checkout(struct follow *follow, const char *base_head, const char *host_head)
{
	struct review *review = follow->review;
	const char *heads[] = { base_head, host_head };
	for (size_t i = 0; i < COUNT_OF(heads); i++) {
		const char *branch = after_prefix(heads[i], "ref: ");
		struct change *ref = branch && !strstr(branch, "..") ? touch(review, branch) : NULL;
		if (ref && (i == 0 || !ref->is_in_layer))
			follow_take_out(follow, ref);
	}
	follow_take_out(follow, touch(review, "HEAD"));
	follow_take_out(follow, touch(review, "index"));

	/* The sandbox sees these as the host has them, so that is the base. */
	struct change *change = touch(review, "packed-refs");
	if (change && !change->is_in_layer)
		follow_take_out(follow, change);
	const char *folder = git_dir_path(review, review->checkout, ""), *name;
	FOR_EACH_CHANGE (change, review)
		if (!change->is_in_layer && change->root == review->checkout->root &&
		    (name = after_prefix(change->path, folder)) && !strchr(name, '/'))
			follow_take_out(follow, change);
}

bool pins_follow_checkout(struct follow *follow, struct text *report)
{
	struct review *review = follow->review;
	const struct change *git_dir = review->checkout;
	struct position base = checkout_base(review, git_dir);
	if (!git_dir || git_dir->is_opaque || !base.head)
		return false;
	struct position own = checkout_locate(review, git_dir),
			host = { refs_read(review, git_dir, "HEAD", review_read_host),
				 refs_read_head(review, git_dir, review_read_host) };
	if (!own.head || !host.head)
		return false;
	const struct index *index = objects_own_index(review, &review->pool, git_dir);
	const struct change *index_file = touch(review, "index");
	bool is_own = !position_is_same(own, base) || has_staged(review, index, base.commit),
	     has_moved = !position_is_same(host, base);
	if (is_own && has_moved) {
		if (!records_get(review->stamps, REPORTED))
			text_put(
				report,
				"you have committed or switched branches. The sandbox has git work of its own, so it stays where it was until you apply that\n");
		records_set(&review->pool, review->stamps, REPORTED, "");
		stay(follow, index, own, base.commit, host.commit);
	} else if (!is_own && index_file &&
		   (has_moved || bases_host_has_changed(review, index_file))) {
		follow_checkout(follow, base.head, host.head);
	}
	if (!is_own || !has_moved)
		json_object_del(review->stamps, REPORTED);

	return is_own && has_moved;
}
