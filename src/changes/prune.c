/* `hutch prune`. */
#include <sys/file.h>
#include <unistd.h>

#include "base/console.h"
#include "base/path.h"
#include "base/walk.h"
#include "changes/commands.h"
#include "rootfs/system_copy/system_copy.h"
#include "store/lowers.h"
#include "supervisor/rootfs.h"
#include "workspace/aside.h"
#include "workspace/expiry.h"
#include "workspace/workspace.h"

/* A name with no metadata is what a killed command left. */
static bool is_unused(struct layer *layer, uint64_t age_ms)
{
	struct error err;
	if (layer_lock(layer, 0, &err) < 0)
		return false;
	int status = layer_load(layer, &err);
	if (status < 0 || layer_check_journal(layer, &err) < 0)
		return status == -ENOENT;
	if (age_ms > 0)
		return (layer_now_ns() - layer->used_ns) / NS_PER_MS > (int64_t)age_ms;

	/* A run with --from leaves a home folder too, which no summary tells of. */
	if (layer->is_lasting || faccessat(layer->data_fd, LAYER_HOME, F_OK, 0) == 0)
		return false;
	status = mirror_write_back(layer, &err);
	return !sandboxes_summarize(layer, &status, &err) && status == 0 &&
	       sandboxes_list_snapshots(layer).count == 0 && pool_check(&layer->pool, &err) == 0;
}

static void report_removal(const char *what, uint64_t bytes, bool is_dry, uint64_t *freed)
{
	console_print("%s %s (%s)", is_dry ? "would remove" : "removed", what,
		      units_format(UNIT_BYTES, bytes).text);
	*freed += bytes;
}

static void remove_leftover(struct invocation *call, const char *what, bool is_dry, uint64_t *freed)
{
	const char *path = path_join(&call->pool, call->store, what);
	AUTO_CLOSE int folder_fd = open_exact(AT_FDCWD, path_parent(&call->pool, path), O_PATH);
	uint64_t bytes = walk_size(folder_fd, path_name(path));
	if (is_dry || tree_remove(folder_fd, path_name(path)) == 0)
		report_removal(what, bytes, is_dry, freed);
}

/* What a snapshot, a restore or an apply has left that was cut off. */
static void prune_drafts(struct invocation *call, struct layer *layer, bool is_dry, uint64_t *freed)
{
	static const char *const NAMES[] = { LAYER_DRAFT, LAYER_TRASH, LAYER_DATA ".new",
					     LAYER_DATA ".old" };
	struct error ignored;
	if (layer_lock(layer, 0, &ignored) < 0 || faccessat(layer->fd, LAYER_DATA, F_OK, 0) < 0)
		return;
	for (size_t i = 0; i < COUNT_OF(NAMES); i++)
		if (faccessat(layer->fd, NAMES[i], F_OK, 0) == 0)
			remove_leftover(call,
					pool_printf(&call->pool, LAYER_SANDBOXES "/%s/%s",
						    layer->name, NAMES[i]),
					is_dry, freed);
}

/* Each of these is made again when it is needed. */
static int prune_lowers(struct invocation *call, const char *kind, bool is_dry, uint64_t *freed,
			struct error *err)
{
	struct strings names = { 0 };
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, path_join(&call->pool, call->store, kind),
				       O_RDONLY | O_DIRECTORY);
	bool is_unattended = flock(fd, LOCK_EX | LOCK_NB) == 0;
	tree_list(&call->pool, fd, &names);
	for (size_t i = 0; i < names.count; i++) {
		const char *what = path_join(&call->pool, kind, names.items[i]),
			   *path = path_join(&call->pool, call->store, what);
		if ((names.items[i][0] == '.' && !is_unattended) ||
		    !lowers_are_spare(call->store, path))
			continue;
		uint64_t bytes = walk_size(fd, names.items[i]);
		int status = is_dry ? 1 : lowers_remove(call->store, path, &(struct ids){ 0 }, err);
		if (status < 0)
			return status;
		if (status > 0)
			report_removal(what, bytes, is_dry, freed);
	}
	return 0;
}

/* A VM needs its saved boot only as it starts, and holds it open until then. */
static void prune_boots(struct invocation *call, bool is_dry, uint64_t *freed)
{
	struct strings names = { 0 };
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, path_join(&call->pool, call->store, PLAN_MACHINES),
				       O_RDONLY | O_DIRECTORY);
	tree_list(&call->pool, fd, &names);
	for (size_t i = 0; i < names.count; i++)
		if (after_prefix(names.items[i], "boot-"))
			remove_leftover(call, path_join(&call->pool, PLAN_MACHINES, names.items[i]),
					is_dry, freed);
}

/* What was set aside goes only by --older-than, since it may be the user's only copy. */
static void prune_checkpoints(struct invocation *call, uint64_t age_ms, bool is_dry,
			      uint64_t *freed)
{
	const struct strings places = workspace_places(&call->pool, call->store);
	for (size_t i = 0; i < places.count; i++) {
		struct stat st;
		if (stat_exact(AT_FDCWD, places.items[i], &st) < 0 || st.st_uid != geteuid())
			continue;
		uint64_t bytes = expiry_sweep(places.items[i], age_ms, is_dry);
		if (bytes > 0)
			report_removal("old checkpoints", bytes, is_dry, freed);
		if (age_ms > 0 && (bytes = aside_prune(places.items[i], age_ms, is_dry)) > 0)
			report_removal("old files that were set aside", bytes, is_dry, freed);
	}
}

int command_prune(struct invocation *call, struct error *err)
{
	struct strings names = { 0 };
	uint64_t age_ms = 0, freed = 0;
	bool is_dry = invocation_has(call, "--dry-run");
	if (call->value && units_parse(UNIT_MILLISECONDS, call->value, &age_ms, err) < 0)
		return refuse(err, "--older-than: '%.64s' is not a time above zero, such as 7d",
			      call->value);
	raise_file_access();
	if (sandboxes_list(call, &names, err) < 0)
		return err->code;
	for (size_t i = 0; i < names.count; i++) {
		AUTO_LAYER struct layer layer = LAYER_CLOSED;
		const char *name = names.items[i];
		if (name[0] == '.')
			remove_leftover(call, pool_printf(&call->pool, LAYER_SANDBOXES "/%s", name),
					is_dry, &freed);
		if (layer_find(&layer, call->store, name, false, err) < 0)
			continue;
		if (!is_unused(&layer, age_ms)) {
			prune_drafts(call, &layer, is_dry, &freed);
			continue;
		}
		uint64_t bytes = walk_size(layer.all_fd, name);
		if (!is_dry && layer_remove(&layer, err) < 0)
			return err->code;
		report_removal(name, bytes, is_dry, &freed);
	}
	uint64_t swept = sweep_now(call->store, is_dry);
	if (swept > 0)
		report_removal("layers that nothing uses", swept, is_dry, &freed);
	static const char *const KINDS[] = { ROOTS_PASSING, PLAN_SETUPS, SYSTEM_COPY_FOLDER };
	for (size_t i = 0; i < COUNT_OF(KINDS); i++)
		if (prune_lowers(call, KINDS[i], is_dry, &freed, err) < 0)
			return err->code;
	prune_boots(call, is_dry, &freed);
	prune_checkpoints(call, age_ms, is_dry, &freed);
	console_print("%s %s", is_dry ? "would free" : "freed",
		      units_format(UNIT_BYTES, freed).text);
	return 0;
}
