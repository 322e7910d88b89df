/* `hutch snapshot`, `restore` and `fork`. Each copies a layer aside, and then renames it into
 * place. */
#include <stdio.h>
#include <unistd.h>

#include "base/console.h"
#include "base/path.h"
#include "base/random.h"
#include "changes/runs.h"
#include "lasting/control.h"
#include "policy/name.h"
#include "store/recipe.h"

static int copy_into_place(const struct invocation *call, int from_fd, const char *name,
			   const struct layer *to, const char *place, struct error *err)
{
	int status =
		tree_remove(to->fd, LAYER_DRAFT) ?: copy_layer(from_fd, name, to->fd, LAYER_DRAFT);
	if (!control_still_lends(call->loan_fd))
		refuse(err,
		       "the sandbox ended while it was being copied, so no copy is kept. Try again");
	else if (status == 0 && renameat(to->fd, LAYER_DRAFT, to->fd, place) == 0)
		return 0;
	else
		fail(err, status ?: -errno, "copy the layer into %s", to->path);
	tree_remove(to->fd, LAYER_DRAFT);
	return err->code;
}

static int open_source(struct invocation *call, struct layer *layer, struct error *err)
{
	raise_file_access();
	return name_check(call->names.items[1], err)
		       ?: sandboxes_choose(call, call->names.items[0], layer, err);
}

typedef int change_fn(struct invocation *call, struct layer *layer, struct error *err);

/* A sandbox that runs stands still meanwhile. If it works on a copy, it must stop for that to be
 * taken in. */
static int with_sandbox_paused(struct invocation *call, struct layer *layer, bool must_stop,
			       change_fn *act, struct error *err)
{
	must_stop |= layer->is_copy;
	int loan_fd = call->loan_fd = control_borrow(layer, must_stop, err);
	if (loan_fd < 0 && loan_fd != -ECONNREFUSED)
		return loan_fd;
	int status = loan_fd >= 0 && !must_stop ? 0 : sandboxes_lock(layer, LAYER_TIMEOUT_MS, err);
	if (status == 0)
		status = layer_check_journal(layer, err);
	if (status == 0)
		status = act(call, layer, err);
	struct error later;
	if (control_give_back(layer, &call->loan_fd, status < 0 ? &later : err) < 0 && status == 0)
		return err->code;
	return status;
}

static const char *place_of(struct invocation *call)
{
	return path_join(&call->pool, LAYER_SNAPSHOTS, call->names.items[1]);
}

static int snapshot(struct invocation *call, struct layer *layer, struct error *err)
{
	mkdirat(layer->fd, LAYER_SNAPSHOTS, 0700);
	if (copy_into_place(call, layer->fd, LAYER_DATA, layer, place_of(call), err) < 0)
		return err->code;
	if (project_snapshot_save(call, layer, place_of(call), err) == 0)
		return 0;
	tree_remove(layer->fd, place_of(call));
	return err->code;
}

/* The name goes first, so that no part of a snapshot can be restored. */
static int remove_snapshot(struct invocation *call, const struct layer *layer, struct error *err)
{
	const char *doomed = pool_printf(&call->pool, ".removed-%s", random_hex(&call->pool, 8));
	int status = renameat(layer->fd, place_of(call), layer->all_fd, doomed) < 0
			     ? -errno
			     : tree_remove(layer->all_fd, doomed);
	return status < 0 ? fail(err, status, "remove the snapshot '%s'", call->names.items[1]) : 0;
}

static int check_snapshot(struct invocation *call, const struct layer *layer, struct error *err)
{
	return faccessat(layer->fd, place_of(call), F_OK, 0) == 0
		       ? 0
		       : refuse_as(
				 err, ERROR_NOT_FOUND,
				 "the sandbox '%s' has no snapshot '%s'. To see those that it has: hutch ls",
				 layer->name, call->names.items[1]);
}

int command_snapshot(struct invocation *call, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	if (open_source(call, &layer, err) < 0)
		return err->code;
	if (invocation_has(call, "--remove"))
		return check_snapshot(call, &layer, err) ?: remove_snapshot(call, &layer, err);
	if (faccessat(layer.fd, place_of(call), F_OK, 0) == 0)
		return refuse_as(err, ERROR_NAME_TAKEN,
				 "the sandbox '%s' has a snapshot '%s' already. Choose another tag",
				 layer.name, call->names.items[1]);
	return with_sandbox_paused(call, &layer, false, snapshot, err);
}

static int restore(struct invocation *call, struct layer *layer, struct error *err)
{
	if (project_snapshot_restore(call, layer, place_of(call), err) < 0)
		return err->code;
	int status = tree_remove(layer->fd, LAYER_DATA ".new")
			     ?: tree_remove(layer->fd, LAYER_DATA ".old");
	if (status == 0 &&
	    copy_into_place(call, layer->fd, place_of(call), layer, LAYER_DATA ".new", err) < 0)
		return err->code;
	if (status < 0 || renameat(layer->fd, LAYER_DATA, layer->fd, LAYER_DATA ".old") < 0 ||
	    renameat(layer->fd, LAYER_DATA ".new", layer->fd, LAYER_DATA) < 0)
		return fail(err, status ?: -errno, "restore %s", layer->path);
	tree_remove(layer->fd, LAYER_DATA ".old");
	unlinkat(layer->fd, LAYER_DATA "/" PROJECT_SNAPSHOT, 0);
	return layer_load(layer, err) ?: layer_save(layer, err);
}

int command_restore(struct invocation *call, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	if (open_source(call, &layer, err) < 0 || check_snapshot(call, &layer, err) < 0)
		return err->code;
	return with_sandbox_paused(call, &layer, true, restore, err);
}

/* Two sandboxes can't publish one port. */
static int copy_recipe(struct layer *layer, struct layer *fork, struct error *err)
{
	struct recipe recipe;
	struct strings ports = { 0 };
	if (recipe_load(layer, &recipe, err) < 0)
		return err->code;
	for (size_t i = 0; i < recipe.words.count; i++)
		if (after_prefix(recipe.words.items[i], "--publish="))
			strings_add(&fork->pool, &ports, recipe.words.items[i]);
	if (ports.count > 0)
		console_say(pool_printf(
			&fork->pool,
			"the fork publishes no port. To add one: hutch update %s --publish HOSTPORT:PORT",
			fork->name));
	return recipe_change(&fork->pool, &recipe, &(struct strings){ 0 }, &ports, err)
		       ?: recipe_save(fork, &recipe, err);
}

static int make_fork(struct invocation *call, struct layer *layer, struct error *err)
{
	AUTO_LAYER struct layer fork = LAYER_CLOSED;
	if (layer_find(&fork, call->store, call->names.items[1], true, err) < 0)
		return err->code;
	if (layer_lock(&fork, 0, err) < 0 || layer_load(&fork, err) != -ENOENT)
		return layer_refuse_taken(&fork, err);
	tree_remove(fork.fd, LAYER_DATA);
	if ((layer->is_lasting && copy_recipe(layer, &fork, err) < 0) ||
	    copy_into_place(call, layer->fd, LAYER_DATA, &fork, LAYER_DATA, err) < 0) {
		layer_remove(&fork, &(struct error){ 0 });
		return err->code;
	}
	return layer_load(&fork, err) ?: layer_save(&fork, err);
}

int command_fork(struct invocation *call, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	if (same(call->names.items[1], call->names.items[0]))
		return refuse(err, "the fork needs a name of its own");
	return open_source(call, &layer, err)
		       ?: with_sandbox_paused(call, &layer, false, make_fork, err);
}
