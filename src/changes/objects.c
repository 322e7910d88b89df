#include "changes/objects.h"

#include <git2/sys/odb_backend.h>

#include "base/path.h"
#include "changes/patch.h"
#include "workspace/git/repo.h"

#define TAG_DEPTH_MAX 16

static const char *host_path(struct review *review, const struct change *git_dir, const char *name)
{
	return path_join(&review->pool, review->layer->roots[git_dir->root],
			 git_dir_path(review, git_dir, name));
}

static const char *own_path(struct review *review, const struct change *git_dir, const char *name)
{
	return pool_printf(&review->pool, "%s/" LAYER_DATA "/%s/%s", review->layer->path,
			   git_dir->key, name);
}

/* libgit2 would follow a link among the sandbox's objects, or wait on a FIFO. */
static bool has_plain_objects(struct review *review, const struct change *git_dir)
{
	const struct change *folder = review_find(review, git_dir->root,
						  git_dir_path(review, git_dir, "objects")),
			    *change;
	if (!folder || !folder->is_in_layer || !S_ISDIR(folder->own.st_mode))
		return false;
	FOR_EACH_WITHIN (change, review, folder)
		if (S_ISLNK(change->own.st_mode) || S_ISFIFO(change->own.st_mode))
			return false;
	return true;
}

/* Unlike the host's, the sandbox's folder is opened without its alternates. */
static void add_own_objects(git_odb *odb, const char *folder)
{
	git_odb_backend *backend;
	if (git_odb_backend_loose(&backend, folder, -1, 0, 0, 0) == 0)
		git_odb_add_backend(odb, backend, 1);
	if (git_odb_backend_pack(&backend, folder) == 0)
		git_odb_add_backend(odb, backend, 2);
}

struct objects *objects_open(struct review *review, const struct change *git_dir)
{
	git_dir = git_dir_common(review, git_dir);
	struct objects *objects = review->objects;
	while (objects && objects->git_dir != git_dir)
		objects = objects->next;
	if (objects || !(objects = pool_alloc(&review->pool, sizeof(*objects))))
		return objects;
	*objects = (struct objects){ review->objects, review, git_dir, .listed = json_object() };
	review->objects = objects;
	git_start();
	if (git_odb_new(&objects->host) < 0 || git_odb_new(&objects->both) < 0)
		return objects;
	git_odb_add_disk_alternate(objects->host, host_path(review, git_dir, "objects"));
	git_odb_add_disk_alternate(objects->both, host_path(review, git_dir, "objects"));
	if (has_plain_objects(review, git_dir))
		add_own_objects(objects->both, own_path(review, git_dir, "objects"));
	git_repository_wrap_odb(&objects->repository, objects->both);
	return objects;
}

void objects_close(struct objects *objects)
{
	git_repository_free(objects->repository);
	git_odb_free(objects->both);
	git_odb_free(objects->host);
	json_decref(objects->reached);
	json_decref(objects->listed);
}

bool objects_parse_id(const char *hash, git_oid *id)
{
	return hash && strlen(hash) == GIT_OID_HEXSZ && git_oid_fromstr(id, hash) == 0;
}

git_object *objects_read(const struct objects *objects, const git_oid *id, git_object_t type)
{
	git_object *object = NULL;
	git_object_t found;
	size_t size;
	if (!objects || !objects->repository ||
	    git_odb_read_header(&size, &found, objects->both, id) < 0)
		return NULL;
	bool holds_files = found == GIT_OBJECT_BLOB || found == GIT_OBJECT_TREE;
	if (size <= (holds_files ? PATCH_FILE_BYTES_MAX : REVIEW_SMALL_BYTES))
		git_object_lookup(&object, objects->repository, id, type);
	return object;
}

git_object *objects_peel(const struct objects *objects, const char *hash, struct text *tags)
{
	git_oid id;
	if (!objects_parse_id(hash, &id))
		return NULL;
	for (int depth = 0; depth < TAG_DEPTH_MAX; depth++) {
		git_object *object = objects_read(objects, &id, GIT_OBJECT_ANY);
		if (!object || git_object_type(object) != GIT_OBJECT_TAG)
			return object;
		if (tags)
			text_put(tags, git_tag_message((git_tag *)object) ?: "");
		id = *git_tag_target_id((git_tag *)object);
		git_object_free(object);
	}
	return NULL;
}

bool objects_read_entry(const struct objects *objects, const struct entry *entry, struct text *text)
{
	if (entry->mode == GIT_FILEMODE_COMMIT)
		text_printf(text, "Subproject commit %s\n", git_oid_tostr_s(&entry->id));
	if (!entry->mode || entry->mode == GIT_FILEMODE_COMMIT)
		return !text->failed;
	git_blob *blob = (git_blob *)objects_read(objects, &entry->id, GIT_OBJECT_BLOB);
	if (!blob)
		return false;
	text_add(text, git_blob_rawcontent(blob), (size_t)git_blob_rawsize(blob));
	git_blob_free(blob);
	return !text->failed;
}

struct comparison {
	const struct objects *objects;
	struct pool *pool;
	struct deltas deltas;
	size_t spent; /* a few small trees can name each other billions of times */
};

static void add_delta(struct pool *pool, struct deltas *deltas, struct delta delta)
{
	struct delta *all = pool_grow(pool, deltas->items, deltas->count, sizeof(delta));
	deltas->is_partial |= !all;
	if (all) {
		delta.path = pool_string(pool, delta.path);
		all[deltas->count++] = delta;
		deltas->items = all;
	}
}

static struct entry entry_of(const git_tree_entry *entry)
{
	return entry ? (struct entry){ *git_tree_entry_id(entry), git_tree_entry_filemode(entry) }
		     : (struct entry){ 0 };
}

static git_tree *read_tree(struct comparison *comparison, struct entry entry)
{
	git_object *tree = S_ISDIR(entry.mode)
				   ? objects_read(comparison->objects, &entry.id, GIT_OBJECT_TREE)
				   : NULL;
	comparison->deltas.is_partial |= S_ISDIR(entry.mode) && !tree;
	return (git_tree *)tree;
}

static void compare(struct comparison *comparison, struct delta delta, int depth);

static void compare_trees(struct comparison *comparison, const char *path, git_tree *old,
			  git_tree *new, int depth)
{
	size_t old_count = old ? git_tree_entrycount(old) : 0,
	       new_count = new ? git_tree_entrycount(new) : 0;
	for (size_t i = 0, j = 0;
	     (i < old_count || j < new_count) && comparison->spent <= OBJECTS_ENTRIES_MAX;) {
		AUTO_POOL struct pool pool = { 0 };
		const git_tree_entry *before =
					     i < old_count ? git_tree_entry_byindex(old, i) : NULL,
				     *after = j < new_count ? git_tree_entry_byindex(new, j) : NULL;
		int order = before && after ? git_tree_entry_cmp(before, after) : !before - !after;
		const char *name = git_tree_entry_name(order <= 0 ? before : after);
		i += order <= 0;
		j += order >= 0;
		compare(comparison,
			(struct delta){
				pool_printf(&pool, "%s%s%s", path, path[0] ? "/" : "", name),
				entry_of(order <= 0 ? before : NULL),
				entry_of(order >= 0 ? after : NULL) },
			depth + 1);
		comparison->deltas.is_partial |= pool.failed;
	}
}

static void compare(struct comparison *comparison, struct delta delta, int depth)
{
	const size_t bytes_an_entry = 64;
	comparison->spent += 1 + strlen(delta.path) / bytes_an_entry;
	if (comparison->spent > OBJECTS_ENTRIES_MAX || depth > REVIEW_DEPTH_MAX) {
		comparison->deltas.is_partial = true;
		return;
	}
	if (entry_is_same(delta.old, delta.new))
		return;
	git_tree *old = read_tree(comparison, delta.old), *new = read_tree(comparison, delta.new);
	compare_trees(comparison, delta.path, old, new, depth);
	git_tree_free(old);
	git_tree_free(new);
	if (S_ISDIR(delta.old.mode))
		delta.old = (struct entry){ 0 };
	if (S_ISDIR(delta.new.mode))
		delta.new = (struct entry){ 0 };
	delta.path = delta.path[0] ? delta.path : "(blob)";
	if (delta.old.mode || delta.new.mode)
		add_delta(comparison->pool, &comparison->deltas, delta);
}

static struct entry top_of(struct comparison *comparison, const char *hash)
{
	git_object *object = objects_peel(comparison->objects, hash, NULL);
	comparison->deltas.is_partial |= hash && !object;
	if (!object)
		return (struct entry){ 0 };
	git_object_t type = git_object_type(object);
	struct entry top = { type == GIT_OBJECT_COMMIT ? *git_commit_tree_id((git_commit *)object)
						       : *git_object_id(object),
			     type == GIT_OBJECT_BLOB ? GIT_FILEMODE_BLOB : GIT_FILEMODE_TREE };
	git_object_free(object);
	return top;
}

struct deltas objects_compare(const struct objects *objects, struct pool *pool, const char *old,
			      const char *new)
{
	struct comparison comparison = { objects, pool };
	compare(&comparison,
		(struct delta){ "", top_of(&comparison, old), top_of(&comparison, new) }, 0);
	return comparison.deltas;
}

struct deltas objects_compare_index(const struct objects *objects, struct pool *pool,
				    const char *old, git_index *index)
{
	if (!index)
		return (struct deltas){ .is_partial = true };
	struct deltas files = objects_compare(objects, pool, old, NULL),
		      deltas = { .is_partial = files.is_partial };
	size_t count = git_index_entrycount(index);

	/* Both are sorted by path. In a conflict, the index has one path several times. */
	for (size_t i = 0, j = 0; i < files.count || j < count;) {
		const git_index_entry *entry = git_index_get_byindex(index, j);
		struct delta delta = { entry ? entry->path : "" };
		if (i < files.count && (!entry || strcmp(files.items[i].path, entry->path) <= 0))
			delta = files.items[i++];
		if (entry && same(delta.path, entry->path)) {
			delta.new = (struct entry){ entry->id, entry->mode };
			j++;
		}
		if (!entry_is_same(delta.old, delta.new))
			add_delta(pool, &deltas, delta);
	}
	return deltas;
}

git_index *objects_host_index(struct review *review, const struct change *git_dir)
{
	git_index *index = NULL;
	git_start();
	git_index_open(&index, host_path(review, git_dir, "index"));
	return index;
}

git_index *objects_own_index(struct review *review, const struct change *git_dir)
{
	const struct change *change =
		review_find(review, git_dir->root, git_dir_path(review, git_dir, "index"));
	git_index *index = NULL;
	git_start();
	if (change && change->is_in_layer && S_ISREG(change->own.st_mode) &&
	    (uint64_t)change->own.st_size <= GITREPO_INDEX_BYTES_MAX)
		git_index_open(&index, own_path(review, git_dir, "index"));
	return index;
}

struct entry objects_index_entry(git_index *index, const char *path)
{
	const git_index_entry *entry = index ? git_index_get_bypath(index, path, 0) : NULL;
	return entry ? (struct entry){ entry->id, entry->mode } : (struct entry){ 0 };
}
