#include "plan/plan.h"

#include <sys/sysinfo.h>

#include "base/fd.h"
#include "plan/parts.h"
#include "plan/places.h"

#define TEMP_SHARE_OF_RAM 4 /* a quarter */

/* Room for hutch's own files, and for a write to pass --disk so that we see it did. */
#define TEMP_SLACK_BYTES MIB

static uint64_t temp_bytes(const struct plan *plan)
{
	uint64_t disk = plan->policy->limits[LIMIT_DISK];
	if (disk == LIMIT_NONE)
		return 0;

	uint64_t own = TEMP_SLACK_BYTES;
	for (size_t i = 0; i < plan->layout.count; i++)
		if (plan->layout.steps[i].kind == STEP_FILE)
			own += strlen(plan->layout.steps[i].text) + 4 * KIB;
	return disk != LIMIT_DEFAULT ? disk + own : plan_ram_bytes() / TEMP_SHARE_OF_RAM;
}

uint64_t plan_ram_bytes(void)
{
	struct sysinfo info = { 0 };
	sysinfo(&info);
	return (uint64_t)info.totalram * info.mem_unit;
}

/* The workspace decides who root's command is; without one, the first folder it may write. */
static int choose_identity(struct plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->layout.count; i++) {
		const struct step *step = &plan->layout.steps[i];
		if (step_is_writable_share(step))
			return identity_choose(
				&plan->identity,
				&(struct stat){ .st_uid = step->uid, .st_gid = step->gid }, err);
	}
	return identity_choose(&plan->identity, NULL, err);
}

int plan_make(struct plan *plan, const struct policy *policy, const char *result_path,
	      struct error *err)
{
	*plan = (struct plan){ .policy = policy };
	plan->cwd = places_cwd(&plan->pool);
	plan->home = places_home(&plan->pool);
	struct resolved home;
	resolve_path(&plan->pool, plan->home, &home);
	plan->real_home = home.path;
	plan_add_links(plan, &home, "home");

	if (plan_workspace(plan, err) < 0 || plan_grants(plan, err) < 0 ||
	    choose_identity(plan, err) < 0 || plan_git(plan, err) < 0 ||
	    plan_hides(plan, err) < 0 || plan_dotenv(plan, err) < 0)
		return err->code;
	plan->user = places_user(&plan->pool, &plan->identity);
	plan_warn_of_tracked_hides(plan);
	plan_settings(plan);
	plan_system(plan);
	plan_toolchains(plan);
	if (result_path)
		plan_protect(plan, result_path, "--result");

	if (plan_environment(plan, err) < 0 || pool_check(&plan->pool, err) < 0 ||
	    plan_arrange(plan, err) < 0)
		return err->code;
	plan_git_ignores(plan);
	plan_guide(plan);
	plan->layout.temp_bytes = temp_bytes(plan);
	return pool_check(&plan->pool, err);
}

void plan_free(struct plan *plan)
{
	for (size_t i = 0; i < plan->layout.count; i++)
		close_fd(&plan->layout.steps[i].tree_fd);
	pool_free(&plan->pool);
}

bool plan_guards_path(const struct plan *plan, const char *host_path)
{
	for (size_t i = 0; i < plan->guard_count; i++)
		if (same(plan->guards[i].path, host_path))
			return true;
	return false;
}

const struct step *plan_step_at(const struct plan *plan, const char *path)
{
	const struct step *found = NULL;
	for (size_t i = 0; i < plan->layout.count; i++) {
		const struct step *step = &plan->layout.steps[i];
		if (step->kind != STEP_PIN && path_within(path, step->path) &&
		    (!found || path_within(step->path, found->path)))
			found = step;
	}
	return found;
}
