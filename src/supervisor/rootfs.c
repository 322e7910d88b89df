#include "supervisor/rootfs.h"

#include <stdio.h>
#include <unistd.h>

#include "base/dir.h"
#include "base/helper.h"
#include "base/path.h"
#include "base/random.h"
#include "base/signals.h"
#include "plan/stages.h"
#include "rootfs/plan.h"
#include "store/lowers.h"
#include "supervisor/kept.h"
#include "supervisor/setup.h"

#define PASSING_TRIES 4

/* In a lasting sandbox's metadata. Its root stays what it was at its first start. */
#define IDS_KEY "ids"
#define USR_KEY "usr"
#define SETUP_KEY LOWERS_KEY "of setup"
#define VARIABLE_KEY "variable "

struct rootfs_use {
	const struct plan *plan;
	const struct run_request *request;
	run_fn *run;
	int held_fds[LOWERS_MAX + 2];
	size_t held_count;
	const char *store;
	bool is_passing; /* the writable layer goes with the run */
};

static int hold(struct rootfs_use *use, const char *path)
{
	if (!path_within(path, use->store))
		return 0;
	int fd = use->held_count < COUNT_OF(use->held_fds) ? lowers_hold(path) : -EMFILE;
	if (fd >= 0)
		use->held_fds[use->held_count++] = fd;
	return fd < 0 ? fd : 0;
}

/* Until we hold it, another run may take it for what a killed one has left. */
int rootfs_make_passing(struct plan *plan, const char *store, const char **path)
{
	struct pool *pool = &plan->pool;
	const char *folder = path_join(pool, store, ROOTS_PASSING);
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, folder);
	for (const char *name; (name = dir_next(&dir));)
		lowers_remove(store, path_join(pool, folder, name), &plan->ids,
			      &(struct error){ 0 });

	int fd = -ENOENT;
	for (int i = 0; fd == -ENOENT && i < PASSING_TRIES; i++) {
		*path = path_join(pool, folder, random_hex(pool, 8));
		fd = kept_make_folder(plan, *path) ?: lowers_hold(*path);
	}
	return fd;
}

static int make_passing(struct rootfs_use *use, struct plan *plan)
{
	int fd = use->held_count < COUNT_OF(use->held_fds)
			 ? rootfs_make_passing(plan, use->store, &plan->root.upper)
			 : -EMFILE;
	if (fd < 0)
		return fd;
	use->held_fds[use->held_count++] = fd;
	use->is_passing = true;
	return 0;
}

static int make_upper(struct rootfs_use *use, struct plan *plan, struct error *err)
{
	if (plan_own_layer(plan))
		plan->root.upper = path_join(&plan->pool, plan_own_layer(plan), "root");
	int status = plan_own_layer(plan) ? kept_make_folder(plan, plan->root.upper)
					  : make_passing(use, plan);
	return status < 0 ? fail(err, status, "create a layer for --sudo in %s", use->store) : 0;
}

static int recall(const struct rootfs_use *use, struct plan *plan, const json_t *metadata,
		  struct error *err)
{
	struct pool *pool = &plan->pool;
	struct rootfs *root = &plan->root;
	if (!same(records_get(metadata, IDS_KEY), ids_tag(pool, &plan->ids)))
		return refuse(
			err,
			"its files belong to other subordinate ids (%s) than you have now. Restore /etc/subuid and /etc/subgid, or create it anew",
			records_get(metadata, IDS_KEY));
	root->is_found = true;
	root->lends_usr = records_get(metadata, USR_KEY);
	records_get_list(pool, metadata, VARIABLE_KEY, &root->env);
	records_get_list(pool, metadata, LOWERS_KEY, &root->lowers);
	for (size_t i = 0; i < root->lowers.count; i++)
		root->lowers.items[i] = path_join(pool, use->store, root->lowers.items[i]);
	if (records_get(metadata, SETUP_KEY))
		root->setup = path_join(pool, use->store, records_get(metadata, SETUP_KEY));
	return 0;
}

static int remember(const struct rootfs_use *use, struct plan *plan, struct layer *layer,
		    struct error *err)
{
	struct pool *pool = &layer->pool;
	const struct rootfs *root = &plan->root;
	struct strings lowers = { 0 };
	for (size_t i = 0; i < root->lowers.count; i++)
		strings_add(pool, &lowers,
			    path_below(root->lowers.items[i], use->store) ?: root->lowers.items[i]);
	records_set_list(pool, layer->metadata, LOWERS_KEY, &lowers);
	records_set_list(pool, layer->metadata, VARIABLE_KEY, &root->env);
	records_set(pool, layer->metadata, IDS_KEY, ids_tag(pool, &plan->ids));
	if (root->lends_usr)
		records_set(pool, layer->metadata, USR_KEY, "lent");
	if (root->setup)
		records_set(pool, layer->metadata, SETUP_KEY, path_below(root->setup, use->store));
	return layer_save(layer, err);
}

static int make_lowers(void *context, struct error *err)
{
	const struct root_job *job = context;
	struct plan *plan = job->plan;
	plan->notices = (struct strings){ 0 };
	int status = plan_find_root(plan, true, err);
	for (size_t i = 0; i < plan->notices.count; i++)
		job->request->notice(plan->notices.items[i]);
	return status;
}

static int find_lowers(struct plan *plan, const struct run_request *request, struct error *err)
{
	int status = plan_find_root(plan, false, err);
	if (status != -ENOENT)
		return status;
	struct root_job job = { plan, request };
	if (helper_run((struct helper){ make_lowers, &job, .is_cancelled = signals_ask_to_end },
		       err) < 0)
		return err->code;
	return plan_find_root(plan, true, err);
}

static int hold_lowers(struct rootfs_use *use, const struct plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->root.lowers.count; i++) {
		int status = hold(use, plan->root.lowers.items[i]);
		if (status < 0)
			return fail(err, status, "open %s, which is part of the root",
				    plan->root.lowers.items[i]);
	}
	const char *outline = plan->root.usr_outline;
	int status = outline ? hold(use, outline) : 0;
	return status < 0 ? fail(err, status, "open %s, which is part of the root", outline) : 0;
}

static int hold_setup(struct rootfs_use *use, struct plan *plan, const struct run_request *request,
		      struct error *err)
{
	bool is_pinned = plan->root.setup;
	if (!is_pinned && (plan_read_variables(plan, err) < 0 || plan_find_setup(plan, err) < 0))
		return err->code;
	int status = hold(use, plan->root.setup);
	if (status == -ENOENT && !is_pinned) {
		if (setup_run(&(struct root_job){ plan, request, use->run }, err) < 0)
			return err->code;
		status = hold(use, plan->root.setup);
	}
	return status < 0 ? fail(err, status, "open what --setup made, %s", plan->root.setup) : 0;
}

int rootfs_open(struct rootfs_use **out, struct plan *plan, const struct run_request *request,
		struct layer *layer, run_fn *run, struct error *err)
{
	struct rootfs_use *use = *out = pool_alloc(&plan->pool, sizeof(*use));
	if (!use)
		return pool_check(&plan->pool, err);
	*use = (struct rootfs_use){ plan, request, run };
	if (plan_find_store(&plan->pool, plan, &use->store, err) < 0)
		return err->code;
	if (request->sets_up) {
		plan->root = request->sets_up->root;
		plan->root.setup = NULL;
		plan->given = request->sets_up->given;
		plan->draft->has_given = true;
	}
	bool is_known = layer && records_get(layer->metadata, IDS_KEY);
	if ((is_known && recall(use, plan, layer->metadata, err) < 0) ||
	    find_lowers(plan, request, err) < 0 || hold_lowers(use, plan, err) < 0 ||
	    (plan->policy->setup.count > 0 && hold_setup(use, plan, request, err) < 0) ||
	    (layer && !is_known && remember(use, plan, layer, err) < 0))
		return err->code;
	return plan->policy->sudo ? make_upper(use, plan, err) : 0;
}

/* Another run may have made the same meanwhile. */
static void keep_as_setup(const struct rootfs_use *use, const struct plan *plan, const char *path,
			  struct result *result)
{
	int status = make_own_folder(path_parent(&result->pool, path));
	if (status == 0 &&
	    (syncfs(use->held_fds[use->held_count - 1]) < 0 ||
	     (rename(plan->root.upper, path) < 0 && errno != ENOTEMPTY && errno != EEXIST)))
		status = -errno;
	if (status < 0)
		result_end(result, OUTCOME_ERROR, "cannot create %s: %s", path,
			   error_reason(status));
}

void rootfs_close(struct rootfs_use *use, struct result *result)
{
	const struct plan *plan = use->plan;
	const struct run_request *request = use->request;
	if (use->is_passing && request->sets_up && result->started && result->exit_code == 0)
		keep_as_setup(use, plan, request->sets_up->root.setup, result);
	struct error err;
	if (use->is_passing && ids_remove_tree(&plan->ids, AT_FDCWD, plan->root.upper, &err) < 0)
		result_note(result, "%s", err.text);
	while (use->held_count > 0)
		close_fd(&use->held_fds[--use->held_count]);
}
