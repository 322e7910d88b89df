/* --file: text that the policy itself supplies. It lies in the scratch tmpfs, never in a host
 * folder. */
#include "plan/inherit/inherit.h"
#include "plan/parts.h"

static const char *file_path(struct plan *plan, const char *typed)
{
	return plan_inherit_path(plan, pool_copy(&plan->pool, typed, strcspn(typed, "=")));
}

static const char *file_text(const char *typed)
{
	return strchr(typed, '=') + 1;
}

void plan_files(struct plan *plan)
{
	const struct strings *files = &plan->policy->files;
	for (size_t i = 0; i < files->count; i++)
		if (!plan_inherits_at(plan, file_path(plan, files->items[i])))
			plan_add_file(plan, file_path(plan, files->items[i]),
				      file_text(files->items[i]), FROM("--file"));
}

int plan_check_files(struct plan *plan, struct error *err)
{
	const struct strings *files = &plan->policy->files;
	for (size_t i = 0; i < files->count; i++) {
		const char *path = file_path(plan, files->items[i]);
		const struct step *step = layout_step_at(&plan->layout, path);
		if (step->text != file_text(files->items[i]) && !plan_inherits_at(plan, path) &&
		    !path_holder(path, &plan->draft->hidden))
			return refuse(
				err,
				"--file %s: %s is there already (%s), and hutch creates nothing "
				"in the host's folders",
				path, step->path, step->origin.label);
	}
	return 0;
}
