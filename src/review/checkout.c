/* HEAD and the index follow the sandbox's, unless the user has committed or switched meanwhile. */
#include <git2.h>
#include <unistd.h>

#include "base/path.h"
#include "git/repo.h"
#include "review/review.h"

#define MERGED_INDEX "index.merged"

static const char *const OF_THE_CHECKOUT[] = {
	"HEAD",      "index",      "logs/HEAD",        "ORIG_HEAD",   "MERGE_HEAD",
	"MERGE_MSG", "MERGE_MODE", "CHERRY_PICK_HEAD", "REVERT_HEAD", NULL,
};

void git_start(void)
{
	static bool has_started;
	if (!has_started && git_libgit2_init() > 0)
		git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
	has_started = true;
}

static bool has_user_moved_on(struct review *review, const struct change *git_dir)
{
	struct pool *pool = &review->pool;
	const struct change *head =
		review_touch(review, git_dir->root, git_dir_path(review, git_dir, "HEAD"));
	if (!head || bases_host_has_changed(review, head))
		return true;
	const char *branch =
		after_prefix(review_read_host(review, head->root, head->path) ?: "", "ref: ");
	const char *common = git_dir->path;
	if (review_read_host(review, head->root, git_dir_path(review, git_dir, "commondir")))
		common = path_parent(pool, path_parent(pool, pool_printf(pool, "/%s", common))) + 1;
	return branch && !strstr(branch, "..") &&
	       refs_host_has_moved(review, head->root, common,
				   pool_copy(pool, branch, strcspn(branch, "\n")));
}

void checkout_plan(struct review *review, const struct change *git_dir)
{
	bool stays = has_user_moved_on(review, git_dir), is_told = false;
	struct change *change;
	FOR_EACH_CHANGE (change, review) {
		if (change->git_dir != git_dir || !change_counts(change) || change->content)
			continue;
		const char *inner = change_in_git_dir(change);
		if (change->risk || same(inner, "config") || same(inner, "config.worktree")) {
			change->is_conflict = bases_host_has_changed(review, change);
		} else if (stays && listed(OF_THE_CHECKOUT, inner) && change->own.st_mode) {
			change->is_dropped = true;
			is_told |= same(inner, "HEAD") || same(inner, "logs/HEAD");
		} else if (!S_ISDIR(change->own.st_mode) &&
			   bases_host_has_changed(review, change)) {
			change->is_merged = same(inner, "index") && change->own.st_mode;
			change->is_dropped = !change->is_merged;
		}
	}
	if (is_told)
		strings_add(
			&review->pool, &review->git_notes,
			"you have committed or switched branches meanwhile, so your HEAD and index stay, and the sandbox's files arrive as uncommitted changes");
}

static git_index *open_host_index(struct review *review, const struct change *change)
{
	git_index *index = NULL;
	git_start();
	git_index_open(&index,
		       path_join(&review->pool, review->layer->roots[change->root], change->path));
	return index;
}

/* What the user has staged, against their HEAD. */
static git_diff *find_staged(struct review *review, const struct change *change, git_index *host)
{
	git_repository *repository = NULL;
	git_object *tree = NULL;
	git_diff *staged = NULL;
	if (git_repository_open_bare(&repository,
				     path_join(&review->pool, review->layer->roots[change->root],
					       change->git_dir->path)) == 0) {
		git_revparse_single(&tree, repository, "HEAD^{tree}");
		git_diff_tree_to_index(&staged, repository, (git_tree *)tree, host, NULL);
	}
	git_object_free(tree);
	git_repository_free(repository);
	return staged;
}

/* Where both have staged the same path, the sandbox's entry goes with the sandbox's file. */
static bool restage(const git_diff *staged, git_index *host, git_index *own)
{
	bool is_done = true;
	for (size_t i = 0; is_done && i < git_diff_num_deltas(staged); i++) {
		const git_diff_file *committed = &git_diff_get_delta(staged, i)->old_file;
		const git_index_entry *ours = git_index_get_bypath(host, committed->path, 0),
				      *theirs = git_index_get_bypath(own, committed->path, 0);
		if (theirs ? git_oid_equal(&theirs->id, &committed->id)
			   : git_oid_is_zero(&committed->id))
			is_done = (ours ? git_index_add(own, ours)
					: git_index_remove_bypath(own, committed->path)) == 0;
	}
	return is_done && git_index_write(own) == 0;
}

/* Mostly the user's `git status` has only refreshed it, and nothing is staged. */
void checkout_merge_index(struct review *review, struct change *change)
{
	int layer_fd = review->layer->fd;
	git_index *host = open_host_index(review, change), *own = NULL;
	git_diff *staged = host ? find_staged(review, change, host) : NULL;
	AUTO_TEXT struct text merged = { 0 };
	AUTO_CLOSE int folder_fd =
		tree_open_parent(review->own_fds[change->root], change->path, O_PATH);
	unlinkat(layer_fd, MERGED_INDEX, 0);
	unlinkat(layer_fd, MERGED_INDEX ".lock", 0);
	change->is_merged = false;
	if (staged && git_diff_num_deltas(staged) > 0 &&
	    tree_copy_file(folder_fd, "index", &change->own, layer_fd, MERGED_INDEX) == 0 &&
	    git_index_open(&own, path_join(&review->pool, review->layer->path, MERGED_INDEX)) ==
		    0 &&
	    restage(staged, host, own) &&
	    read_exact(layer_fd, MERGED_INDEX, GITREPO_INDEX_BYTES_MAX, &merged) == 0)
		change_set_content(review, change, merged.data, merged.size);
	change->is_dropped = !change->content && (!staged || git_diff_num_deltas(staged) > 0);
	if (change->is_dropped)
		strings_add(
			&review->pool, &review->git_notes,
			"both sides have changed git's index, and yours stays. To match it to HEAD: git reset");
	unlinkat(layer_fd, MERGED_INDEX, 0);
	git_diff_free(staged);
	git_index_free(own);
	git_index_free(host);
}

bool checkout_has_same_entries(struct review *review, const struct change *change)
{
	AUTO_TEXT struct text host = { 0 }, own = { 0 };
	struct gitindex one, other;
	if (tree_read(review->host_fds[change->root], change->path, GITREPO_INDEX_BYTES_MAX,
		      &host) < 0 ||
	    tree_read(review->own_fds[change->root], change->path, GITREPO_INDEX_BYTES_MAX, &own) <
		    0 ||
	    gitindex_start(&one, host.data, host.size, GITINDEX_SHA1_BYTES) < 0 ||
	    gitindex_start(&other, own.data, own.size, GITINDEX_SHA1_BYTES) < 0)
		return false;
	for (int status; (status = gitindex_next(&one)) == gitindex_next(&other) && status >= 0;) {
		if (status == 0)
			return true;
		if (one.mode != other.mode || !same(one.path, other.path) ||
		    memcmp(one.hash, other.hash, one.hash_size) != 0)
			break;
	}
	return false;
}
