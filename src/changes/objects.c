#include "changes/objects.h"

#include "base/path.h"
#include "base/walk.h"
#include "workspace/git/repo.h"

#define TAG_DEPTH_MAX 16
#define CACHE_SLOTS 256
#define CACHED_BYTES_MAX (64 * KIB)

static const char *host_path(struct review *review, const struct change *git_dir, const char *name)
{
	return path_join(&review->pool, review->layer->roots[git_dir->root],
			 git_dir_path(review, git_dir, name));
}

/* libgit2 would follow a link among the sandbox's objects, or wait on a FIFO. */
static int check_plain(const struct walk_entry *entry, void *context, struct error *err)
{
	if (S_ISLNK(entry->st.st_mode) || S_ISFIFO(entry->st.st_mode))
		return -EINVAL;
	return S_ISDIR(entry->st.st_mode) ? walk_folder(entry, check_plain, context, err) : 0;
}

static void add_objects(struct review *review, const struct change *folder, int layer_fd,
			const char *layer_path, struct strings *paths)
{
	AUTO_CLOSE int fd = tree_open_parent(layer_fd, folder->key, O_PATH);
	const struct walk_entry top = walk_top(fd, path_name(folder->key), "");
	int status = fd < 0 ? fd : walk_folder(&top, check_plain, NULL, &(struct error){ 0 });
	if (pool_note(&review->pool, status, folder->key) == 0)
		strings_add(&review->pool, paths,
			    path_join(&review->pool, layer_path, folder->key));
}

/* Objects are named by their content, so those of all layers can be read together. */
static void list_objects(struct review *review, const struct change *git_dir, struct strings *paths)
{
	const struct layer *layer = review->layer;
	const struct change *folder =
		review_find(review, git_dir->root, git_dir_path(review, git_dir, "objects"));
	strings_add(&review->pool, paths, host_path(review, git_dir, "objects"));
	if (!folder || !folder->is_in_layer || !S_ISDIR(folder->own.st_mode))
		return;
	add_objects(review, folder, layer->data_fd,
		    path_join(&review->pool, layer->path, layer->place), paths);
	for (size_t i = 0; i < layer->sealed.workspace_count; i++)
		add_objects(review, folder, layer->sealed.fds[i], layer->sealed.paths[i], paths);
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
	list_objects(review, git_dir, &objects->folders.paths);
	return objects;
}

void objects_close(struct objects *objects)
{
	libgit2_stop();
	for (size_t i = 0; objects->cache && i < CACHE_SLOTS; i++)
		object_free(&objects->cache[i]);
	json_decref(objects->reached);
	json_decref(objects->listed);
}

static struct object copy_object(const struct object *object)
{
	struct object copy = { object->type, object->id };
	text_add(&copy.content, text_string(&object->content), object->content.size);
	if (copy.content.failed)
		copy.type = OBJECT_NONE;
	return copy;
}

/* A forged tree can name the same few trees millions of times, so small ones are cached. */
static struct object read_object(struct objects *objects, struct object_id id)
{
	if (objects && !objects->cache)
		objects->cache =
			pool_alloc(&objects->review->pool, CACHE_SLOTS * sizeof(struct object));
	if (!objects || !objects->cache)
		return (struct object){ 0 };
	struct object *slot = &objects->cache[id.bytes[0]];
	if (slot->type && object_id_is_same(slot->id, id))
		return copy_object(slot);

	struct object object = libgit2_read(&objects->folders, &id);
	bool holds_files = object.type == OBJECT_BLOB || object.type == OBJECT_TREE;
	if (!holds_files && object.content.size > REVIEW_SMALL_BYTES)
		object.type = OBJECT_NONE;
	if (object.type == OBJECT_TREE && object.content.size <= CACHED_BYTES_MAX) {
		object_free(slot);
		*slot = copy_object(&object);
	}
	return object;
}

struct object objects_peel(struct objects *objects, const char *hash, struct text *tags)
{
	struct object_id id;
	bool has_id = object_id_parse(hash, &id);
	for (int depth = 0; has_id && depth < TAG_DEPTH_MAX; depth++) {
		struct object object = read_object(objects, id);
		if (object.type != OBJECT_TAG)
			return object;
		const char *message;
		has_id = object_parse_tag(&object, &id, &message);
		if (tags)
			text_put(tags, message);
		object_free(&object);
	}
	return (struct object){ 0 };
}

bool objects_read_commit(struct objects *objects, struct pool *pool, const char *hash,
			 struct commit *commit, struct object_id *id)
{
	AUTO_OBJECT struct object object = objects_peel(objects, hash, NULL);
	if (id)
		*id = object.id;
	return object_parse_commit(pool, &object, commit);
}

bool objects_read_entry(struct objects *objects, const struct git_entry *entry, struct text *text)
{
	if (entry->mode == GITINDEX_MODE_SUBMODULE)
		text_printf(text, "Subproject commit %s\n", object_id_hex(entry->id).text);
	if (!entry->mode || entry->mode == GITINDEX_MODE_SUBMODULE)
		return !text->failed;
	AUTO_OBJECT struct object blob = read_object(objects, entry->id);
	if (blob.type != OBJECT_BLOB)
		return false;
	text_add(text, text_string(&blob.content), blob.content.size);
	return !text->failed;
}

struct comparison {
	struct objects *objects;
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

/* One side of a comparison of two trees. */
struct tree_side {
	struct cursor rest;
	struct tree_entry next;
};

static void advance(struct comparison *comparison, struct tree_side *side)
{
	comparison->deltas.is_partial |= !object_next_in_tree(&side->rest, &side->next);
}

/* Anything but a folder reads as an empty tree. */
static struct object read_tree(struct comparison *comparison, struct git_entry entry)
{
	if (!S_ISDIR(entry.mode))
		return (struct object){ 0 };
	struct object tree = read_object(comparison->objects, entry.id);
	if (tree.type == OBJECT_TREE)
		return tree;
	comparison->deltas.is_partial = true;
	object_free(&tree);
	return (struct object){ 0 };
}

static void compare(struct comparison *comparison, struct delta delta, int depth);

static void compare_trees(struct comparison *comparison, const struct delta *folder, int depth)
{
	AUTO_OBJECT struct object old_tree = read_tree(comparison, folder->old);
	AUTO_OBJECT struct object new_tree = read_tree(comparison, folder->new);

	/* Against a tree that can't be read, every file would seem to be added or deleted. */
	if ((S_ISDIR(folder->old.mode) && !old_tree.type) ||
	    (S_ISDIR(folder->new.mode) && !new_tree.type))
		return;
	struct tree_side old = { cursor_over(old_tree.content.data, old_tree.content.size) };
	struct tree_side new = { cursor_over(new_tree.content.data, new_tree.content.size) };
	advance(comparison, &old);
	advance(comparison, &new);
	while ((old.next.name || new.next.name) && comparison->spent <= OBJECTS_ENTRIES_MAX) {
		AUTO_POOL struct pool pool = { 0 };
		int order = old.next.name ? -1 : 1;
		if (old.next.name && new.next.name)
			order = object_compare_names(&old.next, &new.next);
		struct delta delta = { pool_printf(&pool, "%s%s%s", folder->path,
						   folder->path[0] ? "/" : "",
						   order <= 0 ? old.next.name : new.next.name) };
		if (order <= 0) {
			delta.old = old.next.entry;
			advance(comparison, &old);
		}
		if (order >= 0) {
			delta.new = new.next.entry;
			advance(comparison, &new);
		}
		compare(comparison, delta, depth + 1);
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
	if (git_entry_is_same(delta.old, delta.new))
		return;
	compare_trees(comparison, &delta, depth);
	if (S_ISDIR(delta.old.mode))
		delta.old = (struct git_entry){ 0 };
	if (S_ISDIR(delta.new.mode))
		delta.new = (struct git_entry){ 0 };
	delta.path = delta.path[0] ? delta.path : "(blob)";
	if (delta.old.mode || delta.new.mode)
		add_delta(comparison->pool, &comparison->deltas, delta);
}

static struct git_entry top_of(struct comparison *comparison, const char *hash)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_OBJECT struct object object = objects_peel(comparison->objects, hash, NULL);
	struct commit commit;
	if (object.type == OBJECT_BLOB)
		return (struct git_entry){ object.id, object_file_mode(S_IFREG) };
	if (object.type == OBJECT_TREE)
		return (struct git_entry){ object.id, S_IFDIR };
	if (object_parse_commit(&pool, &object, &commit))
		return (struct git_entry){ commit.tree, S_IFDIR };
	comparison->deltas.is_partial |= hash != NULL;
	return (struct git_entry){ 0 };
}

struct deltas objects_compare(struct objects *objects, struct pool *pool, const char *old,
			      const char *new)
{
	struct comparison comparison = { objects, pool };
	const struct delta tops = { "", top_of(&comparison, old), top_of(&comparison, new) };
	if (!comparison.deltas.is_partial)
		compare(&comparison, tops, 0);
	return comparison.deltas;
}

struct deltas objects_compare_index(struct objects *objects, struct pool *pool, const char *old,
				    const struct index *index)
{
	if (!index)
		return (struct deltas){ .is_partial = true };
	struct deltas files = objects_compare(objects, pool, old, NULL),
		      deltas = { .is_partial = files.is_partial };

	/* Both are sorted by path. In a conflict, the index has one path several times. */
	for (size_t i = 0, j = 0; i < files.count || j < index->count;) {
		const struct index_entry *entry = j < index->count ? &index->entries[j] : NULL;
		struct delta delta = { entry ? entry->path : "" };
		if (i < files.count && (!entry || strcmp(files.items[i].path, entry->path) <= 0))
			delta = files.items[i++];
		if (entry && same(delta.path, entry->path)) {
			delta.new = entry->entry;
			j++;
		}
		if (!git_entry_is_same(delta.old, delta.new))
			add_delta(pool, &deltas, delta);
	}
	return deltas;
}

const struct index *objects_read_index(struct review *review, struct pool *pool, int root_fd,
				       const char *path)
{
	static const struct index EMPTY = { 0 };
	AUTO_TEXT struct text bytes = { 0 };
	int status = read_exact(root_fd, path, GITREPO_INDEX_BYTES_MAX, &bytes);
	if (pool_note(&review->pool, status, "git's index") < 0)
		return status == -ENOENT ? &EMPTY : NULL;
	const struct index *index = index_parse(pool, &bytes);
	review->pool.failed |= pool->failed;
	return index;
}

const struct index *objects_host_index(struct review *review, struct pool *pool,
				       const struct change *git_dir)
{
	return objects_read_index(review, pool, review->host_fds[git_dir->root],
				  git_dir_path(review, git_dir, "index"));
}

const struct index *objects_own_index(struct review *review, struct pool *pool,
				      const struct change *git_dir)
{
	const struct change *change =
		review_find(review, git_dir->root, git_dir_path(review, git_dir, "index"));
	if (!change || !change->is_in_layer || !S_ISREG(change->own.st_mode))
		return NULL;
	return objects_read_index(review, pool, change->own_fd, change->path);
}
