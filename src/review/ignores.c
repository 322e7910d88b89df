/* What the host's repository knows of the changed paths: which it ignores, and which it tracks. */
#include <git2.h>

#include "base/path.h"
#include "git/lines.h"
#include "review/review.h"

#define OWN_RULES_BYTES_MAX (64 * KIB)

struct knowledge {
	struct review *review;
	git_repository *repository;
	git_index *index; /* read when it is first needed, since it grows with the tree */
	git_index *own_index;
	bool has_tried_own;
};

static bool is_tracked(struct knowledge *knowledge, const char *path)
{
	if (!knowledge->index)
		git_repository_index(&knowledge->index, knowledge->repository);
	return knowledge->index && git_index_get_bypath(knowledge->index, path, 0);
}

/* What the sandbox has added by force is part of its work. */
static bool is_tracked_inside(struct knowledge *knowledge, const char *path)
{
	struct review *review = knowledge->review;
	size_t root = review->layer->root_count - 1;
	if (!knowledge->has_tried_own) {
		const char *git_dir = path_below(
			path_clean(&review->pool, git_repository_path(knowledge->repository)),
			review->layer->roots[root]);
		const struct change *index =
			git_dir ? review_find(review, root,
					      git_dir_path(review,
							   &(struct change){ .path = git_dir },
							   "index"))
				: NULL;
		if (index && index->is_in_layer && S_ISREG(index->own.st_mode))
			git_index_open(&knowledge->own_index,
				       pool_printf(&review->pool, "%s/" LAYER_DATA "/%s",
						   review->layer->path, index->key));
	}
	knowledge->has_tried_own = true;
	return knowledge->own_index && git_index_get_bypath(knowledge->own_index, path, 0);
}

/* libgit2 reads the host's .gitignore files. The sandbox's are given to it as rules from the top.
 */
static void add_own_rules(struct knowledge *knowledge)
{
	struct review *review = knowledge->review;
	AUTO_TEXT struct text rules = { 0 };
	const struct change *change;
	FOR_EACH_CHANGE (change, review) {
		if (change->git_dir || change->is_same ||
		    !same(path_name(change->path), ".gitignore") ||
		    strpbrk(change->path, "*?[\\\n") ||
		    rules.size + (uint64_t)change->own.st_size > OWN_RULES_BYTES_MAX)
			continue;
		const char *folder =
			pool_printf(&review->pool, "%s%.*s", review->prefix,
				    (int)(path_name(change->path) - change->path), change->path);
		gitlines_ignore_rules(review_read_view(review, 0, change->path) ?: "", folder,
				      OWN_RULES_BYTES_MAX, &rules);
	}
	if (rules.size > 0)
		git_ignore_add_rule(knowledge->repository, rules.data);
}

/* The user may have deleted it during the run, when nothing was there to see that. */
static bool may_be_deleted(struct knowledge *knowledge, const struct change *change,
			   const char *path)
{
	struct review *review = knowledge->review;
	struct stat top = { 0 };
	fstat(review->host_fds[0], &top);
	const struct change *folder = change->parent;
	while (folder && !folder->host.st_mode)
		folder = folder->parent;
	return !change->host.st_mode && !records_get(review->journal, change->key) &&
	       !records_get(review->stamps, change->key) &&
	       bases_is_recent(review, folder ? &folder->host : &top) &&
	       is_tracked(knowledge, path);
}

static void mark_one(struct knowledge *knowledge, struct change *change)
{
	AUTO_POOL struct pool pool = { 0 };
	bool is_dir = S_ISDIR(change->own.st_mode ?: change->host.st_mode);
	const char *path = pool_printf(&pool, "%s%s%s", knowledge->review->prefix, change->path,
				       is_dir ? "/" : "");
	int is_ignored = false;
	change->ignored = change->parent ? change->parent->ignored : NULL;
	if (!change->ignored && strlen(path) < 1024 &&
	    git_ignore_path_is_ignored(&is_ignored, knowledge->repository, path) == 0 && is_ignored)
		change->ignored = change;
	if (is_dir || change->is_same)
		return;
	if (change->ignored && (change->mark || is_tracked_inside(knowledge, path) ||
				(change->host.st_mode && is_tracked(knowledge, path))))
		change->ignored = NULL;
	change->is_conflict |= !change->ignored && may_be_deleted(knowledge, change, path);
}

void ignores_mark(struct review *review)
{
	struct knowledge knowledge = { review };
	const struct layer *layer = review->layer;
	if (review->count == 0 ||
	    (layer->root_count == 1 && !review_read_host(review, 0, ".git/HEAD")))
		return;
	git_start();
	if (git_repository_open_ext(&knowledge.repository, layer->roots[0],
				    GIT_REPOSITORY_OPEN_CROSS_FS, NULL) < 0)
		return;
	const char *top = git_repository_workdir(knowledge.repository);
	const char *below =
		top ? path_below(layer->roots[0], path_clean(&review->pool, top)) : NULL;
	if (below) {
		review->prefix = pool_printf(&review->pool, below[0] ? "%s/" : "%s", below);
		add_own_rules(&knowledge);
	}
	struct change *change;
	FOR_EACH_CHANGE (change, review)
		if (below && change->root == 0 && !change->git_dir &&
		    (change->parent || !strchr(change->path, '/')))
			mark_one(&knowledge, change);
	git_index_free(knowledge.index);
	git_index_free(knowledge.own_index);
	git_repository_free(knowledge.repository);
}
