/* What the host's repository knows of the changed paths: which it ignores, and which it tracks. */
#include "base/path.h"
#include "changes/objects.h"
#include "workspace/git/lines.h"

#define RULES ".gitignore"
#define RULES_BYTES_MAX (64 * KIB) /* for one path. With more, it is shown */
#define ALL_RULES_BYTES_MAX (16 * MIB)

struct knowledge {
	struct review *review;
	git_repository *repository;
	git_index *index; /* read when it is first needed, since it grows with the tree */
	git_index *own_index;
	bool has_tried_own;
	json_t *rules; /* of each file that was looked for */
	size_t rules_bytes;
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
	if (!knowledge->has_tried_own && review->checkout)
		knowledge->own_index = objects_own_index(review, review->checkout);
	knowledge->has_tried_own = true;
	return knowledge->own_index && git_index_get_bypath(knowledge->own_index, path, 0);
}

/* As the sandbox sees it: "" if there is none, and NULL if it can't be read. */
static const char *read_rules(struct knowledge *knowledge, const char *file)
{
	struct review *review = knowledge->review;
	if (!json_object_get(knowledge->rules, file)) {
		const char *text = !S_ISREG(review_view_mode(review, 0, file)) ? ""
				   : knowledge->rules_bytes > ALL_RULES_BYTES_MAX
					   ? NULL
					   : review_read_view(review, 0, file);
		knowledge->rules_bytes += strlen(text ?: "");
		if (text && strlen(text) <= RULES_BYTES_MAX)
			records_set(&review->pool, knowledge->rules, file, text);
		else
			json_object_set_new_nocheck(knowledge->rules, file, json_null());
	}
	return records_get(knowledge->rules, file);
}

/* By the .gitignore files in the sandbox's view, of which the innermost has the last word. */
static enum gitlines_verdict ask_own_rules(struct knowledge *knowledge, const struct change *change,
					   bool is_folder)
{
	AUTO_POOL struct pool pool = { 0 };
	enum gitlines_verdict verdict = GITLINES_SILENT;
	size_t bytes = 0;
	for (int size = (int)strlen(change->path); !verdict && size-- > 0;) {
		if (size > 0 && change->path[size - 1] != '/')
			continue;
		const char *rules =
			read_rules(knowledge, pool_printf(&pool, "%.*s" RULES, size, change->path));
		verdict = !rules || pool.failed || (bytes += strlen(rules)) > RULES_BYTES_MAX
				  ? GITLINES_KEPT
				  : gitlines_ignore(rules, change->path + size, is_folder);
	}
	return verdict;
}

/* libgit2 knows only the host's rules. */
static bool is_ignored(struct knowledge *knowledge, const struct change *change, const char *path)
{
	enum gitlines_verdict verdict = ask_own_rules(knowledge, change, ends_with(path, "/"));
	int by_host = false;
	return verdict ? verdict == GITLINES_IGNORED
		       : git_ignore_path_is_ignored(&by_host, knowledge->repository, path) == 0 &&
				 by_host;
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
	       layer_is_recent(review->layer, folder ? &folder->host : &top) &&
	       is_tracked(knowledge, path);
}

static void mark_one(struct knowledge *knowledge, struct change *change)
{
	AUTO_POOL struct pool pool = { 0 };
	bool is_dir = S_ISDIR(change->own.st_mode ?: change->host.st_mode);
	const char *path = pool_printf(&pool, "%s%s%s", knowledge->review->prefix, change->path,
				       is_dir ? "/" : "");
	change->ignored = change->parent ? change->parent->ignored : NULL;
	if (!change->ignored && strlen(path) < 1024 && is_ignored(knowledge, change, path))
		change->ignored = change;
	if (is_dir || change->is_same)
		return;
	if (change->ignored && (change->mark || is_tracked_inside(knowledge, path) ||
				(change->host.st_mode && is_tracked(knowledge, path))))
		change->ignored = NULL;
	change->is_conflict |= !change->ignored && may_be_deleted(knowledge, change, path);
}

static const struct change *find_checkout(struct review *review, git_repository *repository)
{
	size_t root = review->layer->root_count - 1;
	const char *path = path_below(path_clean(&review->pool, git_repository_path(repository)),
				      review->layer->roots[root]);
	if (path && !path[0])
		return root > 0 ? &review->git_root : NULL;
	const struct change *folder = path ? review_find(review, root, path) : NULL;
	return folder && folder->git_dir == folder ? folder : NULL;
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
	if (below)
		review->prefix = pool_printf(&review->pool, below[0] ? "%s/" : "%s", below);
	review->checkout = find_checkout(review, knowledge.repository);
	knowledge.rules = json_object();
	struct change *change;
	FOR_EACH_CHANGE (change, review)
		if (below && change->root == 0 && !change->git_dir &&
		    (change->parent || !strchr(change->path, '/')))
			mark_one(&knowledge, change);
	json_decref(knowledge.rules);
	git_index_free(knowledge.index);
	git_index_free(knowledge.own_index);
	git_repository_free(knowledge.repository);
}
