#include "changes/runs.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/path.h"
#include "policy/paths.h"

#define LABEL_SHOWN_BYTES 60
#define LEFT_OUT_NAMED_MAX 8

bool runs_are_in_progress(struct store *store)
{
	AUTO_POOL struct pool pool = { 0 };
	const uint64_t *ids = store_list(store, &pool, STORE_RUNNING, &(struct error){ 0 });
	return !ids || *ids;
}

static int find(struct invocation *call, struct workspace *workspace, const char *folder,
		struct error *err)
{
	int status = workspace_find(workspace, call->store, folder, err);
	if (status == -ENOENT)
		fail_saying(err, status,
			    "there is no checkpoint of %s: no run has been there lately", folder);
	return status;
}

static void report_findings(struct invocation *call, struct workspace *workspace)
{
	const struct strings *parts = &workspace->findings.parts;
	workspace_take_unreported(workspace);
	for (size_t i = 0; i + FINDING_PARTS <= parts->count; i += FINDING_PARTS)
		console_say(
			pool_printf(&call->pool, "from an earlier run: %s", parts->items[i + 2]));
	findings_free(&workspace->findings);
}

int runs_checkpoint(struct invocation *call, struct workspace *workspace, const char *folder,
		    struct error *err)
{
	if (find(call, workspace, folder, err) < 0 ||
	    workspace_checkpoint(workspace, OTHERS_JUDGE, err) < 0)
		return err->code;
	report_findings(call, workspace);
	return 0;
}

/* The id of a store's latest run, if that changed something in `folder`; or 0. */
static uint64_t latest_change_in(struct store *store, const char *folder)
{
	AUTO_RECORD struct record record = { 0 };
	const uint64_t *id = store_list(store, &record.pool, STORE_RUNS, &(struct error){ 0 });
	uint64_t latest = 0;
	for (; id && *id; id++)
		latest = *id;
	record_free(&record);
	record_load(&record, store, STORE_RUNS, latest, &(struct error){ 0 });
	for (size_t i = 0; i < record.count; i++)
		if (!(record.changes[i].flags & CHANGE_LEFT_OUT) &&
		    path_within(record.changes[i].path, folder))
			return latest;
	return 0;
}

/* A run in a folder further up may have changed this one since. */
static const char *choose_top(struct invocation *call, const char *folder)
{
	const char *nearest = NULL, *chosen = folder;
	uint64_t latest = 0;
	for (; strlen(folder) > 1; folder = path_parent(&call->pool, folder)) {
		AUTO_WORKSPACE struct workspace workspace = WORKSPACE_CLOSED;
		if (workspace_open_store(&workspace, call->store, folder, false,
					 &(struct error){ 0 }) < 0)
			continue;
		nearest = nearest ?: folder;
		uint64_t id = latest_change_in(&workspace.survey.store, nearest);
		chosen = id > latest ? folder : chosen;
		latest = max_u64(latest, id);
	}
	return chosen;
}

/* With no run in progress, nothing is written, so that a full disk can still be looked at. */
int runs_open(struct invocation *call, struct workspace *workspace, struct error *err)
{
	if (find(call, workspace, choose_top(call, paths_cwd(&call->pool) ?: "/"), err) < 0 ||
	    (runs_are_in_progress(&workspace->survey.store) &&
	     workspace_checkpoint(workspace, OTHERS_JUDGE, err) < 0))
		return err->code;
	report_findings(call, workspace);
	return 0;
}

static int find_in_progress(struct workspace *workspace, struct record *record, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const uint64_t *ids = store_list(&workspace->survey.store, &pool, STORE_RUNNING, err);
	if (!ids)
		return err->code;
	for (; *ids && record->count == 0; ids++) {
		AUTO_RUN struct run run = RUN_CLOSED;
		if (run_open(&run, &workspace->survey.store, *ids, err) < 0 ||
		    workspace_compare(workspace, &run, record, err) < 0)
			return err->code;
	}
	return 0;
}

int runs_find_last(struct workspace *workspace, bool (*wants)(const struct record *),
		   struct record *record, uint64_t *id, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct store *store = &workspace->survey.store;
	const uint64_t *ids = store_list(store, &pool, STORE_RUNS, err);
	if (!ids || find_in_progress(workspace, record, err) < 0)
		return err->code;
	*id = 0;
	if (record->count > 0 && wants(record))
		return 0;
	size_t count = 0;
	while (ids[count])
		count++;
	while (count-- > 0) {
		record_free(record);
		int status = record_load(record, store, STORE_UNDONE, *id = ids[count], err);
		if (status < 0 && status != -ENOENT)
			return status;
		if (record->is_whole)
			continue;
		record_free(record);
		if (record_load(record, store, STORE_RUNS, *id, err) < 0)
			return err->code;
		if (wants(record))
			return 0;
	}
	return 1;
}

void runs_note_apply(struct invocation *call, const struct layer *layer)
{
	AUTO_WORKSPACE struct workspace workspace = WORKSPACE_CLOSED;
	struct store *store = &workspace.survey.store;
	struct error ignored;
	const char *folder = layer->roots[0];
	while (workspace_open_store(&workspace, call->store, folder, false, &ignored) < 0 &&
	       strlen(folder) > 1)
		folder = path_parent(&call->pool, folder);
	const uint64_t *ids =
		store->fd < 0 ? NULL : store_list(store, &call->pool, STORE_RUNS, &ignored);
	const struct record record = { .label = pool_printf(&call->pool, "hutch apply %s",
							    layer->name),
				       .time_ns = clock_real_ns() };
	if (ids && *ids)
		record_save(&record, store, STORE_RUNS, store_new_id(store), &ignored);
}

int runs_choose(struct invocation *call, const struct record *record, struct strings *paths,
		struct error *err)
{
	for (size_t i = 0; i < call->paths.count; i++) {
		const char *path;
		if (paths_absolute(&call->pool, call->paths.items[i], &path, err) < 0)
			return err->code;
		strings_add(&call->pool, paths, path = path_clean(&call->pool, path));
		size_t at = 0;
		while (at < record->count && ((record->changes[at].flags & CHANGE_LEFT_OUT) ||
					      !path_within(record->changes[at].path, path)))
			at++;
		if (at == record->count)
			return refuse(
				err,
				"the checkpoint has no change to %s from %s. To see those that it has: hutch diff --stat",
				call->paths.items[i], runs_describe(&call->pool, record));
	}
	return pool_check(&call->pool, err);
}

const char *runs_name(struct pool *pool, const char *path)
{
	const char *below = path_below(path, paths_cwd(pool) ?: "/");
	if (!below)
		return path;
	return below[0] ? below : ".";
}

const char *runs_describe(struct pool *pool, const struct record *record)
{
	size_t size = min_u64(strcspn(record->label, "\n"), LABEL_SHOWN_BYTES);
	while (size > 0 && (record->label[size] & 0xc0) == 0x80)
		size--;
	return pool_printf(pool, "`%.*s%s` (%s)", (int)size, record->label,
			   record->label[size] ? "..." : "",
			   sandboxes_format_age(pool, record->time_ns / NS_PER_MS));
}

static void add_name(struct text *list, size_t *count, const char *name)
{
	if (++*count <= LEFT_OUT_NAMED_MAX)
		text_printf(list, "%s%s", list->size ? ", " : "", name);
	else if (*count == LEFT_OUT_NAMED_MAX + 1)
		text_put(list, " and more");
}

/* A monorepo has many a node_modules, so those that seem unchanged go by their last name alone. */
struct strings runs_format_left_out(struct pool *pool, const struct record *record)
{
	AUTO_TEXT struct text changed = { 0 }, others = { 0 };
	struct strings names = { 0 }, lines = { 0 };
	size_t changed_count = 0, other_count = 0;
	for (const struct path_change *change = record->changes;
	     change < record->changes + record->count; change++) {
		const struct entry *old = &change->old, *new = &change->new;
		if (!(change->flags & CHANGE_LEFT_OUT))
			continue;
		const char *name = runs_name(pool, change->path);
		if (old->size != new->size)
			add_name(&changed, &changed_count,
				 pool_printf(pool, "%s (from %" PRIu64 " files to %" PRIu64 ")",
					     name, old->size, new->size));
		else if (old->content.size != new->content.size)
			add_name(&changed, &changed_count, name);
		else if (strings_add_new(pool, &names, path_name(change->path)))
			add_name(&others, &other_count, path_name(change->path));
	}
	if (changed_count > 0)
		strings_add(
			pool, &lines,
			pool_printf(
				pool,
				"CHANGED, and left out of checkpoints: %s. To be sure of what is there, install or build it afresh",
				text_string(&changed)));
	if (other_count > 0)
		strings_add(pool, &lines,
			    pool_printf(pool, "left out of checkpoints: %s", text_string(&others)));
	return lines;
}
