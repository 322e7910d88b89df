/* Finds sandboxes; and `hutch ls` and `rm`. */
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/console.h"
#include "base/json_output.h"
#include "base/lists.h"
#include "base/path.h"
#include "base/walk.h"
#include "changes/commands.h"
#include "lasting/control.h"
#include "lasting/control_run.h"
#include "policy/paths.h"
#include "store/recipe.h"
#include "store/turn.h"

int sandboxes_list(struct invocation *call, struct strings *names, struct error *err)
{
	AUTO_CLOSE int fd =
		open_exact(AT_FDCWD, path_join(&call->pool, call->store, LAYER_SANDBOXES), O_PATH);
	int status = fd < 0 ? fd : tree_list(&call->pool, fd, names);
	return status < 0 && status != -ENOENT
		       ? fail(err, status, "list the sandboxes in %s", call->store)
		       : 0;
}

static int open_named(struct invocation *call, const char *name, struct layer *layer,
		      struct error *err)
{
	if (layer_find(layer, call->store, name, false, err) < 0)
		return run_refuse_name(name, err) ?: err->code;

	/* Taking the lock mends a restore that was cut off. */
	if (faccessat(layer->fd, LAYER_DATA, F_OK, 0) < 0 && layer_lock(layer, 0, err) == 0)
		flock(layer->fd, LOCK_UN);
	return layer_load(layer, err);
}

/* Of the nearest workspace that we are in. */
static int find_latest(struct invocation *call, const char **name, struct error *err)
{
	struct strings names = { 0 };
	const char *here = paths_cwd(&call->pool) ?: "/";
	size_t longest = 0;
	int64_t latest_ns = 0;
	if (sandboxes_list(call, &names, err) < 0)
		return err->code;
	for (size_t i = 0; i < names.count; i++) {
		AUTO_LAYER struct layer layer = LAYER_CLOSED;
		if (open_named(call, names.items[i], &layer, err) < 0 || layer.root_count == 0 ||
		    !path_within(here, layer.roots[0]))
			continue;
		size_t size = strlen(layer.roots[0]);
		if (size > longest || (size == longest && layer.used_ns > latest_ns)) {
			*name = names.items[i];
			longest = size;
			latest_ns = layer.used_ns;
		}
	}
	return *name ? 0
		     : refuse_as(
			       err, ERROR_NOT_FOUND,
			       "no sandbox belongs to %s. To see those of other folders: hutch ls. To make one: hutch run --cow",
			       here);
}

int sandboxes_choose(struct invocation *call, const char *name, struct layer *layer,
		     struct error *err)
{
	return !name && find_latest(call, &name, err) < 0 ? err->code
							  : open_named(call, name, layer, err);
}

int sandboxes_choose_cow(struct invocation *call, struct layer *layer, struct error *err)
{
	int status =
		sandboxes_choose(call, call->names.count ? call->names.items[0] : NULL, layer, err);
	if (status < 0 || layer->root_count > 0)
		return status;
	return refuse_as(
		err, ERROR_USAGE,
		"the sandbox '%s' was created without --cow, so it holds no changes to a workspace. For its last command's: hutch diff, with no name",
		layer->name);
}

int sandboxes_lock(struct layer *layer, unsigned timeout_ms, struct error *err)
{
	int status = layer_lock(layer, timeout_ms, err);
	if (status == 0)
		status = layer_load(layer, err);
	return status ?: mirror_write_back(layer, err);
}

int sandboxes_lock_to_look(struct layer *layer, struct error *err)
{
	int status = sandboxes_lock(layer, 0, err);
	if (status != -EBUSY)
		return status;
	console_say(layer->is_copy
			    ? "this sandbox is in use, and this shows it as it was before that"
			    : "this sandbox is in use, and may still change");
	return 0;
}

struct strings sandboxes_list_snapshots(struct layer *layer)
{
	struct strings tags = { 0 };
	AUTO_CLOSE int fd = open_exact(layer->fd, LAYER_SNAPSHOTS, O_PATH);
	pool_note(&layer->pool, fd < 0 ? fd : tree_list(&layer->pool, fd, &tags), LAYER_SNAPSHOTS);
	return tags;
}

const char *sandboxes_summarize(struct layer *layer, int *status, struct error *err)
{
	AUTO_REVIEW struct review review = REVIEW_CLOSED;
	if (layer->root_count == 0)
		return NULL;
	*status = *status ?: review_open(&review, layer, err);
	const char *summary = *status < 0 ? NULL : review_summary(&review);
	return summary ? pool_string(&layer->pool, summary) : NULL;
}

static const char *state_of(const struct layer *layer)
{
	return layer->is_lasting ? control_state(layer) : NULL;
}

static const char *method_of(const struct layer *layer)
{
	if (layer->is_lasting && layer->root_count == 0)
		return NULL;
	return layer->is_copy ? "copy" : "overlay";
}

static json_t *describe_ports(const struct strings *pairs)
{
	json_t *ports = json_array();
	for (size_t i = 0; i + 1 < pairs->count; i += 2)
		json_array_append_new(
			ports, json_pack("{sI so}", "port",
					 (json_int_t)strtol(pairs->items[i], NULL, 10), "published",
					 json_printable(pairs->items[i + 1][0] ? pairs->items[i + 1]
									       : NULL)));
	return ports;
}

static json_t *describe_pairs(const struct strings *pairs, const char *first, const char *second)
{
	json_t *all = json_array();
	for (size_t i = 0; i + 1 < pairs->count; i += 2)
		json_array_append_new(all,
				      json_pack("{so so}", first, json_printable(pairs->items[i]),
						second, json_printable(pairs->items[i + 1])));
	return all;
}

static json_t *describe_run(struct pool *pool, const char *name)
{
	struct strings parts[DESCRIPTION_PART_COUNT] = { 0 };
	int status = control_describe(pool, run_connect(name), parts);
	if (status < 0 && status != -EAGAIN)
		return NULL;
	/* clang-format off */
	return json_pack("{so ss so so so so}",
		"name", json_printable(name),
		"state", status == 0 ? "running" : "busy",
		"workspace", json_printable(strings_first(&parts[DESCRIPTION_WORKSPACE])),
		"command", json_printable(strings_first(&parts[DESCRIPTION_COMMAND])),
		"questions", describe_pairs(&parts[DESCRIPTION_QUESTIONS], "id", "target"),
		"ports", describe_ports(&parts[DESCRIPTION_PORTS]));
	/* clang-format on */
}

/* For each sealed layer, the space that falls to each of the sandboxes that lie on it. */
static json_t *divide_sealed(struct invocation *call, const struct strings *names)
{
	json_t *shares = json_object(), *users;
	for (size_t i = 0; i < names->count; i++)
		sweep_count_users(call->store, names->items[i], shares);
	AUTO_CLOSE int fd =
		open_exact(AT_FDCWD, path_join(&call->pool, call->store, SEALED_FOLDER), O_PATH);
	const char *id;
	json_object_foreach (shares, id, users)
		json_integer_set(users, (json_int_t)walk_size(fd, id) / json_integer_value(users));
	return shares;
}

static json_int_t size_of(const struct layer *layer, const json_t *shares)
{
	json_auto_t *used = json_object();
	sweep_count_users(layer->store, layer->name, used);
	json_int_t bytes = (json_int_t)walk_size(layer->all_fd, layer->name);
	const char *id;
	json_t *value;
	json_object_foreach (used, id, value)
		bytes += json_whole(shares, id);
	return bytes;
}

static json_t *describe(struct invocation *call, const char *name, const json_t *shares)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct error err;
	int status = open_named(call, name, &layer, &err);
	if (status == -ENOENT && json_object_size(layer.metadata) == 0)
		return NULL;
	status = status ?: sandboxes_lock(&layer, 0, &err);
	flock(layer.fd, LOCK_UN);
	bool is_in_use = status == -EBUSY;
	status = is_in_use ? 0 : status;
	const char *summary = sandboxes_summarize(&layer, &status, &err);
	struct strings tags = sandboxes_list_snapshots(&layer);
	struct recipe recipe = { .workspace = layer.roots[0] };
	if (layer.is_lasting && status == 0)
		status = recipe_load(&layer, &recipe, &err);
	struct strings parts[DESCRIPTION_PART_COUNT] = { 0 };
	control_describe(&layer.pool, control_connect(&layer, &(struct error){ 0 }), parts);
	/* clang-format off */
	return json_pack("{so ss? so ss? sI sI sb so so so so so so}",
		"name", json_printable(name),
		"state", state_of(&layer),
		"workspace", json_printable(recipe.workspace),
		"method", method_of(&layer),
		"bytes", size_of(&layer, shares),
		"used_ms", (json_int_t)(layer.used_ns / NS_PER_MS),
		"in_use", is_in_use,
		"changes", json_printable(summary),
		"snapshots", json_printable_list(&tags),
		"ports", describe_ports(&parts[DESCRIPTION_PORTS]),
		"questions", describe_pairs(&parts[DESCRIPTION_QUESTIONS], "id", "target"),
		"detached", describe_pairs(&parts[DESCRIPTION_DETACHED], "id", "text"),
		"problem", json_printable(status < 0 ? err.text : NULL));
	/* clang-format on */
}

const char *sandboxes_format_age(struct pool *pool, long long used_ms)
{
	long long minutes = (layer_now_ns() / NS_PER_MS - used_ms) / 60000, hours = minutes / 60;
	if (used_ms == 0)
		return "?";
	if (hours >= 48)
		return pool_printf(pool, "%lldd ago", hours / 24);
	if (hours > 0)
		return pool_printf(pool, "%lldh ago", hours);
	return pool_printf(pool, "%lldm ago", minutes);
}

static void print_activity(const json_t *row)
{
	size_t i;
	const json_t *one;
	json_array_foreach(json_object_get(row, "ports"), i, one)
	{
		const char *outside = json_text(one, "published");
		console_print("  port %d %s%s", (int)json_whole(one, "port"),
			      outside[0] ? "is published at " : "is not published", outside);
	}
	json_array_foreach(json_object_get(row, "questions"), i, one)
		console_print("  asks to reach %s. To answer: hutch approve %s once|run|always|no",
			      json_text(one, "target"), json_text(one, "id"));
	json_array_foreach(json_object_get(row, "detached"), i, one)
		console_print("  %s. To return to it: hutch attach %s %s", json_text(one, "text"),
			      json_text(row, "name"), json_text(one, "id"));
}

static void print_run(const json_t *row)
{
	const char *workspace = json_text(row, "workspace");
	if (same(json_text(row, "state"), "busy"))
		console_print("%-20s %-8s %8s  %-8s  suspended, or still starting",
			      json_text(row, "name"), "busy", "-", "in use");
	else
		console_print("%-20s %-8s %8s  %-8s  %s: %s", json_text(row, "name"), "run", "-",
			      "in use", workspace[0] ? workspace : "(none)",
			      json_text(row, "command"));
	print_activity(row);
}

static void print_row(struct pool *pool, const json_t *row)
{
	const char *changes = json_text(row, "problem")[0] ? json_text(row, "problem")
							   : json_text(row, "changes");
	const char *state = json_text(row, "state"), *workspace = json_text(row, "workspace");
	if (same(json_text(row, "method"), "copy") && json_is_true(json_object_get(row, "in_use")))
		changes = "its changes are not known while it is in use";
	changes = changes[0] || !json_text(row, "method")[0] ? changes : "no changes";
	console_print("%-20s %-8s %8s  %-8s  %s%s%s", json_text(row, "name"),
		      state[0] ? state : "layer",
		      units_format(UNIT_BYTES, (uint64_t)json_whole(row, "bytes")).text,
		      json_is_true(json_object_get(row, "in_use"))
			      ? "in use"
			      : sandboxes_format_age(pool, json_whole(row, "used_ms")),
		      workspace[0] ? workspace : "(none)", changes[0] ? ": " : "", changes);
	print_activity(row);
	const json_t *tags = json_object_get(row, "snapshots");
	for (size_t i = 0; i < json_array_size(tags); i++)
		console_print("  snapshot %s", json_string_value(json_array_get(tags, i)));
}

int command_ls(struct invocation *call, struct error *err)
{
	struct strings names = { 0 };
	struct strings run_names = run_list(&call->pool);
	json_t *runs = json_array();
	for (size_t i = 0; i < run_names.count; i++)
		json_array_append_new(runs, describe_run(&call->pool, run_names.items[i]));

	/* A run takes no requests from the user namespace that this may enter. */
	raise_file_access();
	if (sandboxes_list(call, &names, err) < 0) {
		json_decref(runs);
		return err->code;
	}
	if ((call->chores.sweeps = sweep_is_due(call->store)))
		invocation_start_sweep(call);
	json_auto_t *shares = divide_sealed(call, &names);
	json_t *rows = json_array();
	for (size_t i = 0; i < names.count; i++)
		if (names.items[i][0] != '.')
			json_array_append_new(rows, describe(call, names.items[i], shares));
	if (invocation_has(call, "--json")) {
		int status = json_write(STDOUT_FILENO,
					json_pack("{si so so}", "version", JSON_FORMAT_VERSION,
						  "sandboxes", rows, "runs", runs));
		return status < 0 ? fail(err, status, "write to standard output") : 0;
	}
	if (json_array_size(rows) + json_array_size(runs) > 0)
		console_print("%-20s %-8s %8s  %-8s  %s", "NAME", "STATE", "SIZE", "USED",
			      "WORKSPACE AND CHANGES");
	else
		console_say(
			"there are no sandboxes. To make one: hutch create NAME, or hutch run --cow");
	for (size_t i = 0; i < json_array_size(rows); i++)
		print_row(&call->pool, json_array_get(rows, i));
	for (size_t i = 0; i < json_array_size(runs); i++)
		print_run(json_array_get(runs, i));
	json_decref(rows);
	json_decref(runs);
	return 0;
}

static int stop(const struct layer *layer, struct error *err)
{
	struct result result = { 0 };
	int status = control_stop_to_remove(layer, &result, err);
	for (size_t i = 0; i < result.denial_count; i++)
		console_say(result.denials[i].message);
	result_free(&result);
	return status;
}

/* One that is damaged, or of a later version, can be removed too. */
static int remove_one(struct invocation *call, const char *name, struct error *err)
{
	AUTO_TURN int turn_fd = turn_take(call->store, name, TURN_ALONE);
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	if (run_refuse_name(name, err) < 0 ||
	    layer_find(&layer, call->store, name, false, err) < 0 || stop(&layer, err) < 0 ||
	    layer_lock(&layer, LAYER_TIMEOUT_MS, err) < 0)
		return err->code;
	layer_load(&layer, err);
	if (layer_check_journal(&layer, err) < 0 && !invocation_has(call, "--force"))
		return error_advise(err, "To leave your files half changed: hutch rm --force %s",
				    layer.name);
	if (call->sweep_fd >= 0 && sweep_discard(call->store, layer.all_fd, name) == 0)
		return 0;
	return layer_remove(&layer, err);
}

/* One that fails doesn't hold up the others. */
int command_rm(struct invocation *call, struct error *err)
{
	raise_file_access();
	invocation_start_sweep(call);
	call->chores.sweeps = true;
	int status = 0;
	for (size_t i = 0; i < call->names.count; i++) {
		struct error own;
		if (remove_one(call, call->names.items[i], &own) == 0)
			continue;
		if (status < 0)
			console_say(err->text);
		*err = own;
		status = own.code;
	}
	return status;
}
