#include "plan/shared_files.h"

#include "plan/parts.h"

static bool is_shared_file(const struct step *step)
{
	return step_is_writable_share(step) && step->requested && !step->is_dir;
}

/* A guest's renames are its own kernel's, and the helper that saves has no AppArmor profile. */
bool plan_takes_saves(const struct plan *plan)
{
	const struct tier_abilities *tier = policy_tier(plan->policy);
	if (!tier->has_namespaces || tier->has_guest || plan->policy->apparmor.count > 0)
		return false;
	for (size_t i = 0; i < plan->layout.count; i++)
		if (is_shared_file(&plan->layout.steps[i]))
			return true;
	return false;
}

static bool holds_base(const struct plan *plan, const char *folder)
{
	return layout_has_step_within(&plan->draft->base, folder);
}

void plan_shared_files(struct plan *plan)
{
	for (size_t i = 0, count = plan_takes_saves(plan) ? plan->layout.count : 0; i < count;
	     i++) {
		if (!is_shared_file(&plan->layout.steps[i]))
			continue;
		const char *folder = path_parent(&plan->pool, plan->layout.steps[i].path);
		const struct step *holder = layout_step_at(&plan->layout, folder);
		if (holder->kind == STEP_SEALED &&
		    (same(holder->path, "/") || step_has_underlay(holder)) &&
		    !holds_base(plan, folder) && !plan_too_broad(plan, folder))
			plan_add(plan,
				 (struct step){ STEP_PRIVATE, folder,
						pool_printf(&plan->pool,
							    SHARED_FILE_FOLDER_PREFIX "%zu", i),
						.origin = FROM("holds a shared file") });
	}
}

bool layout_has_step_within(const struct layout *layout, const char *folder)
{
	for (size_t i = 0; i < layout->count; i++)
		if (path_within(layout->steps[i].path, folder))
			return true;
	return false;
}
