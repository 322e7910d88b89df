#include "changes/mount/cow.h"

#include <sys/socket.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/program.h"
#include "base/random.h"
#include "base/tree.h"
#include "changes/mount/git_state.h"
#include "changes/mount/overlay.h"
#include "changes/mount/summary.h"
#include "init/mounts.h"
#include "plan/core/builder.h"
#include "policy/name.h"
#include "workspace/workspace.h"

#define NAME_STEM_MAX 32
#define REPORT_BYTES_MAX (64 * KIB)
#define CLOCK_TICK_NS (INT64_C(10) * NS_PER_MS) /* by which a file's time may lag */

/* A sandbox with no name that is removed within this time never has to reach the disk. */
#define SYNC_AFTER_MS 50

struct cow {
	const struct policy *policy;
	struct layer layer;
	const char *store, *helper;
	const struct layer *lasting; /* the server's or --from's, which holds the lock; or NULL */
	int64_t started_ns;
	int64_t recorded_ns; /* the bases of what was written before then are recorded */
	uint64_t opened_ms;
	struct host_ctimes host; /* as the survey found them before the run */
	struct summary summary;
	bool is_open, is_new;
	int mount_fds[LAYER_ROOTS_MAX], context_fds[LAYER_ROOTS_MAX];
	json_t *configs;
	json_t *held_folders; /* the inode of each that the overlay holds on to */
};

struct cow *cow_new(struct pool *pool, const struct policy *policy, const struct layer *lasting)
{
	struct cow *cow = pool_alloc(pool, sizeof(*cow));
	if (cow)
		*cow = (struct cow){ .policy = policy,
				     .layer = LAYER_CLOSED,
				     .lasting = lasting,
				     .started_ns = layer_now_ns(),
				     .host = HOST_CTIMES_UNKNOWN,
				     .summary = SUMMARY_NONE,
				     .mount_fds = { -1, -1 },
				     .context_fds = { -1, -1 } };
	return cow;
}

/* The helper is handed our lock, so that it stays held if we are killed. */
static bool call_helper(const struct cow *cow, const char *task, const char *argument,
			struct text *report)
{
	int ends[2] = { -1, -1 }, pidfd = -1;
	const char *name =
		cow->layer.is_passing ? path_below(cow->layer.path, cow->store) : cow->layer.name;
	const char *const argv[] = { COW_PROGRAM, task, cow->store, name, argument, NULL };
	const int fds[] = { cow->layer.fd, cow->mount_fds[0], cow->mount_fds[1] };
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 &&
	    channel_pass_fds(ends[0], fds) == 0)
		pidfd = program_start(cow->helper, argv, (const char *const *)environ, ends[1]);
	close_fd(&ends[1]);
	read_all(ends[0], REPORT_BYTES_MAX, report);
	close_fd(&ends[0]);
	bool is_done = pidfd >= 0 && program_wait(&pidfd);
	if (!is_done && report->size == 0)
		text_put(report, COW_PROGRAM
			 " failed. If it lacks a library, running it by hand names that");
	return is_done;
}

static const char *invent_name(struct plan *plan)
{
	const char *stem = path_name(plan->workspace);
	size_t size = strspn(stem, NAME_LETTERS) > 0
			      ? min_u64(strspn(stem, NAME_LETTERS "_-"), NAME_STEM_MAX)
			      : 0;
	return pool_printf(&plan->pool, "%.*s%s-%s", (int)size, stem, size > 0 ? "" : "run",
			   random_hex(&plan->pool, 3));
}

static struct step *share_of(const struct plan *plan, const char *root)
{
	for (struct step *step = plan->layout.steps; step < plan->layout.steps + plan->layout.count;
	     step++)
		if (step->is_layered && same(step->source, root))
			return step;
	return NULL;
}

static int check_resumable(const struct layer *layer, const struct plan *plan, struct error *err)
{
	if (!same(layer->roots[0], plan->workspace))
		return refuse(
			err, "the sandbox '%s' belongs to %s. Run it there, or choose another name",
			layer->name, layer->roots[0]);
	if (layer->root_count != plan->layered.count ||
	    !same(layer->roots[layer->root_count - 1], plan->layered.items[layer->root_count - 1]))
		return refuse(
			err,
			"the workspace's git folder has moved since the sandbox '%s' began. Choose another name",
			layer->name);
	if (plan->policy->cow_copies && !layer->is_copy)
		return refuse(err, "the sandbox '%s' began without --cow-copy. Choose another name",
			      layer->name);
	return layer_check_journal(layer, err);
}

static int create(struct cow *cow, struct plan *plan, struct error *err)
{
	struct layer *layer = &cow->layer;
	cow->is_new = true;
	layer->began_ns = cow->started_ns;
	layer->is_copy = plan->policy->cow_copies;
	layer->skips_sync = !plan->policy->name && !cow->lasting;
	close_fd(&layer->data_fd);
	if (mkdirat(layer->fd, LAYER_DATA, 0700) < 0 && errno != EEXIST)
		return fail(err, -errno, "create a layer in %s", layer->path);
	layer->data_fd = open_exact(layer->fd, LAYER_DATA, O_RDONLY | O_DIRECTORY);
	for (size_t i = 0; i < plan->layered.count; i++) {
		layer->roots[layer->root_count++] =
			pool_string(&layer->pool, plan->layered.items[i]);
		struct stat st = { 0 };
		int status = stat_exact(AT_FDCWD, layer->roots[i], &st);
		st.st_uid = plan->identity.host_uid;
		st.st_gid = plan->identity.host_gid;
		if (status == 0 && mkdirat(layer->data_fd, layer_root_name(i), 0700) < 0 &&
		    errno != EEXIST)
			status = -errno;
		if (status < 0 ||
		    (status = tree_copy_attributes(&st, layer->data_fd, layer_root_name(i))) < 0)
			return fail(err, status, "create a layer in %s", layer->path);
	}
	return 0;
}

/* What would let an overlay be mounted, and then fail the command. */
static int foresee(const struct cow *cow, const struct plan *plan, const struct step *share,
		   struct error *err)
{
	if (!plan->identity.by_root && (share->uid != geteuid() || share->gid != getegid()))
		return refuse(err, "%s has another owner or group than yours", share->source);
	if (path_within(cow->store, share->source) || mount_lies_beneath(share->source))
		return refuse(err, "%s holds a mount, or hutch's state folder", share->source);
	if (fsetxattr(cow->layer.data_fd, "user.hutch", "", 0, 0) < 0)
		return fail(err, -errno, "set extended attributes in %s", cow->store);
	return 0;
}

static int mount_root(struct cow *cow, struct plan *plan, size_t root, int init_pidfd,
		      struct error *err)
{
	const struct layer *layer = &cow->layer;
	struct step *share = share_of(plan, layer->roots[root]);
	if (!share)
		return refuse(err, "another share lies over %s, which --cow must keep in a layer",
			      layer->roots[root]);
	const char *scratch = pool_printf(&plan->pool, "%s/" LAYER_SCRATCH "/%s", layer->path,
					  layer_root_name(root));
	share->is_overlay = !layer->is_copy;
	share->sealed = sealed_lowers(&plan->pool, &layer->sealed, layer_root_name(root));
	if (pool_check(&plan->pool, err) < 0)
		return err->code;
	share->layer = layer->is_copy ? scratch
				      : pool_printf(&plan->pool, "%s/" LAYER_DATA "/%s",
						    layer->path, layer_root_name(root));
	if (!layer->is_copy && cow->is_new && foresee(cow, plan, share, err) < 0)
		return err->code;
	if (!layer->is_copy && mkdir(scratch, 0700) < 0)
		return fail(err, -errno, "create %s", scratch);
	struct overlay overlay = {
		&plan->identity,  init_pidfd, share, share->layer, layer->is_copy ? NULL : scratch,
		layer->is_passing
	};
	return (cow->mount_fds[root] = overlay_mount(&overlay, &cow->context_fds[root], err)) < 0
		       ? err->code
		       : 0;
}

static void close_mounts(struct cow *cow)
{
	for (size_t i = 0; i < LAYER_ROOTS_MAX; i++)
		close_fd(&cow->mount_fds[i]);
	overlay_release(cow->context_fds, cow->layer.root_count, &cow->summary.watch_fd);
}

static int mount_roots(struct cow *cow, struct plan *plan, int init_pidfd, struct error *err)
{
	struct layer *layer = &cow->layer;
	AUTO_TEXT struct text report = { 0 };
	const char *owner =
		pool_printf(&plan->pool, "%u:%u", plan->identity.host_uid, plan->identity.host_gid);
	records_set(&layer->pool, layer->metadata, LAYER_MOUNTED, "yes");
	if (layer_save(layer, err) < 0)
		return err->code;
	if (layer->is_copy && !call_helper(cow, "--mirror", owner, &report))
		return refuse(err, "%.*s", (int)strcspn(text_string(&report), "\n"),
			      text_string(&report));
	int status = layer->is_copy || cow->is_new ? 0 : tree_remove(layer->fd, LAYER_SCRATCH);
	if (status < 0 || (!layer->is_copy && mkdirat(layer->fd, LAYER_SCRATCH, 0700) < 0))
		return fail(err, status ?: -errno, "clear %s/" LAYER_SCRATCH, layer->path);
	for (size_t i = 0; status == 0 && i < layer->root_count; i++)
		status = mount_root(cow, plan, i, init_pidfd, err);
	return status;
}

/* What would be protected without --cow is held back by apply instead. */
static void note_risks(struct layer *layer, const struct plan *plan)
{
	struct pool *pool = &layer->pool;
	for (const struct guard *guard = plan->guarded.guards;
	     guard < plan->guarded.guards + plan->guarded.guard_count; guard++)
		if (guard->kind == STEP_PROTECT && path_holder(guard->path, &plan->layered))
			records_set(pool, layer->metadata,
				    pool_printf(pool, LAYER_RISKY "%s", guard->path),
				    guard->origin.label);
	for (size_t i = 0; i < plan->guarded.named.count; i++)
		records_set(pool, layer->metadata,
			    pool_printf(pool, LAYER_RISKY "%s", plan->guarded.named.items[i]),
			    "named by git config or settings");
	for (size_t i = 0; i < plan->guarded.missing.count; i++)
		records_set(pool, layer->metadata,
			    pool_printf(pool, LAYER_RISKY "%s", plan->guarded.missing.items[i]),
			    "--protect");
}

/* A copy that a run has left may still hold changes. */
static bool is_untouched(const struct cow *cow)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	for (size_t i = 0; i < cow->layer.root_count; i++) {
		AUTO_CLOSE int fd = open_exact(cow->layer.data_fd, layer_root_name(i), O_PATH);
		if (fd < 0 || tree_list(&pool, fd, &names) < 0 ||
		    sealed_lowers(&pool, &cow->layer.sealed, layer_root_name(i)) || pool.failed)
			return false;
	}
	return names.count == 0 && json_object_size(cow->configs) == 0 &&
	       (!cow->layer.is_copy ||
		(faccessat(cow->layer.fd, LAYER_SCRATCH, F_OK, 0) < 0 && errno == ENOENT));
}

static void add_lines(struct pool *pool, struct strings *lines, struct text *report)
{
	for (char *rest = report->data, *line; (line = strsep(&rest, "\n"));)
		if (line[0])
			strings_add(pool, lines, pool_string(pool, line));
}

static bool host_has_changed(const struct cow *cow)
{
	return (cow->host.is_partial || cow->host.newest_ns > cow->layer.began_ns) &&
	       layer_host_has_changed(&cow->layer);
}

/*
 * Has the layer begin anew, with the host's files as they are at `now_ns` for its base. The helper
 * is needed only if the user has changed something that the layer lies over. Returns whether the
 * metadata must be saved.
 */
static bool follow(struct cow *cow, int64_t now_ns, struct pool *pool, struct strings *notes)
{
	struct layer *layer = &cow->layer;
	AUTO_TEXT struct text report = { 0 };
	bool is_followed = true, is_called = false;
	if (is_untouched(cow))
		is_followed = tree_remove(layer->data_fd, LAYER_STAMPS) == 0;
	else if ((is_called = layer->is_copy || host_has_changed(cow)))
		is_followed = layer_save(layer, &(struct error){ 0 }) == 0 &&
			      call_helper(cow, "--follow", "", &report);
	add_lines(pool, notes, &report);
	if (is_called)
		cow->host = HOST_CTIMES_UNKNOWN;
	if (!is_followed)
		return false;
	layer->began_ns = now_ns;
	return git_state_note_checkout(layer) || is_called;
}

static int open_layer(struct cow *cow, struct plan *plan, struct error *err)
{
	struct layer *layer = &cow->layer;
	const char *store;
	if (plan_find_helper(&layer->pool, &plan->writable, COW_PROGRAM, &cow->helper, err) < 0 ||
	    plan_find_store(&plan->pool, plan, &store, err) < 0)
		return error_prefix(err, "--cow");
	cow->store = pool_string(&layer->pool, store);
	if (cow->lasting && cow->lasting->is_passing
		    ? layer_find_passing(layer, store, cow->lasting->name, err) < 0
		    : layer_find(layer, store, plan->policy->name ?: invent_name(plan), true, err) <
			      0)
		return err->code;
	if (cow->lasting && dup3(cow->lasting->fd, layer->fd, O_CLOEXEC) < 0)
		return fail(err, -errno, "lock %s", layer->path);
	if (!cow->lasting && layer_load(layer, err) == 0 && layer->is_lasting)
		return refuse(err,
			      "'%s' is a lasting sandbox. To run a command in it: hutch exec %s",
			      layer->name, layer->name);
	if (layer_lock(layer, LAYER_TIMEOUT_MS, err) < 0)
		return err->code;
	int status = layer_load(layer, err) ?: layer->root_count > 0 ? 0 : -ENOENT;
	if (status == 0 ? check_resumable(layer, plan, err) < 0
			: status != -ENOENT || create(cow, plan, err) < 0)
		return err->code;
	cow->is_open = true;
	cow->recorded_ns = cow->started_ns;
	cow->opened_ms = clock_now_ms();
	if (!cow->is_new && !cow->lasting && plan->draft->survey)
		cow->host = host_ctimes_find(layer, &plan->draft->survey->survey.manifest);
	note_risks(layer, plan);
	if (git_state_resume_configs(layer, &cow->configs, plan, err) < 0)
		return err->code;
	follow(cow, cow->started_ns, &plan->pool, &plan->notices);
	return 0;
}

/*
 * The overlay can't let go of a folder that has a mount beneath it, and would go on showing the old
 * one. Returns such a folder that the user has replaced, or NULL.
 */
static const char *find_replaced(struct cow *cow, const struct plan *plan,
				 const struct layout *layout, struct pool *pool)
{
	cow->held_folders = cow->held_folders ?: json_object();
	for (const struct step *step = layout->steps; step < layout->steps + layout->count;
	     step++) {
		const char *folder = step->path;
		while (path_holder(folder, &plan->layered) &&
		       !strings_have(&plan->layered, folder)) {
			struct stat st = { 0 };
			stat_exact(AT_FDCWD, folder = path_parent(pool, folder), &st);
			const char *now = pool_printf(pool, "%ju", (uintmax_t)st.st_ino),
				   *known = records_get(cow->held_folders, folder);
			if (known && !same(known, now))
				return folder;
			records_set(pool, cow->held_folders, folder, now);
		}
	}
	return NULL;
}

int cow_open(struct cow *cow, struct plan *plan, int init_pidfd, struct error *err)
{
	struct layer *layer = &cow->layer;

	if (open_layer(cow, plan, err) < 0)
		return err->code;
	if (cow->lasting)
		find_replaced(cow, plan, &plan->layout, &plan->pool);
	int status = mount_roots(cow, plan, init_pidfd, err);
	if (status == 0 && !cow->is_new && !layer->is_copy)
		summary_take(&cow->summary, layer, cow->host, cow->mount_fds);
	if (status == 0 || !cow->is_new || layer->is_copy)
		return status;
	strings_add(
		&plan->pool, &plan->notices,
		pool_printf(
			&plan->pool,
			"overlayfs can't serve here (%s), so each run works on a copy of the workspace, made of reflinks where it can be",
			err->text));
	layer->is_copy = true;
	close_mounts(cow);
	return mount_roots(cow, plan, init_pidfd, err);
}

uint64_t cow_attend(struct cow *cow)
{
	if (!cow->layer.skips_sync)
		return UINT64_MAX;
	uint64_t wait_ms = excess(cow->opened_ms + SYNC_AFTER_MS, clock_now_ms());
	if (wait_ms > 0)
		return wait_ms;
	cow->layer.skips_sync = false;
	layer_save(&cow->layer, &(struct error){ 0 });
	return UINT64_MAX;
}

bool cow_is_overlay(const struct cow *cow)
{
	return !cow->layer.is_copy;
}

int cow_take_mount(struct cow *cow, const struct step *step, struct error *err)
{
	int fd =
		fcntl(cow->mount_fds[!same(step->source, cow->layer.roots[0])], F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? fail(err, -errno, "mount the layer at %s", step->path) : fd;
}

static bool drop_caches(const struct cow *cow)
{
	bool is_done = true;
	for (size_t i = 0; i < cow->layer.root_count; i++)
		is_done &= overlay_drop_cache(cow->context_fds[i]) == 0;
	return is_done;
}

void cow_before_command(struct cow *cow, const struct live_guards *live, bool is_empty,
			struct result *result)
{
	if (!cow->is_open || cow->layer.is_copy)
		return;
	int64_t now_ns = layer_now_ns();
	cow->host = HOST_CTIMES_UNKNOWN;
	const char *stale = drop_caches(cow)
				    ? find_replaced(cow, live->plan, &live->layout, &result->pool)
				    : cow->layer.roots[0];
	if (stale) {
		result_note(
			result,
			"the sandbox can't see what you have now at %s. Stop it, and start it again",
			stale);
		return;
	}

	/* An engine holds files open on its guest's behalf. */
	if (is_empty && !live->layout.has_guest &&
	    follow(cow, now_ns, &result->pool, &result->notes)) {
		drop_caches(cow);
		layer_save(&cow->layer, &(struct error){ 0 });
	}
}

void cow_after_command(struct cow *cow, const struct live_guards *live)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text report = { 0 };
	int64_t now_ns = layer_now_ns();
	if (!cow->is_open || cow->layer.is_copy)
		return;
	find_replaced(cow, live->plan, &live->layout, &pool);
	if (layer_own_has_changed(&cow->layer, cow->recorded_ns - CLOCK_TICK_NS) &&
	    layer_save(&cow->layer, &(struct error){ 0 }) == 0 &&
	    call_helper(cow, "--record", "", &report))
		cow->recorded_ns = now_ns;
}

void cow_keep_configs(struct cow *cow, const struct live_guards *live, int scratch_fd,
		      struct result *result)
{
	git_state_keep_configs(&cow->layer, cow->configs, live, scratch_fd, result);
}

static bool settle(const struct cow *cow, bool is_disposable, struct text *report)
{
	int64_t began_ns = clock_coarse_ns();
	if (!call_helper(cow, "--settle", is_disposable ? "disposable" : "kept", report))
		return false;
	if (!cow->layer.is_copy && !cow->lasting && !report->failed)
		summary_save(&cow->layer, began_ns, text_string(report));
	return true;
}

/* `known` is what a review would report; or NULL. */
static void sum_up(struct cow *cow, bool is_disposable, const char *known, struct result *result)
{
	AUTO_TEXT struct text report = { 0 };
	json_object_del(cow->layer.metadata, LAYER_MOUNTED);
	cow->layer.skips_sync = false;
	layer_save(&cow->layer, &(struct error){ 0 });
	if (known)
		text_put(&report, known);
	else if (!is_untouched(cow) && !settle(cow, is_disposable, &report))
		text_printf(&report, "\nthe changes are kept in the sandbox '%s'", cow->layer.name);
	add_lines(&result->pool, &result->notes, &report);
}

void cow_drop_if_unused(struct cow *cow)
{
	if (cow->is_new && !cow->policy->name && is_untouched(cow) &&
	    layer_remove(&cow->layer, &(struct error){ 0 }) == 0)
		cow->is_new = cow->is_open = false;
}

/* A mere look may write to git's folder, but not to its logs. */
static bool has_own_files(const struct layer *layer)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	AUTO_CLOSE int fd = open_exact(layer->data_fd, layer_root_name(0), O_PATH);
	return fd >= 0 && tree_list(&pool, fd, &names) == 0 &&
	       (names.count > (size_t)strings_have(&names, ".git") ||
		stat_exact(fd, ".git/logs", &(struct stat){ 0 }) == 0);
}

void cow_close(struct cow *cow, struct result *result)
{
	struct layer *layer = &cow->layer;
	const char *known = summary_put_back(&cow->summary, layer);

	/* Whoever lets go of a removed folder last must wait for it. That is to be the overlay. */
	if (!cow->is_new && !cow->is_open) {
		close_fd(&layer->fd);
		close_fd(&layer->data_fd);
	}
	close_mounts(cow);
	if (cow->is_new && !result->started && !cow->lasting)
		layer_remove(layer, &(struct error){ 0 });
	else if (cow->is_open && result->started && !(cow->lasting && cow->lasting->skips_summary))
		sum_up(cow, cow->is_new && !cow->policy->name, known, result);
	if (layer->is_passing && result->started && has_own_files(layer))
		result_note(
			result,
			"changes to the workspace are thrown away. Only a sandbox with a --name keeps them");
	if (cow->is_open && !layer->is_passing &&
	    faccessat(layer->all_fd, layer->name, F_OK, 0) == 0)
		result->sandbox = pool_string(&result->pool, layer->name);
	json_decref(cow->summary.saved);
	json_decref(cow->configs);
	json_decref(cow->held_folders);
	layer_close(layer);
}
