/* --protect */
#include "plan/parts.h"
#include "plan/places.h"

static int add_protect(struct plan *plan, const char *typed, struct error *err)
{
	const char *path;
	struct resolved target;
	if (places_absolute(&plan->pool, typed, &path, err) < 0)
		return err->code;
	bool is_missing = resolve_path(&plan->pool, path, &target) < 0;
	if (is_missing && strchr(typed, '*'))
		return refuse(err, "it takes no glob. Name each path");
	if (!is_missing && plan->workspace && path_within(plan->workspace, target.path))
		return refuse(err,
			      "%s holds the workspace. To share that read-only, use "
			      "--no-workspace and --read",
			      target.path);
	if (is_missing && path_holder(target.path, &plan->writable))
		plan_notice(plan, "--protect %s: nothing is there yet, so it can be created",
			    typed);
	plan_protect(plan, path, PLAN_PROTECT_ORIGIN);
	return 0;
}

int plan_protects(struct plan *plan, struct error *err)
{
	const struct strings *paths = &plan->policy->protects;
	for (size_t i = 0; i < paths->count; i++)
		if (add_protect(plan, paths->items[i], err) < 0)
			return error_prefix(err, "--protect %s", paths->items[i]);
	return 0;
}
