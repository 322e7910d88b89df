/*
 * HEAD, its branch and the index go together. They follow the sandbox's, unless that would undo
 * something of the user's. Then all three stay.
 */

#include "base/path.h"
#include "changes/objects.h"
#include "workspace/git/repo.h"

static const char *const OF_THE_CHECKOUT[] = {
	"HEAD",      "index",      "ORIG_HEAD",        "MERGE_HEAD",
	"MERGE_MSG", "MERGE_MODE", "CHERRY_PICK_HEAD", "REVERT_HEAD",
	NULL,
};

static const char *const UNDER_WAY[] = { "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD",
					 "rebase-merge", "rebase-apply" };

/* Of the paths, modes and hashes in an index, without the times that `git status` refreshes; or
 * NULL. */
static const char *digest_entries(struct review *review, int root_fd, const char *path)
{
	AUTO_TEXT struct text bytes = { 0 }, entries = { 0 };
	struct gitindex index;
	int status = tree_read(root_fd, path, GITREPO_INDEX_BYTES_MAX, &bytes)
			     ?: gitindex_start(&index, bytes.data, bytes.size, GITINDEX_SHA1_BYTES);
	while (status >= 0 && (status = gitindex_next(&index)) > 0) {
		text_put_number(&entries, index.mode, sizeof(index.mode));
		text_add(&entries, (const char *)index.hash, index.hash_size);
		text_add(&entries, index.path, index.path_size + 1);
	}
	return status < 0 || entries.failed
		       ? NULL
		       : bases_digest(&review->pool, text_string(&entries), entries.size);
}

struct position checkout_base(struct review *review, const struct change *git_dir)
{
	const json_t *metadata = git_dir == review->checkout ? review->layer->metadata : NULL;
	return (struct position){ records_get(metadata, LAYER_HEAD),
				  records_get(metadata, LAYER_COMMIT) };
}

static bool is_in_layer(struct review *review, const struct change *git_dir, const char *name)
{
	const struct change *change =
		review_find(review, git_dir->root, git_dir_path(review, git_dir, name));
	return change && change->is_in_layer;
}

/* A ref that the sandbox hasn't written shows as the host has it by now. */
struct position checkout_locate(struct review *review, const struct change *git_dir)
{
	const struct change *common = git_dir_common(review, git_dir);
	struct position base = checkout_base(review, git_dir);
	const char *head = base.head && !is_in_layer(review, git_dir, "HEAD")
				   ? base.head
				   : refs_read(review, git_dir, "HEAD", review_read_view);
	const char *branch = after_prefix(head ?: "", "ref: ");
	if (!branch)
		return (struct position){ head, head };
	if (same(head, base.head ?: "") && !is_in_layer(review, common, branch) &&
	    !is_in_layer(review, common, pool_printf(&review->pool, "logs/%s", branch)))
		return base;
	return (struct position){ head, refs_read(review, git_dir, branch, review_read_view) };
}

bool checkout_has_base_entries(struct review *review, const struct change *index)
{
	const char *base = bases_meaning(review, index);
	return base && same(base, digest_entries(review, index->own_fd, index->path) ?: "");
}

bool checkout_has_same_entries(struct review *review, const struct change *index)
{
	const char *host = digest_entries(review, review->host_fds[index->root], index->path);
	return host && same(host, digest_entries(review, index->own_fd, index->path) ?: "");
}

/* What the user has staged, against their HEAD. */
static struct deltas find_staged(struct review *review, struct pool *pool,
				 const struct change *git_dir, const struct index *host)
{
	if (!host || index_has_conflicts(host))
		return (struct deltas){ .is_partial = true };
	return objects_compare_index(objects_open(review, git_dir), pool,
				     refs_read_head(review, git_dir, review_read_host), host);
}

/* Fails where the two sides have staged different things at one path. */
static bool restage(struct pool *pool, struct deltas staged, const struct index *host,
		    const struct index *own, struct index *merged)
{
	json_auto_t *replaced = json_object();
	for (const struct delta *delta = staged.items; delta < staged.items + staged.count;
	     delta++) {
		const struct index_entry *ours = index_find(host, delta->path);
		struct object_id theirs = index_get(own, delta->path).id;
		if (object_id_is_same(theirs, delta->old.id)) {
			records_set(pool, replaced, delta->path, "");
			if (ours)
				index_add(pool, merged, ours);
		} else if (!object_id_is_same(theirs, delta->new.id)) {
			return false;
		}
	}
	for (size_t i = 0; i < own->count; i++)
		if (!records_get(replaced, own->entries[i].path))
			index_add(pool, merged, &own->entries[i]);
	return true;
}

/* Has `change`, the sandbox's index, take in what the user has staged. */
static bool merge_index(struct review *review, struct pool *pool, struct change *change)
{
	const struct index *host = objects_host_index(review, pool, change->git_dir);
	struct deltas staged = find_staged(review, pool, change->git_dir, host);
	if (staged.is_partial || staged.count == 0)
		return !staged.is_partial;

	const struct index *own = objects_own_index(review, pool, change->git_dir);
	struct index merged = { 0 };
	AUTO_TEXT struct text bytes = { 0 };
	if (!own || index_has_conflicts(own) || !restage(pool, staged, host, own, &merged) ||
	    !index_write(&merged, &bytes))
		return false;
	pool->failed |= bytes.failed;
	change_set_content(review, change, text_string(&bytes), bytes.size);
	return true;
}

/* Returns false if the sandbox's index can't take in what the user has staged. */
static bool plan_index(struct review *review, struct change *change)
{
	if (!change || !change_counts(change) || change->risk || !change->host.st_mode ||
	    (change->is_same = bases_is_written(review, change)))
		return true;
	const char *entries = digest_entries(review, review->host_fds[change->root], change->path);
	bool may_have_changed = bases_host_has_changed(review, change);
	if (!(entries ? bases_meaning_has_changed(review, change, entries, may_have_changed)
		      : may_have_changed))
		return true;

	AUTO_POOL struct pool pool = { 0 };
	bool is_done = change->own.st_mode && merge_index(review, &pool, change);
	review->pool.failed |= pool.failed;
	return is_done;
}

struct checkout {
	const struct change *git_dir, *head;
	const char *common,
		*branch; /* the folder that has its refs; and NULL if HEAD is detached */
};

/* Returns why the checkout must stay, or NULL. */
static const char *find_reason_to_stay(struct review *review, const struct checkout *checkout)
{
	const struct change *git_dir = checkout->git_dir, *change;
	if (refs_host_has_moved(review, git_dir->root, git_dir->path, "HEAD") ||
	    (checkout->branch &&
	     refs_host_has_moved(review, git_dir->root, checkout->common, checkout->branch)))
		return "you have committed or switched branches meanwhile";
	for (size_t i = 0; i < COUNT_OF(UNDER_WAY); i++) {
		change = review_touch(review, git_dir->root,
				      git_dir_path(review, git_dir, UNDER_WAY[i]));
		if (!change || !change->host.st_mode || records_get(review->journal, change->key) ||
		    !(records_get(review->stamps, change->key)
			      ? bases_host_has_changed(review, change)
			      : layer_is_recent(review->layer, &change->host)))
			continue;
		bases_mark_changed(review, change);
		return "you are in the midst of a merge or a rebase";
	}
	FOR_EACH_WITHIN (change, review, git_dir)
		if (change->git_dir == git_dir && change->risk && change->own.st_mode &&
		    change_is_of_sequence(change) && !review->takes_risks)
			return "the sandbox is in the midst of a rebase";
	return plan_index(review, review_find(review, git_dir->root,
					      git_dir_path(review, git_dir, "index")))
		       ? NULL
		       : "what you have staged clashes with the sandbox's index";
}

static void hold(struct review *review, const struct checkout *checkout, const char *reason)
{
	struct pool *pool = &review->pool;
	const struct change *git_dir = checkout->git_dir,
			    *log = review_find(review, git_dir->root,
					       git_dir_path(review, git_dir, "logs/HEAD"));
	records_set(pool, review->held, checkout->head->key, "");
	if (checkout->branch)
		records_set(pool, review->held,
			    pool_printf(pool, "%zu/%s", git_dir->root,
					git_dir_path(review,
						     &(struct change){ .path = checkout->common },
						     checkout->branch)),
			    "");
	if (!checkout->head->is_same || (log && !log->is_same) || strstr(reason, "staged"))
		strings_add(pool, &review->git_notes,
			    pool_printf(pool, "%s, so your HEAD and index stay", reason));
}

/* Returns whether it stays. One that only the sandbox has, or that it removes, is just files. */
static bool plan_head(struct review *review, const struct change *git_dir)
{
	struct pool *pool = &review->pool;
	struct checkout checkout = {
		git_dir, review_touch(review, git_dir->root, git_dir_path(review, git_dir, "HEAD")),
		git_dir->path
	};
	if (!checkout.head || !checkout.head->host.st_mode || !S_ISREG(checkout.head->own.st_mode))
		return false;
	const char *branch = after_prefix(
		review_read_host(review, git_dir->root, checkout.head->path) ?: "", "ref: ");
	if (branch && !strstr(branch, ".."))
		checkout.branch = pool_copy(pool, branch, strcspn(branch, "\n"));
	if (review_read_host(review, git_dir->root, git_dir_path(review, git_dir, "commondir")))
		checkout.common =
			path_parent(pool,
				    path_parent(pool, pool_printf(pool, "/%s", git_dir->path))) +
			1;
	const char *reason = find_reason_to_stay(review, &checkout);
	if (reason)
		hold(review, &checkout, reason);
	return reason != NULL;
}

/* Whether what it means is shown among the refs, the commits and what is staged. */
static bool is_in_log(const char *inner)
{
	static const char *const PREFIXES[] = { "objects/",     "lfs/",  "refs/",      "logs/",
						"sharedindex.", "index", "packed-refs" };
	for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
		if (after_prefix(inner, PREFIXES[i]))
			return true;
	return ends_with(inner, "HEAD");
}

void checkout_plan(struct review *review, const struct change *git_dir)
{
	bool stays = plan_head(review, git_dir);
	struct change *change;
	FOR_EACH_WITHIN (change, review, git_dir) {
		if (change->git_dir != git_dir || !change_counts(change))
			continue;
		const char *inner = change_in_git_dir(change);
		if (change->risk || same(inner, "config") || same(inner, "config.worktree"))
			change->is_conflict = bases_host_has_changed(review, change);
		else if (listed(OF_THE_CHECKOUT, inner) || change_is_of_sequence(change))
			change->is_dropped = stays;
		else if (!after_prefix(inner, "refs/") && !after_prefix(inner, "logs/") &&
			 !S_ISDIR(change->own.st_mode))
			change->is_dropped = bases_host_has_changed(review, change);
		if (git_dir->host.st_mode && S_ISREG(change->own.st_mode) && !change->risk &&
		    !is_in_log(inner))
			change->mark = "one of git's own files";
	}
}
