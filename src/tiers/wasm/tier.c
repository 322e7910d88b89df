/*
 * wasmer is the boundary, so it is never taken from, or through, a folder that a sandbox could have
 * written. It is shown at a place of our own, where nothing can be put beside it.
 */
#include "tiers/wasm/plan.h"

#include <stdlib.h>

#include "base/fd.h"
#include "plan/core/builder.h"
#include "plan/core/tier.h"
#include "policy/paths.h"
#include "supervisor/supervisor.h"

#define ORIGIN "--isolation wasm"
#define REPORT_SOURCE "wasm-report" /* its name in the scratch tmpfs */

struct engine {
	struct resolved program;
	struct resolved libraries; /* of a conda environment; else it has no path */
};

static bool is_suspect(const struct resolved *found, const struct strings *suspect)
{
	for (size_t i = 0; i < suspect->count; i++)
		if (path_within(suspect->items[i], found->path))
			return true;
	return path_holder(found->path, suspect) || resolved_link_in(found, suspect);
}

static bool find_in(struct pool *pool, const char *folder, struct engine *engine)
{
	*engine = (struct engine){ 0 };
	if (folder[0] != '/' ||
	    resolve_path(pool, path_join(pool, folder, "wasmer"), &engine->program) < 0 ||
	    !S_ISREG(engine->program.st.st_mode) || !(engine->program.st.st_mode & S_IXUSR))
		return false;
	const char *prefix = path_parent(pool, path_parent(pool, engine->program.path));
	if (!gitrepo_has(pool, prefix, "conda-meta") ||
	    resolve_from(pool, prefix, "lib", &engine->libraries) < 0)
		engine->libraries.path = NULL;
	return true;
}

static int find_engine(struct pool *pool, const struct strings *suspect, struct engine *engine,
		       struct error *err)
{
	const char *path = getenv("PATH"), *passed_over = NULL;
	for (size_t size; path && *(path += strspn(path, ":")); path += size) {
		size = strcspn(path, ":");
		const char *folder = pool_copy(pool, path, size);
		if (!find_in(pool, folder, engine))
			continue;
		if (!is_suspect(&engine->program, suspect) &&
		    !(engine->libraries.path && is_suspect(&engine->libraries, suspect)))
			return 0;
		passed_over = passed_over ?: folder;
	}
	if (passed_over)
		return refuse(
			err,
			ORIGIN
			" won't use the wasmer in %s, which a sandbox could have changed. Install the package wasmer outside the project and the writable folders",
			passed_over);
	return refuse_as(
		err, ERROR_UNSUPPORTED,
		ORIGIN
		" needs wasmer, which is not on PATH. Install the package wasmer from conda-forge: micromamba create -n wasmer -c conda-forge wasmer");
}

/* Finds wasmer as a run from the current folder would. */
static int check(struct pool *pool, const char **found, struct error *err)
{
	struct resolved home;
	resolve_path(pool, paths_home(pool), &home);
	const struct plan plan = { .host = { .cwd = paths_cwd(pool), .real_home = home.path } };
	struct strings suspect = plan_suspect_folders(pool, &plan);
	struct engine engine = { 0 };
	if (find_engine(pool, &suspect, &engine, err) < 0)
		return err->code;
	*found = pool_printf(pool, "has %s", engine.program.path);
	return 0;
}

static int share(struct plan *plan, const struct resolved *source, const char *path,
		 struct error *err)
{
	if (path_holder(source->path, &plan->draft->hidden))
		return refuse(err, ORIGIN " needs %s, which is hidden", source->path);
	plan_add_share(
		plan, source,
		(struct step){ .path = path,
			       .origin = FROM(ORIGIN),
			       .as_owner = path_within(source->path, plan->host.real_home) });
	return 0;
}

static int share_programs(struct plan *plan, struct error *err)
{
	const char *path;
	struct resolved helper;
	struct engine engine = { 0 };
	struct strings suspect = plan_suspect_folders(&plan->pool, plan);
	if (find_engine(&plan->pool, &suspect, &engine, err) < 0)
		return err->code;
	if (plan_find_helper(&plan->pool, &plan->writable, WASM_PROGRAM, &path, err) < 0)
		return error_prefix(err, ORIGIN);
	resolve_path(&plan->pool, path, &helper);
	if (share(plan, &helper, WASM_FOLDER "/" WASM_PROGRAM, err) < 0 ||
	    share(plan, &engine.program, WASM_ENGINE_PATH, err) < 0)
		return err->code;
	return engine.libraries.path ? share(plan, &engine.libraries, WASM_FOLDER "/lib", err) : 0;
}

static bool is_preopened(const struct plan *plan, const struct step *step)
{
	return step->is_dir && (step->requested || step_is_writable_share(step) ||
				same(step->path, plan->host.real_home));
}

/* Shares the two programs, and begins the command with hutch-wasm. */
static int add_shares(struct plan *plan, struct error *err)
{
	strings_add(&plan->pool, &plan->tier.layers, policy_tier(plan->policy)->name);
	strings_add(&plan->pool, &plan->command, WASM_FOLDER "/" WASM_PROGRAM);
	for (size_t i = 0; i < plan->layout.count; i++) {
		const struct step *step = &plan->layout.steps[i];
		if (path_within(step->path, WASM_FOLDER) ||
		    (step->requested && path_within(WASM_FOLDER, step->path)))
			return refuse(err,
				      ORIGIN " keeps its engine in " WASM_FOLDER
					     ", so %s can't use %s",
				      step->origin.label, step->path);
		if (is_preopened(plan, step))
			strings_add_new(&plan->pool, &plan->command, step->path);
	}
	strings_add(&plan->pool, &plan->command, "--");

	plan_add(plan, (struct step){ STEP_PRIVATE, WASM_REPORT_FOLDER, REPORT_SOURCE,
				      .origin = FROM(ORIGIN) });

	/* wasmer reads the module from a memfd, and then insists that the memfd's name exists. */
	plan_add_file(plan, "/memfd:" WASM_MEMFD_NAME " (deleted)", "", FROM(ORIGIN));
	return share_programs(plan, err);
}

/* A module is one thread and can start no other, so only wasmer's threads need a bound. */
static void fit_limits(struct limits *limits)
{
	limits->values[LIMIT_PIDS] = LIMITS_DEFAULT_PIDS;
}

/* Without a report from hutch-wasm, its status is the module's. */
static void conclude(struct supervisor *supervisor)
{
	struct result *result = supervisor->result;
	AUTO_TEXT struct text report = { 0 };
	if (result->message || !supervisor->ending.has_status ||
	    read_exact(supervisor->handles.scratch_fd, REPORT_SOURCE "/" WASM_REPORT_NAME,
		       ERROR_TEXT_MAX + 1, &report) < 0 ||
	    report.size == 0)
		return;
	result->started = report.data[0] != WASM_REPORT_NOT_BEGUN;
	result_end(result, OUTCOME_ERROR, "%s", report.data + 1);
	result->exit_code = ending_exit_code(supervisor->ending.wait_status);
	result->error_kind =
		result->exit_code == EXIT_NOT_FOUND || result->exit_code == EXIT_NOT_EXECUTABLE
			? ERROR_CANNOT_RUN
			: ERROR_FAILED;
}

const struct tier_operations WASM_TIER = {
	.fit_limits = fit_limits,
	.plan_shares = add_shares,
	.conclude = conclude,
	.check = check,
};
