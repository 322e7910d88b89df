#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "changes/objects.h"
#include "changes/patch.h"
#include "changes/review.h"

#define COMPARED_BYTES (64 * KIB)

static struct change *add(struct review *review, size_t root, const char *key,
			  struct change *parent)
{
	struct change *change = pool_alloc(&review->pool, sizeof(*change));
	struct change **all =
		pool_grow(&review->pool, review->changes, review->count, sizeof(struct change *));
	if (!change || !all || review->pool.failed ||
	    json_object_set_new_nocheck(review->places, key,
					json_integer((json_int_t)review->count)) < 0) {
		review->pool.failed = true;
		return NULL;
	}
	*change = (struct change){ parent, root, key, key + strlen("0/"),
				   .own_fd = review->own_fds[root] };
	all[review->count++] = change;
	review->changes = all;
	if (parent)
		parent->has_children = true;
	return change;
}

static bool same_bytes(int one_fd, int other_fd)
{
	static char one[COMPARED_BYTES], other[COMPARED_BYTES];
	for (ssize_t size; (size = read(one_fd, one, sizeof(one))) != 0;)
		if (size < 0 || read(other_fd, other, (size_t)size) != size ||
		    memcmp(one, other, (size_t)size) != 0)
			return false;
	return true;
}

bool review_is_same(const struct change *change, int host_fd, int own_fd, const char *name)
{
	mode_t mode = change->own.st_mode;
	if ((change->host.st_mode ^ mode) & (S_IFMT | ACCESSPERMS | S_ISVTX))
		return false;
	if (!S_ISREG(mode) && !S_ISLNK(mode))
		return true;
	if (change->host.st_size != change->own.st_size)
		return false;
	if (S_ISREG(mode)) {
		AUTO_CLOSE int host = open_regular(host_fd, name, O_RDONLY),
			       own = open_regular(own_fd, name, O_RDONLY);
		return host >= 0 && own >= 0 && same_bytes(host, own);
	}
	AUTO_TEXT struct text host = { 0 }, own = { 0 };
	return tree_read(host_fd, name, 0, &host) == 0 && tree_read(own_fd, name, 0, &own) == 0 &&
	       same(text_string(&host), text_string(&own));
}

/* The two sides of one folder. Either is -1 or empty where that side has no folder. */
struct pair {
	struct change *folder; /* NULL for a root */
	size_t root;
	int host_fd;
	const struct merged *own;
	int depth;
};

static int walk(struct review *review, const struct pair *pair, struct error *err);

static bool is_in_git(const struct change *change)
{
	return change->root != 0 || strstr(change->key, "/.git/");
}

static int descend(struct review *review, const struct pair *outer, struct change *change,
		   const char *name, struct error *err)
{
	AUTO_CLOSE int host_fd = S_ISDIR(change->host.st_mode)
					 ? open_exact(outer->host_fd, name, O_PATH | O_DIRECTORY)
					 : -1;
	if (S_ISDIR(change->host.st_mode) && host_fd < 0)
		return fail(err, host_fd, "open %.300s", review_name(review, change));
	AUTO_MERGED struct merged own = { 0 };
	int status = S_ISDIR(change->own.st_mode) ? merged_enter(outer->own, name, &own) : 0;
	if (status < 0)
		return fail(err, status, "open %.300s", review_name(review, change));
	change->is_opaque =
		own.count == 0 || own.is_opaque || (change->parent && change->parent->is_opaque);
	change->is_made_inside =
		own.count > 0 && !review->layer->is_copy && !merged_has_origin(&own);
	change->is_moved |= host_fd >= 0 && bases_folder_is_moved(review, change);
	change->first = change->end = review->count;
	if (review->skips_new_folders && change->is_made_inside && !change->host.st_mode &&
	    !is_in_git(change) && !bases_is_unchanged(review, change))
		return 0;
	status = walk(review,
		      &(struct pair){ change, outer->root, host_fd, &own, outer->depth + 1 }, err);
	change->end = review->count;
	return status;
}

/* Returns whether it is one. */
static bool note_shadow(struct review *review, const struct change *found)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *stamp = records_get(review->shadows, found->key);
	if (!stamp || !found->own.st_mode || S_ISDIR(found->host.st_mode) ||
	    (found->parent && found->parent->is_opaque) ||
	    !same(stamp, layer_shadow_stamp(&pool, &found->own)))
		return false;
	struct change *all = pool_grow(&review->pool, review->shadow_changes, review->shadow_count,
				       sizeof(*all));
	if (all) {
		all[review->shadow_count++] = *found;
		review->shadow_changes = all;
	}
	return true;
}

static int visit(struct review *review, const struct pair *pair, const char *name,
		 struct error *err)
{
	const char *key =
		pool_printf(&review->pool, "%s/%s",
			    pair->folder ? pair->folder->key : layer_root_name(pair->root), name);
	if (review->count == REVIEW_CHANGES_MAX || pair->depth >= REVIEW_DEPTH_MAX ||
	    strlen(key) > REVIEW_PATH_BYTES_MAX)
		return refuse(
			err,
			"at %.80s..., the layer has more than %d paths, %d levels, or %d KiB in a path. Remove that part in another run of this sandbox",
			key + strlen("0/"), REVIEW_CHANGES_MAX, REVIEW_DEPTH_MAX,
			(int)(REVIEW_PATH_BYTES_MAX / KIB));
	struct change found = { pair->folder, pair->root, key, key + strlen("0/") };
	int index = tree_stat(pair->host_fd, name, &found.host)
			    ?: merged_find(pair->own, name, &found.own);
	if (index < 0)
		return fail(err, index, "inspect %.300s", review_name(review, &found));
	found.own_fd =
		review->stacks[pair->root].fds[found.own.st_mode ? pair->own->layers[index] : 0];
	if (note_shadow(review, &found))
		return 0;
	struct change *change = add(review, pair->root, key, pair->folder);
	if (!change)
		return pool_check(&review->pool, err);
	*change = found;

	mode_t mode = change->own.st_mode;
	change->is_in_layer = mode != 0;
	if (layer_is_whiteout(review->layer, &change->own) &&
	    !(pair->folder && pair->folder->is_opaque))
		change->whiteout_ns = clock_ns(change->own.st_mtim);
	if (layer_is_whiteout(review->layer, &change->own) ||
	    !(S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode)))
		change->own = (struct stat){ 0 };
	change->is_moved = pair->folder && pair->folder->is_moved;
	if ((change->is_same = change->is_spent =
		     bases_is_spent(review, change) && !is_in_git(change)))
		return 0;
	change->is_same = bases_is_unchanged(review, change) ||
			  review_is_same(change, pair->host_fd, pair->own->fds[index], name);
	return S_ISDIR(change->host.st_mode) || S_ISDIR(change->own.st_mode)
		       ? descend(review, pair, change, name, err)
		       : 0;
}

static int walk(struct review *review, const struct pair *pair, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	int status = merged_list(&pool, pair->own, &names);
	if (status == 0 && pair->host_fd >= 0 && pair->folder && pair->folder->is_opaque)
		status = tree_list(&pool, pair->host_fd, &names);
	if (status < 0)
		return fail(err, status, "list %.300s",
			    pair->folder ? review_name(review, pair->folder) : review->layer->path);
	for (size_t i = 0; status == 0 && i < names.count; i++)
		if ((i == 0 || !same(names.items[i], names.items[i - 1])) &&
		    !same(names.items[i], review->draft))
			status = visit(review, pair, names.items[i], err);
	return status;
}

static int open_stack(struct review *review, size_t root)
{
	const struct layer *layer = review->layer;
	struct merged *stack = &review->stacks[root];
	int status = merged_add(stack, layer->data_fd, layer_root_name(root));
	review->own_fds[root] = status ?: stack->fds[0];
	for (size_t i = 0; status == 0 && i < layer->sealed.workspace_count; i++) {
		status = merged_add(stack, layer->sealed.fds[i], layer_root_name(root));
		status = status == -ENOENT ? 0 : status;
	}
	return status;
}

int review_walk(struct review *review, struct layer *layer, struct error *err)
{
	review->layer = layer;
	review->prefix = "";
	review->draft =
		pool_printf(&review->pool, ".hutch-apply-%" PRIx64, (uint64_t)layer->began_ns);
	review->git_root = (struct change){
		.root = 1, .key = "1", .path = "", .host.st_mode = S_IFDIR, .own.st_mode = S_IFDIR
	};
	review->places = json_object();
	review->held = json_object();
	review->configs = json_array();
	if (!(review->stamps = records_load(layer->data_fd, LAYER_STAMPS, err)) ||
	    !(review->shadows = records_load(layer->data_fd, LAYER_SHADOWS, err)) ||
	    !(review->journal = records_load(layer->data_fd, LAYER_JOURNAL, err)))
		return error_prefix(err, "the sandbox '%s'", layer->name);
	for (size_t i = 0; i < layer->root_count; i++) {
		if ((review->host_fds[i] =
			     open_exact(AT_FDCWD, layer->roots[i], O_RDONLY | O_DIRECTORY)) < 0)
			return fail(err, review->host_fds[i],
				    "open %s, where the sandbox '%s' belongs", layer->roots[i],
				    layer->name);
		int status = open_stack(review, i);
		if (status < 0)
			return fail(err, status, "open the layer in %s", layer->path);
		review->git_root.first = review->count;
		if (walk(review, &(struct pair){ NULL, i, review->host_fds[i], &review->stacks[i] },
			 err) < 0)
			return err->code;
	}
	review->git_root.end = review->count;
	return 0;
}

void review_close(struct review *review)
{
	for (size_t i = 0; i < LAYER_ROOTS_MAX; i++) {
		close_fd(&review->host_fds[i]);
		merged_close(&review->stacks[i]);
	}
	json_decref(review->stamps);
	json_decref(review->shadows);
	json_decref(review->journal);
	json_decref(review->places);
	json_decref(review->held);
	json_decref(review->configs);
	for (struct objects *objects = review->objects; objects; objects = objects->next)
		objects_close(objects);
	pool_free(&review->pool);
}

struct change *review_find(struct review *review, size_t root, const char *path)
{
	AUTO_POOL struct pool pool = { 0 };
	const json_t *place =
		json_object_get(review->places, pool_printf(&pool, "%zu/%s", root, path));
	return place ? review->changes[json_integer_value(place)] : NULL;
}

struct stat review_stat_host(const struct review *review, size_t root, const char *path)
{
	struct stat st;
	AUTO_CLOSE int folder_fd = tree_open_parent(review->host_fds[root], path, O_PATH);
	tree_stat(folder_fd, path_name(path), &st);
	return st;
}

struct change *review_touch(struct review *review, size_t root, const char *path)
{
	struct change *change = review_find(review, root, path);
	if (change ||
	    !(change = add(review, root, pool_printf(&review->pool, "%zu/%s", root, path), NULL)))
		return change;
	change->host = change->own = review_stat_host(review, root, path);
	change->is_same = true;
	return change;
}

static const char *read_small_file(struct review *review, int root_fd, const char *path)
{
	AUTO_TEXT struct text text = { 0 };
	AUTO_CLOSE int folder_fd = tree_open_parent(root_fd, path, O_PATH);
	size_t limit = same(path_name(path), "packed-refs") ? 256 * MIB : REVIEW_SMALL_BYTES;
	return read_exact(folder_fd, path_name(path), limit, &text) == 0 &&
			       strlen(text_string(&text)) == text.size
		       ? pool_text(&review->pool, &text)
		       : NULL;
}

const char *review_read_host(struct review *review, size_t root, const char *path)
{
	return read_small_file(review, review->host_fds[root], path);
}

const char *review_read_view(struct review *review, size_t root, const char *path)
{
	const struct change *change = review_find(review, root, path);
	if (change && change->is_in_layer)
		return read_small_file(review, change->own_fd, path);
	return change && !change->own.st_mode ? NULL : review_read_host(review, root, path);
}

mode_t review_view_mode(struct review *review, size_t root, const char *path)
{
	const struct change *change = review_find(review, root, path);
	return change ? change->own.st_mode : review_stat_host(review, root, path).st_mode;
}

const char *review_name(struct review *review, const struct change *change)
{
	return change->root == 0
		       ? change->path
		       : path_join(&review->pool, review->layer->roots[change->root], change->path);
}

const char *change_status(const struct change *change)
{
	return patch_status(change->host.st_mode, change->own.st_mode);
}
