/* `hutch snapshot`, `restore` and `fork`. Each copies a layer aside, and then renames it into
 * place. */
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/path.h"
#include "cli/cli.h"
#include "policy/name.h"
#include "review/commands.h"

#define DRAFT "draft"

static int copy_tree(int from_fd, const char *name, int to_fd, const char *new_name, int depth)
{
	struct stat st;
	int status = depth > TREE_DEPTH_MAX ? -ELOOP : tree_stat(from_fd, name, &st);
	if (status < 0 || !S_ISDIR(st.st_mode))
		return status ?: tree_copy_file(from_fd, name, &st, to_fd, new_name) ?: tree_copy_attributes(&st, to_fd, new_name);

	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	AUTO_CLOSE int source = open_exact(from_fd, name, O_RDONLY | O_DIRECTORY);
	AUTO_CLOSE int copy = source < 0 ? source
			      : mkdirat(to_fd, new_name, 0700) < 0
				      ? -errno
				      : open_exact(to_fd, new_name, O_RDONLY | O_DIRECTORY);
	status = copy < 0 ? copy : tree_list(&pool, source, &names);
	if (status == 0 && layer_is_opaque(source) &&
	    fsetxattr(copy, LAYER_OPAQUE_XATTR, "y", 1, 0) < 0)
		return -errno;
	for (size_t i = 0; status == 0 && i < names.count; i++)
		status = copy_tree(source, names.items[i], copy, names.items[i], depth + 1);
	return status ?: tree_copy_attributes(&st, to_fd, new_name);
}

static int copy_into_place(int from_fd, const char *name, const struct layer *to, const char *place,
			   struct error *err)
{
	int status = tree_remove(to->fd, DRAFT) ?: copy_tree(from_fd, name, to->fd, DRAFT, 0);
	if (status == 0 && renameat(to->fd, DRAFT, to->fd, place) == 0)
		return 0;
	fail(err, status ?: -errno, "copy the layer into %s", to->path);
	tree_remove(to->fd, DRAFT);
	return err->code;
}

static int open_source(struct invocation *call, struct layer *layer, struct error *err)
{
	rights_take();
	if (name_check(call->names.items[1], err) < 0 ||
	    sandboxes_choose(call, call->names.items[0], layer, err) < 0 ||
	    sandboxes_seize(layer, LAYER_PATIENCE_MS, err) < 0)
		return err->code;
	return layer_check_journal(layer, err);
}

int command_snapshot(struct invocation *call, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	const char *tag = call->names.items[1],
		   *place = path_join(&call->pool, LAYER_SNAPSHOTS, tag);
	if (open_source(call, &layer, err) < 0)
		return err->code;
	if (faccessat(layer.fd, place, F_OK, 0) == 0)
		return refuse(err,
			      "the sandbox '%s' has a snapshot '%s' already. Choose another tag",
			      layer.name, tag);
	mkdirat(layer.fd, LAYER_SNAPSHOTS, 0700);
	return copy_into_place(layer.fd, LAYER_DATA, &layer, place, err);
}

int command_restore(struct invocation *call, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	const char *tag = call->names.items[1],
		   *place = path_join(&call->pool, LAYER_SNAPSHOTS, tag);
	if (open_source(call, &layer, err) < 0)
		return err->code;
	if (faccessat(layer.fd, place, F_OK, 0) < 0)
		return refuse(
			err,
			"the sandbox '%s' has no snapshot '%s'. To see those that it has: hutch ls",
			layer.name, tag);
	int status = tree_remove(layer.fd, LAYER_DATA ".new")
			     ?: tree_remove(layer.fd, LAYER_DATA ".old");
	if (status == 0 && copy_into_place(layer.fd, place, &layer, LAYER_DATA ".new", err) < 0)
		return err->code;
	if (status < 0 || renameat(layer.fd, LAYER_DATA, layer.fd, LAYER_DATA ".old") < 0 ||
	    renameat(layer.fd, LAYER_DATA ".new", layer.fd, LAYER_DATA) < 0)
		return fail(err, status ?: -errno, "restore %s", layer.path);
	tree_remove(layer.fd, LAYER_DATA ".old");
	return layer_load(&layer, err) ?: layer_save(&layer, err);
}

int command_fork(struct invocation *call, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED, fork = LAYER_CLOSED;
	const char *name = call->names.items[1];
	if (same(name, call->names.items[0]))
		return refuse(err, "the fork needs a name of its own");
	if (open_source(call, &layer, err) < 0 ||
	    layer_find(&fork, call->store, name, true, err) < 0 ||
	    layer_lock(&fork, LAYER_PATIENCE_MS, err) < 0)
		return err->code;
	if (layer_load(&fork, err) != -ENOENT)
		return refuse(
			err,
			"there is a sandbox '%s' already. Choose another name, or: hutch rm %s",
			name, name);
	tree_remove(fork.fd, LAYER_DATA);
	if (copy_into_place(layer.fd, LAYER_DATA, &fork, LAYER_DATA, err) < 0) {
		layer_remove(&fork, &(struct error){ 0 });
		return err->code;
	}
	return layer_load(&fork, err) ?: layer_save(&fork, err);
}
