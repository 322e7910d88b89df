/* What the host's repository knows of the changed paths: which it ignores, and which it tracks. */
#include "base/path.h"
#include "changes/objects.h"
#include "policy/paths.h"
#include "workspace/git/lines.h"
#include "workspace/git/load.h"
#include "workspace/git/repo.h"

#define RULES ".gitignore"
#define RULES_BYTES_MAX (64 * KIB) /* for one path. With more, it is shown */
#define ALL_RULES_BYTES_MAX (16 * MIB)

#define HOST_RULES_BYTES_MAX MIB

struct ignore_checker {
	struct pool pool;
	struct review *review;
	struct gitrepo repo;

	/* Each is read when it is first needed, since it grows with the tree. */
	const struct index *host_index, *own_index;
	bool has_tried_host, has_tried_own;

	json_t *rules; /* of each file in the workspace that was looked for */
	size_t rules_bytes;

	/* The rules from outside the workspace, strongest first, and the folder that each is for.
	 */
	struct strings outer_rules, outer_folders;
};

static bool is_tracked(struct ignore_checker *checker, const char *path)
{
	struct pool *pool = &checker->pool;
	if (!checker->has_tried_host)
		checker->host_index =
			objects_read_index(checker->review, pool, AT_FDCWD,
					   path_join(pool, checker->repo.git_dir, "index"));
	checker->has_tried_host = true;
	return index_find(checker->host_index, path);
}

/* What the sandbox has added by force is part of its work. */
static bool is_tracked_inside(struct ignore_checker *checker, const char *path)
{
	struct review *review = checker->review;
	if (!checker->has_tried_own && review->checkout)
		checker->own_index = objects_own_index(review, &checker->pool, review->checkout);
	checker->has_tried_own = true;
	return index_find(checker->own_index, path);
}

/* As the sandbox sees it: "" if there is none, and NULL if it can't be read. */
static const char *read_rules(struct ignore_checker *checker, const char *file)
{
	struct review *review = checker->review;
	if (!json_object_get(checker->rules, file)) {
		const char *text = NULL;
		if (!S_ISREG(review_view_mode(review, 0, file)))
			text = "";
		else if (checker->rules_bytes <= ALL_RULES_BYTES_MAX)
			text = review_read_view(review, 0, file);
		checker->rules_bytes += strlen(text ?: "");
		if (text && strlen(text) <= RULES_BYTES_MAX)
			records_set(&review->pool, checker->rules, file, text);
		else
			json_object_set_new_nocheck(checker->rules, file, json_null());
	}
	return records_get(checker->rules, file);
}

/* By the .gitignore files in the sandbox's view, of which the innermost has the last word. */
static enum gitlines_verdict ask_own_rules(struct ignore_checker *checker,
					   const struct change *change, bool is_folder)
{
	AUTO_POOL struct pool pool = { 0 };
	enum gitlines_verdict verdict = GITLINES_SILENT;
	size_t bytes = 0;
	for (int size = (int)strlen(change->path); !verdict && size-- > 0;) {
		if (size > 0 && change->path[size - 1] != '/')
			continue;
		const char *rules =
			read_rules(checker, pool_printf(&pool, "%.*s" RULES, size, change->path));
		verdict = !rules || pool.failed || (bytes += strlen(rules)) > RULES_BYTES_MAX
				  ? GITLINES_KEPT
				  : gitlines_ignore(rules, change->path + size, is_folder);
	}
	return verdict;
}

static bool is_ignored(struct ignore_checker *checker, const struct change *change, bool is_folder)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *path = path_join(&pool, checker->review->layer->roots[0], change->path);
	enum gitlines_verdict verdict = ask_own_rules(checker, change, is_folder);
	for (size_t i = 0; !verdict && !pool.failed && i < checker->outer_rules.count; i++)
		verdict = gitlines_ignore(checker->outer_rules.items[i],
					  path_below(path, checker->outer_folders.items[i]),
					  is_folder);
	return verdict == GITLINES_IGNORED;
}

/* The user may have deleted it during the run, when nothing was there to see that. */
static bool may_be_deleted(struct ignore_checker *checker, const struct change *change,
			   const char *path)
{
	struct review *review = checker->review;
	struct stat top = { 0 };
	fstat(review->host_fds[0], &top);
	const struct change *folder = change->parent;
	while (folder && !folder->host.st_mode)
		folder = folder->parent;
	return !change->host.st_mode && !records_get(review->journal, change->key) &&
	       !records_get(review->stamps, change->key) &&
	       layer_is_recent(review->layer, folder ? &folder->host : &top) &&
	       is_tracked(checker, path);
}

static void mark_one(struct ignore_checker *checker, struct change *change)
{
	AUTO_POOL struct pool pool = { 0 };
	bool is_dir = S_ISDIR(change->own.st_mode ?: change->host.st_mode);
	const char *path = pool_printf(&pool, "%s%s", checker->review->prefix, change->path);
	change->ignored = change->parent ? change->parent->ignored : NULL;
	if (!change->ignored && strlen(path) < 1024 && is_ignored(checker, change, is_dir))
		change->ignored = change;
	if (is_dir || change->is_same)
		return;
	if (change->ignored && (change->mark || is_tracked_inside(checker, path) ||
				(change->host.st_mode && is_tracked(checker, path))))
		change->ignored = NULL;
	change->is_conflict |= !change->ignored && may_be_deleted(checker, change, path);
}

static const struct change *find_checkout(struct review *review, const char *git_dir)
{
	size_t root = review->layer->root_count - 1;
	const char *path = path_below(git_dir, review->layer->roots[root]);
	if (path && !path[0])
		return root > 0 ? &review->git_root : NULL;
	const struct change *folder = path ? review_find(review, root, path) : NULL;
	return folder && folder->git_dir == folder ? folder : NULL;
}

/* The repository that holds the workspace, as git would find it. */
static bool find_repository(struct ignore_checker *checker)
{
	struct pool *pool = &checker->pool;
	for (const char *top = checker->review->layer->roots[0];; top = path_parent(pool, top)) {
		if (gitrepo_open_claimed(pool, top, &checker->repo) &&
		    gitrepo_has(pool, checker->repo.git_dir, "HEAD"))
			return true;
		if (same(top, "/") || pool->failed)
			return false;
	}
}

static void add_outer_rules(struct ignore_checker *checker, const char *file, const char *folder)
{
	struct pool *pool = &checker->pool;
	struct resolved found;
	AUTO_TEXT struct text text = { 0 };
	if (resolve_path(pool, file, &found) < 0 ||
	    read_exact(AT_FDCWD, found.path, HOST_RULES_BYTES_MAX, &text) < 0)
		return;
	strings_add(pool, &checker->outer_rules, pool_text(pool, &text));
	strings_add(pool, &checker->outer_folders, folder);
}

/* Returns false if the repository has a format whose hashes or refs we can't read. */
static bool load_settings(struct ignore_checker *checker)
{
	struct pool *pool = &checker->pool;
	const struct gitrepo *repo = &checker->repo;
	struct gitload load = { .pool = pool, .home = paths_home(pool), .git_dir = repo->git_dir };
	const char *personal = paths_xdg_folder(pool, load.home, "XDG_CONFIG_HOME", ".config");
	const char *const files[] = { "/etc/gitconfig", path_join(pool, personal, "git/config"),
				      path_join(pool, load.home, ".gitconfig"),
				      path_join(pool, repo->common_dir, "config") };
	for (size_t i = 0; i < COUNT_OF(files); i++)
		gitload_file(&load, files[i], &(struct error){ 0 });

	for (const char *folder = checker->review->layer->roots[0];
	     !same(folder, repo->top) && !pool->failed;) {
		folder = path_parent(pool, folder);
		add_outer_rules(checker, path_join(pool, folder, RULES), folder);
	}
	const char *named = gitconfig_get(&load.config, "core", "excludesfile");
	add_outer_rules(checker, path_join(pool, repo->common_dir, "info/exclude"), repo->top);
	add_outer_rules(checker,
			named ? gitload_path(&load, repo->top, named)
			      : path_join(pool, personal, "git/ignore"),
			repo->top);
	return gitrepo_hash_size(&load.config) == GITINDEX_SHA1_BYTES &&
	       same(gitconfig_get(&load.config, "extensions", "refstorage") ?: "files", "files");
}

static void mark_all(struct ignore_checker *checker)
{
	struct review *review = checker->review;
	const char *below = path_below(review->layer->roots[0], checker->repo.top);
	review->prefix = pool_printf(&review->pool, below[0] ? "%s/" : "%s", below);
	review->checkout = find_checkout(review, checker->repo.git_dir);
	struct change *change;
	FOR_EACH_CHANGE (change, review)
		if (change->root == 0 && !change->git_dir &&
		    (change->parent || !strchr(change->path, '/')))
			mark_one(checker, change);
}

void ignores_mark(struct review *review)
{
	if (review->count == 0 ||
	    (review->layer->root_count == 1 && !review_read_host(review, 0, ".git/HEAD")))
		return;
	struct ignore_checker checker = { .review = review, .rules = json_object() };
	if (find_repository(&checker) && load_settings(&checker) && !checker.pool.failed)
		mark_all(&checker);
	review->pool.failed |= checker.pool.failed;
	pool_note(&review->pool, checker.pool.transient_error, "git's settings");
	json_decref(checker.rules);
	pool_free(&checker.pool);
}
