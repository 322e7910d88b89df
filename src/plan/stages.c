#include "plan/core/plan.h"

#include <sys/sysinfo.h>

#include "plan/core/builder.h"
#include "policy/paths.h"
#include "tiers/wasm/plan.h"

/* Room for hutch's own files, and for a write to pass --disk so that we see it did. */
#define TEMP_SLACK_BYTES MIB

static uint64_t temp_bytes(const struct policy *policy)
{
	uint64_t disk = policy->limits[LIMIT_DISK];
	if (disk == LIMIT_DEFAULT)
		return plan_ram_bytes() / PLAN_TEMP_SHARE_OF_RAM;
	return disk == LIMIT_NONE ? 0 : disk + TEMP_SLACK_BYTES;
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

/* Arranges the system's steps by themselves, and then adds them to the others. */
int plan_base(struct plan *plan, struct error *err)
{
	int status = plan_find_root(plan, false, err);
	if (status == -ENOENT)
		plan_notice(plan, "the root is not shown in full until a run has made it: %s",
			    err->text);
	else if (status < 0)
		return status;
	struct layout others = plan->layout;
	plan->layout = (struct layout){ .temp_bytes = others.temp_bytes };
	plan_system(plan);
	if (pool_check(&plan->pool, err) < 0 || plan_settle(plan, err) < 0)
		return err->code;

	plan->base = plan->layout;
	plan->layout = others;
	for (size_t i = 0; i < plan->base.count; i++) {
		plan->base.steps[i].is_base = true;
		plan_add(plan, plan->base.steps[i]);
	}
	return pool_check(&plan->pool, err);
}

static bool keeps_base(const struct plan *plan)
{
	size_t kept = 0;
	const struct step *steps = plan->layout.steps;
	for (size_t i = 0; i < plan->layout.count; i++)
		kept += steps[i].is_base && steps[steps[i].outer].is_base;
	return kept == plan->base.count && !plan_has_rootfs(plan);
}

int plan_begin(struct plan *plan, const struct policy *policy, struct error *err)
{
	*plan = (struct plan){ .policy = policy, .layout.temp_bytes = temp_bytes(policy) };
	plan->cwd = paths_cwd(&plan->pool);
	plan->home = paths_home(&plan->pool);
	struct resolved home;
	resolve_path(&plan->pool, plan->home, &home);
	plan->real_home = home.path;
	plan_add_links(plan, &home, "home");
	plan->state_folder = paths_state_folder(&plan->pool, plan->real_home);

	if (plan_workspace(plan, err) < 0 || plan_grants(plan, err) < 0)
		return err->code;
	if (choose_identity(plan, err) < 0 ||
	    (tier_has_guest(policy->tier) && plan_find_engine(plan, err) < 0))
		return err->code;
	if (plan_has_rootfs(plan))
		plan->ids = ids_find();
	plan->identity.has_sudo = policy->sudo;
	plan->identity.ids = policy->sudo ? plan->ids : (struct ids){ 0 };
	return policy->tier == TIER_LANDLOCK ? plan_begin_bare(plan, err) : 0;
}

/* The launcher may stand in a part of the workspace that the command doesn't see. */
void plan_check_directory(struct plan *plan)
{
	enum step_kind here = plan_step_at(plan, plan->directory)->kind;
	if (plan->workspace && here != STEP_SHARE && here != STEP_PROTECT)
		plan->directory = plan->workspace;
}

int plan_complete(struct plan *plan, const char *result_path, struct error *err)
{
	plan->is_surveying = true;
	plan_find_repository(plan);
	if (plan_hides(plan, err) < 0 || plan_check_layers(plan, err) < 0 ||
	    plan_protects(plan, err) < 0)
		return err->code;
	plan->is_surveying = false;
	if (plan_given_variables(plan, err) < 0 || plan_network(plan, err) < 0 ||
	    plan_kept(plan, err) < 0 || plan_sudo(plan, err) < 0 || plan_guest(plan, err) < 0)
		return err->code;
	plan->user = paths_user(&plan->pool, &plan->identity);
	plan_home(plan);
	plan_account(plan);
	plan_protect_trust(plan);
	if (!plan->policy->image)
		plan_toolchains(plan);
	plan_files(plan);
	plan_add_file(plan, PLAN_GUIDE_FOLDER "/README", "", "system");
	if (plan->lasting_folder)
		plan_add_file(plan, PLAN_STAND_IN, PLAN_STAND_IN "\n", "system");
	if (result_path)
		plan_protect(plan, result_path, "--result");

	plan->is_surveying = true;
	plan_settings(plan);
	if (plan_survey(plan, false, err) < 0)
		return err->code;
	plan->is_surveying = false;

	if (plan_wasm(plan, err) < 0 || pool_check(&plan->pool, err) < 0 ||
	    plan_settle(plan, err) < 0)
		return err->code;
	plan_save_mounts(plan);
	if (plan_lay_guards(plan, err) < 0 || plan_check_files(plan, err) < 0)
		return err->code;
	if (plan_has_rootfs(plan) && plan->layout.steps[0].kind != STEP_STACK)
		return refuse(
			err, "the host's / can't be shared when the sandbox has a root of its own");

	plan_check_directory(plan);
	plan_environment(plan);
	if (plan_secrets(plan, err) < 0)
		return err->code;
	plan_git_ignores(plan);
	plan_guide(plan);
	plan->layout.is_lasting = plan->lasting_folder;
	plan->layout.keeps_base = keeps_base(plan);
	return pool_check(&plan->pool, err)
		       ?: plan->policy->tier == TIER_LANDLOCK ? plan_complete_bare(plan, err)
							      : plan_engine_root(plan, err);
}

void plan_free(struct plan *plan)
{
	for (size_t i = 0; i < plan->copy_count; i++)
		pool_free(&plan->copies[i].pool);
	plan_free_late(plan);
	pool_free(&plan->pool);
}

struct strings plan_suspect_folders(struct plan *plan)
{
	struct strings folders = { 0 };
	for (size_t i = 0; i < plan->writable.count; i++)
		strings_add(&plan->pool, &folders, plan->writable.items[i]);
	if (paths_could_be_workspace(plan->cwd, plan->real_home))
		strings_add(&plan->pool, &folders, plan->cwd);
	paths_add_projects(&plan->pool, plan->workspace ?: plan->cwd, plan->real_home, &folders);
	return folders;
}

const struct step *plan_step_at(const struct plan *plan, const char *path)
{
	const struct step *found = NULL;
	for (size_t i = 0; i < plan->layout.count; i++) {
		const struct step *step = &plan->layout.steps[i];
		if (step->kind == STEP_PIN || !path_within(path, step->path))
			continue;
		bool gives_way = found && found->requested && same(found->path, step->path) &&
				 !step_is_cover(step);
		if (!found || (path_within(step->path, found->path) && !gives_way))
			found = step;
	}
	return found;
}
