/*
 * Finds the commits that each ref brings. That the host has an object proves nothing, since an
 * earlier apply may have brought it with no ref. So a commit is old only if a ref leads to it.
 */
#include "base/path.h"
#include "changes/objects.h"
#include "workspace/git/lines.h"

#define COMMITS_LISTED_MAX 1000   /* for a repository, beyond those below */
#define COMMITS_REPEATED_MAX 100  /* for each ref, even if another has them too */
#define COMMITS_WALKED_MAX 200000 /* of the host's. Any beyond them is taken for new */
#define REF_DEPTH_MAX 32
#define STASH "refs/stash"

static void reach(struct objects *objects, const char *hash)
{
	struct pool *pool = &objects->review->pool;
	if (hash && !records_get(objects->reached, hash)) {
		records_set(pool, objects->reached, hash, "");
		strings_add(pool, &objects->queue, pool_string(pool, hash));
	}
}

static void reach_loose_refs(struct objects *objects, const char *path, int depth)
{
	AUTO_POOL struct pool pool = { 0 };
	struct review *review = objects->review;
	struct strings names = { 0 };
	size_t root = objects->git_dir->root;
	AUTO_CLOSE int fd = tree_open(review->host_fds[root], path, O_PATH | O_DIRECTORY);
	if (fd < 0)
		reach(objects, gitlines_ref(&pool, review_read_host(review, root, path)));
	else if (depth < REF_DEPTH_MAX)
		tree_list(&pool, fd, &names);
	for (size_t i = 0; i < names.count; i++)
		reach_loose_refs(objects, path_join(&pool, path, names.items[i]), depth + 1);
}

/* The hashes that the lines of a reflog lead to, oldest first. */
static struct strings read_stashes(struct review *review, const struct change *git_dir,
				   review_read_fn *read)
{
	struct strings hashes = { 0 };
	char *rest =
		(char *)read(review, git_dir->root, git_dir_path(review, git_dir, "logs/" STASH));
	for (char *line; (line = strsep(&rest, "\n"));)
		if (strsep(&line, " ") && line)
			strings_add(&review->pool, &hashes, strsep(&line, " "));
	return hashes;
}

static void reach_refs(struct objects *objects)
{
	struct review *review = objects->review;
	const struct change *git_dir = objects->git_dir;
	objects->reached = json_object();
	reach(objects, refs_read_head(review, git_dir, review_read_host));
	reach_loose_refs(objects, git_dir_path(review, git_dir, "refs"), 0);
	json_t *hash, *packed = gitlines_packed(
			      &review->pool,
			      review_read_host(review, git_dir->root,
					       git_dir_path(review, git_dir, "packed-refs")));
	const char *name;
	json_object_foreach (packed, name, hash)
		reach(objects, json_string_value(hash));
	json_decref(packed);
	struct strings stashes = read_stashes(review, git_dir, review_read_host);
	for (size_t i = 0; i < stashes.count; i++)
		reach(objects, stashes.items[i]);
}

/* Walks the host's history only as far as it must. */
static bool is_reachable(struct objects *objects, const char *hash)
{
	struct object_id id;
	if (!object_id_parse(hash, &id) || !libgit2_host_has(&objects->folders, &id))
		return false;
	if (!objects->reached)
		reach_refs(objects);
	while (!records_get(objects->reached, hash) &&
	       objects->walked < min_u64(objects->queue.count, COMMITS_WALKED_MAX)) {
		AUTO_POOL struct pool pool = { 0 };
		struct commit commit;
		if (!objects_read_commit(objects, &pool, objects->queue.items[objects->walked++],
					 &commit, &id))
			continue;
		reach(objects, object_id_hex(id).text);
		for (size_t i = 0; i < commit.parents.count; i++)
			reach(objects, commit.parents.items[i]);
	}
	return records_get(objects->reached, hash);
}

static void add_commit(struct objects *objects, struct ref_update *ref, const char *hash)
{
	struct pool *pool = &objects->review->pool;

	if (same(hash, ref->old ?: "") || strings_have(&ref->commits, hash) ||
	    is_reachable(objects, hash))
		return;
	if (ref->commits.count >= COMMITS_REPEATED_MAX) {
		if (records_get(objects->listed, hash))
			return;
		if (json_object_size(objects->listed) >= COMMITS_LISTED_MAX) {
			ref->is_partial = true;
			return;
		}
	}
	records_set(pool, objects->listed, hash, "");
	strings_add(pool, &ref->commits, pool_string(pool, hash));
}

static void list_commits(struct objects *objects, struct ref_update *ref)
{
	AUTO_OBJECT struct object tip = objects_peel(objects, ref->new, NULL);
	ref->is_partial = !tip.type;
	if (tip.type == OBJECT_COMMIT)
		add_commit(objects, ref, object_id_hex(tip.id).text);

	/* Each patch is against the first parent, so those of that line add up to the whole move.
	 */
	const char *line = ref->commits.count > 0 ? ref->commits.items[0] : "";
	for (size_t i = 0; i < ref->commits.count; i++) {
		AUTO_POOL struct pool pool = { 0 };
		struct commit commit;
		if (!objects_read_commit(objects, &pool, ref->commits.items[i], &commit, NULL)) {
			ref->is_partial = true;
			continue;
		}
		for (size_t j = 0; j < commit.parents.count; j++)
			add_commit(objects, ref, commit.parents.items[j]);
		if (commit.parents.count > 0 && same(line, ref->commits.items[i]))
			line = pool_string(&objects->review->pool, commit.parents.items[0]);
	}
	ref->is_fast_forward = ref->old && same(line, ref->old);
}

void commits_add_ref(struct review *review, const struct change *git_dir, const char *name,
		     const char *old, const char *new, const char *arrives_as)
{
	struct pool *pool = &review->pool;
	struct objects *objects = objects_open(review, git_dir);
	struct ref_update *all = pool_grow(pool, review->refs, review->ref_count, sizeof(*all));
	if (!all || !objects)
		return;
	review->refs = all;
	struct ref_update *ref = &all[review->ref_count++];
	*ref = (struct ref_update){ git_dir, pool_string(pool, name),
				    old ? pool_string(pool, old) : NULL,
				    new ? pool_string(pool, new) : NULL,
				    pool_string(pool, arrives_as) };
	if (new && !after_prefix(new, "ref: "))
		list_commits(objects, ref);
}

static void add_stashes(struct review *review, const struct change *git_dir)
{
	const struct change *log =
		review_find(review, git_dir->root, git_dir_path(review, git_dir, "logs/" STASH));
	if (!log || !change_counts(log) || !S_ISREG(log->own.st_mode))
		return;
	if (!review_read_view(review, log->root, log->path))
		commits_add_ref(review, git_dir, "stash@{*}", NULL, "unreadable", STASH);
	struct strings own = read_stashes(review, git_dir, review_read_view),
		       host = read_stashes(review, git_dir, review_read_host);
	const char *newest = refs_read(review, git_dir, STASH, review_read_view) ?: "";
	for (size_t i = own.count; i-- > 0;) {
		const char *name = pool_printf(&review->pool, "stash@{%zu}", own.count - 1 - i);
		if (!same(own.items[i], newest) && !strings_have(&host, own.items[i]))
			commits_add_ref(review, git_dir, name, NULL, own.items[i], name);
	}
	for (size_t i = host.count; i-- > 0;) {
		const char *name = pool_printf(&review->pool, "stash@{%zu}", host.count - 1 - i);
		if (!strings_have(&own, host.items[i]))
			commits_add_ref(review, git_dir, name, host.items[i], NULL, name);
	}
}

void commits_add_others(struct review *review, const struct change *git_dir)
{
	add_stashes(review, git_dir);
	const struct change *merge =
		review_find(review, git_dir->root, git_dir_path(review, git_dir, "MERGE_HEAD"));
	char *rest = merge && change_counts(merge)
			     ? (char *)review_read_view(review, merge->root, merge->path)
			     : NULL;
	for (const char *line; (line = strsep(&rest, "\n"));)
		if (line[0])
			commits_add_ref(review, git_dir, "MERGE_HEAD", NULL, line, "MERGE_HEAD");
}
