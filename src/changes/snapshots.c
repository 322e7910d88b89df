/* `hutch snapshot`, `restore` and `fork`. Each saves a state aside, and then renames that into
 * place. */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/path.h"
#include "changes/runs.h"
#include "changes/seal.h"
#include "lasting/control.h"
#include "policy/name.h"
#include "store/recipe.h"
#include "store/turn.h"

#define RETRY_MS 10

/* A sandbox that no one else changes meanwhile. */
struct source {
	struct layer layer;
	int turn_fd;
	int loan_fd; /* to the server that holds it still; or negative */
	bool is_paused;
};

#define AUTO_SOURCE __attribute__((cleanup(source_close)))
#define SOURCE_CLOSED ((struct source){ LAYER_CLOSED, -1, -1 })

static void source_close(struct source *source)
{
	close_fd(&source->loan_fd);
	layer_close(&source->layer);
	close_fd(&source->turn_fd);
}

/* Returns `status`, unless that is 0. The lock goes before the turn, or the next command would find
 * the sandbox in use. */
static int source_give_back(struct source *source, int status, struct error *err)
{
	struct error later;
	sealed_release(&source->layer.sealed);
	int given = control_give_back(&source->layer, &source->loan_fd, status < 0 ? &later : err);
	close_fd(&source->layer.fd);
	close_fd(&source->turn_fd);
	return status ?: given;
}

static int source_open(struct invocation *call, const char *name, struct source *source,
		       struct error *err)
{
	raise_file_access();
	invocation_start_sweep(call);
	source->turn_fd = turn_take(call->store, name, TURN_ALONE);
	if (sandboxes_choose(call, name, &source->layer, err) < 0)
		return err->code;
	layer_note_use(&source->layer);
	return 0;
}

/* Has its server lend it, or else takes its lock. It may be starting or stopping just now. */
static int source_take(struct source *source, enum server_message_kind request, struct error *err)
{
	struct layer *layer = &source->layer;
	for (uint64_t end_ms = clock_now_ms() + LAYER_TIMEOUT_MS;;) {
		source->loan_fd = control_borrow(layer, request, err);
		source->is_paused = source->loan_fd >= 0 && request == TO_SERVER_PAUSE;
		if (source->loan_fd < 0 && err->kind != ERROR_STOPPED)
			return err->code;
		int status = source->is_paused ? layer_load(layer, err)
					       : sandboxes_lock(layer, RETRY_MS, err);
		if (status != -EBUSY || (clock_now_ms() >= end_ms && !control_is_running(layer)))
			return status ?: layer_check_journal(layer, err);
	}
}

/* What a killed sandbox started may still be writing. */
static bool was_killed(const struct source *source)
{
	const struct layer *layer = &source->layer;
	if (!layer->is_lasting)
		return records_get(layer->metadata, LAYER_MOUNTED);
	return source->loan_fd < 0 &&
	       (faccessat(layer->fd, CONTROL_SOCKET, F_OK, 0) == 0 || errno != ENOENT);
}

/*
 * A running sandbox stands still meanwhile. If it has much to save and no process, it stops and
 * starts again instead. One that works on a copy must, for that to be taken in.
 */
static int save_present(struct invocation *call, struct source *source, struct saved *saved,
			struct error *err)
{
	struct layer *layer = &source->layer;
	bool can_stack = seal_can_stack(layer);
	int status = -EBUSY;
	if (can_stack && seal_is_large(layer) && control_is_running(layer))
		status = source_take(source, TO_SERVER_YIELD_IF_IDLE, err);
	if (status < 0 && source->loan_fd < 0)
		status = source_take(source, layer->is_copy ? TO_SERVER_YIELD : TO_SERVER_PAUSE,
				     err);
	if (status < 0)
		return status;

	enum seal_method method = SEAL_WHOLE;
	if (can_stack && !layer->is_copy)
		method = source->is_paused || was_killed(source) ? SEAL_CHANGES : SEAL_IN_PLACE;
	status = seal_save(layer, method, saved, &call->chores, err);
	if (!source->is_paused || control_still_lends(source->loan_fd))
		return status;
	unlinkat(layer->data_fd, LAYER_COPIED, 0);
	return refuse(err,
		      "the sandbox ended while it was being copied, so no copy is kept. Try again");
}

/* A snapshot that is a whole copy, as all once were, is sealed at its first use. */
static int save_snapshot(struct invocation *call, const char *name, const char *tag,
			 struct saved *saved, struct error *err)
{
	AUTO_LAYER struct layer snapshot = LAYER_CLOSED;
	if (layer_find(&snapshot, call->store, name, false, err) < 0 ||
	    layer_load_snapshot(&snapshot, tag, err) < 0)
		return err->code;
	if (seal_save(&snapshot, seal_can_stack(&snapshot) ? SEAL_IN_PLACE : SEAL_WHOLE, saved,
		      &call->chores, err) < 0)
		return err->code;
	unlinkat(saved->draft.fd, PROJECT_SNAPSHOT, 0);
	return 0;
}

static int snapshot(struct invocation *call, struct source *source, const char *place,
		    struct error *err)
{
	AUTO_SAVED struct saved saved = SAVED_CLOSED;
	AUTO_WORKSPACE struct workspace workspace = WORKSPACE_CLOSED;
	struct layer *layer = &source->layer;
	if (save_present(call, source, &saved, err) < 0 ||
	    project_snapshot_save(call, layer, place, saved.draft.fd, &workspace, err) < 0)
		return err->code;
	if ((mkdirat(layer->fd, LAYER_SNAPSHOTS, 0700) < 0 && errno != EEXIST) ||
	    renameat(AT_FDCWD, saved.draft.path, layer->fd, place) < 0)
		return fail(err, -errno, "create %s/%s", layer->path, place);
	return 0;
}

/* On a full disk there may be no trash to be had. The facts go first, so that no part of a snapshot
 * can be restored. */
static int remove_snapshot(struct invocation *call, const struct layer *layer, const char *place,
			   struct error *err)
{
	call->chores.sweeps = true;
	int status = sweep_discard(call->store, layer->fd, place);
	if (status == -ENOSPC || status == -EDQUOT)
		status = tree_remove(layer->fd, path_join(&call->pool, place, LAYER_METADATA))
				 ?: tree_remove(layer->fd, place);
	return status < 0 ? fail(err, status, "remove the snapshot '%s'", path_name(place)) : 0;
}

int command_snapshot(struct invocation *call, struct error *err)
{
	AUTO_SOURCE struct source source = SOURCE_CLOSED;
	const char *tag = call->names.items[1],
		   *place = path_join(&call->pool, LAYER_SNAPSHOTS, tag);
	if (name_check(tag, err) < 0 || source_open(call, call->names.items[0], &source, err) < 0)
		return err->code;
	bool exists = faccessat(source.layer.fd, place, F_OK, 0) == 0;
	if (invocation_has(call, "--remove"))
		return exists ? remove_snapshot(call, &source.layer, place, err)
			      : layer_refuse_snapshot(&source.layer, tag, err);
	if (exists)
		return refuse_as(err, ERROR_NAME_TAKEN,
				 "the sandbox '%s' has a snapshot '%s' already. Choose another tag",
				 source.layer.name, tag);
	return source_give_back(&source, snapshot(call, &source, place, err), err);
}

/* Where the file system has no exchange, layer_lock() finishes what a kill cuts off. */
static int replace_layer(struct invocation *call, const struct layer *layer, const char *path)
{
	call->chores.sweeps = true;
	if (renameat2(AT_FDCWD, path, layer->fd, LAYER_DATA, RENAME_EXCHANGE) == 0) {
		sweep_discard(call->store, AT_FDCWD, path);
		return 0;
	}
	int status = errno == EINVAL ? tree_remove(layer->fd, LAYER_DATA ".new") : -errno;
	if (status == 0 && renameat(AT_FDCWD, path, layer->fd, LAYER_DATA ".new") < 0)
		return -errno;
	status = status ?: sweep_discard(call->store, layer->fd, LAYER_DATA);
	return status == 0 && renameat(layer->fd, LAYER_DATA ".new", layer->fd, LAYER_DATA) < 0
		       ? -errno
		       : status;
}

static int restore(struct invocation *call, struct source *source, const char *tag,
		   struct error *err)
{
	AUTO_SAVED struct saved saved = SAVED_CLOSED;
	struct layer *layer = &source->layer;
	if (save_snapshot(call, layer->name, tag, &saved, err) < 0 ||
	    source_take(source, TO_SERVER_YIELD, err) < 0 ||
	    project_snapshot_restore(call, layer, path_join(&call->pool, LAYER_SNAPSHOTS, tag),
				     err) < 0)
		return err->code;
	int status = replace_layer(call, layer, saved.draft.path);
	return status < 0 ? fail(err, status, "restore %s", layer->path) : 0;
}

int command_restore(struct invocation *call, struct error *err)
{
	AUTO_SOURCE struct source source = SOURCE_CLOSED;
	if (source_open(call, call->names.items[0], &source, err) < 0)
		return err->code;
	return source_give_back(&source, restore(call, &source, call->names.items[1], err), err);
}

/* Two sandboxes can't publish one port. */
static int load_recipe(struct invocation *call, struct layer *layer, struct recipe *recipe,
		       struct error *err)
{
	struct strings ports = { 0 };
	if (recipe_load(layer, recipe, err) < 0)
		return err->code;
	for (size_t i = 0; i < recipe->words.count; i++)
		if (after_prefix(recipe->words.items[i], "--publish="))
			strings_add(&call->pool, &ports, recipe->words.items[i]);
	if (ports.count > 0)
		console_say(pool_printf(
			&call->pool,
			"the fork publishes no port. To add one: hutch update %s --publish HOSTPORT:PORT",
			call->names.items[1]));
	return recipe_change(&call->pool, recipe, &(struct strings){ 0 }, &ports, err);
}

static int check_free(struct layer *fork, struct error *err)
{
	return layer_load(fork, err) == -ENOENT ? 0 : layer_refuse_taken(fork, err);
}

static int check_new_names(struct invocation *call, const char *source, struct error *err)
{
	struct strings seen = { 0 };
	strings_add(&call->pool, &seen, source);
	for (size_t i = 1; i < call->names.count; i++) {
		AUTO_LAYER struct layer fork = LAYER_CLOSED;
		const char *name = call->names.items[i];
		if (!strings_add_new(&call->pool, &seen, name))
			return refuse(err, "the fork needs a name of its own, and '%s' is not",
				      name);
		int status = layer_find(&fork, call->store, name, false, err);
		if (status != -ENOENT && (status < 0 || check_free(&fork, err) < 0))
			return err->code;
	}
	return 0;
}

/* Until it has its layer, there is no sandbox. */
static int make_fork(struct invocation *call, const char *name, const struct recipe *recipe,
		     const struct saved *saved, struct error *err)
{
	AUTO_TURN int turn_fd = turn_take(call->store, name, TURN_ALONE);
	AUTO_LAYER struct layer fork = LAYER_CLOSED;
	if (layer_find(&fork, call->store, name, true, err) < 0 || check_free(&fork, err) < 0 ||
	    layer_lock(&fork, LAYER_TIMEOUT_MS, err) < 0 || check_free(&fork, err) < 0)
		return err->code;
	tree_remove(fork.fd, LAYER_DATA);
	int status = recipe->folder ? recipe_save(&fork, recipe, err) : 0;
	if (status == 0 && renameat(AT_FDCWD, saved->draft.path, fork.fd, LAYER_DATA) < 0)
		status = fail(err, -errno, "create a layer in %s", fork.path);
	if (status < 0)
		layer_remove(&fork, &(struct error){ 0 });
	return status;
}

static int save_for_forks(struct invocation *call, struct source *source, const char *tag,
			  struct saved *saved, struct recipe *recipe, struct error *err)
{
	struct layer *layer = &source->layer;
	if (check_new_names(call, layer->name, err) < 0 ||
	    (tag ? save_snapshot(call, layer->name, tag, saved, err)
		 : save_present(call, source, saved, err)) < 0)
		return err->code;
	return layer->is_lasting ? load_recipe(call, layer, recipe, err) : 0;
}

int command_fork(struct invocation *call, struct error *err)
{
	AUTO_SOURCE struct source source = SOURCE_CLOSED;
	AUTO_SAVED struct saved saved = SAVED_CLOSED;
	struct recipe recipe = { 0 };
	const char *tag, *name = layer_split_name(&call->pool, call->names.items[0], &tag);
	if (source_open(call, name, &source, err) < 0 ||
	    source_give_back(&source, save_for_forks(call, &source, tag, &saved, &recipe, err),
			     err) < 0)
		return err->code;

	/* The last takes the saved state itself. */
	for (size_t i = 1; i < call->names.count; i++) {
		AUTO_SAVED struct saved clone = SAVED_CLOSED;
		bool is_last = i + 1 == call->names.count;
		if ((!is_last && seal_clone(&source.layer, &saved, &clone, err) < 0) ||
		    make_fork(call, call->names.items[i], &recipe, is_last ? &saved : &clone, err) <
			    0)
			return i > 1 ? error_advise(err, "The forks before '%s' have been made",
						    call->names.items[i])
				     : err->code;
	}
	return 0;
}

/* Nothing is changed for a source that would need a whole copy. */
static int save_passing(struct invocation *call, struct source *source, const char *tag,
			struct saved *saved, struct draft *passing, struct error *err)
{
	struct layer *layer = &source->layer;
	if (!seal_can_stack(layer))
		return refuse_as(
			err, ERROR_UNSUPPORTED,
			"its files can't lie in an overlay, because of --cow-copy, --nested, a VM's disk or the state folder's file system. For a whole copy: hutch fork");
	saved->skips_sync = true;
	if ((tag ? save_snapshot(call, layer->name, tag, saved, err)
		 : save_present(call, source, saved, err)) < 0)
		return err->code;
	int status = draft_open(passing, call->store);
	if (status == 0 && (renameat(AT_FDCWD, saved->draft.path, passing->fd, LAYER_DATA) < 0 ||
			    (layer->is_lasting &&
			     linkat(layer->fd, RECIPE_FILE, passing->fd, RECIPE_FILE, 0) < 0)))
		status = -errno;
	close_fd(&saved->draft.fd);
	return status < 0 ? fail(err, status, "create a layer in %s", call->store) : 0;
}

int snapshots_make_passing(struct invocation *call, const char *from, struct saved *saved,
			   struct draft *passing, struct error *err)
{
	AUTO_SOURCE struct source source = SOURCE_CLOSED;
	const char *tag, *name = layer_split_name(&call->pool, from, &tag);
	if (source_open(call, name, &source, err) < 0)
		return err->code;
	return source_give_back(&source, save_passing(call, &source, tag, saved, passing, err),
				err);
}
