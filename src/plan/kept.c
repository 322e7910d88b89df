/* Private folders that outlast a run: those of --keep, and the home of a lasting sandbox. */
#include "plan/parts.h"
#include "policy/paths.h"

#define KEPT_FORMAT_VERSION 1

static const char *const OWN_PLACES[] = { "/proc", "/dev", "/sys", PLAN_GUIDE_FOLDER,
					  PLAN_GIT_COPIES };

static int find_place(struct plan *plan, const char *typed, const char **path, struct error *err)
{
	if (paths_absolute(&plan->pool, typed, path, err) < 0)
		return err->code;
	*path = path_clean(&plan->pool, *path);
	if (path_within(*path, plan->host.home))
		*path = path_join(&plan->pool, plan->home, path_below(*path, plan->host.home));
	for (size_t i = 0; i < COUNT_OF(OWN_PLACES); i++)
		if (path_within(*path, OWN_PLACES[i]) || path_within(OWN_PLACES[i], *path))
			return refuse(err, "the sandbox has its own %s", OWN_PLACES[i]);
	return 0;
}

static int add_kept(struct plan *plan, const char *typed, struct error *err)
{
	const char *path, *store = plan_own_layer(plan);
	if (find_place(plan, typed, &path, err) < 0 ||
	    (!store && plan_find_store(&plan->pool, plan, &store, err) < 0))
		return err->code;
	if (plan_own_layer(plan) && same(path, plan->home))
		return 0;
	const char *parts[] = { path, plan_own_layer(plan) ? "" : plan_project(plan) };
	const char *source =
		pool_printf(&plan->pool, "%s/kept/%d-%s", store, KEPT_FORMAT_VERSION,
			    plan_digest(&plan->pool, &(struct strings){ parts, COUNT_OF(parts) }));
	plan_add(plan, (struct step){ STEP_KEPT, path, source, .origin = FROM("--keep"),
				      .writable = true, .requested = true });
	return 0;
}

int plan_kept(struct plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->policy->keeps.count; i++)
		if (add_kept(plan, plan->policy->keeps.items[i], err) < 0)
			return error_prefix(err, "--keep %s", plan->policy->keeps.items[i]);
	return 0;
}

void plan_home(struct plan *plan)
{
	/* Someone who grants a folder that holds their home means their real one. */
	if (layout_step_at(&plan->layout, plan->home)->requested)
		return;
	if (plan_own_layer(plan))
		plan_add(plan, (struct step){ STEP_KEPT, plan->home,
					      path_join(&plan->pool, plan_own_layer(plan), "home"),
					      .origin = FROM("home"), .writable = true });
	else
		plan_add(plan,
			 (struct step){ STEP_PRIVATE, plan->home, "home", .origin = FROM("home") });
}
