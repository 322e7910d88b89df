#include "plan/stages.h"

#include "base/host.h"
#include "base/path.h"
#include "net/plan.h"
#include "plan/core/tier.h"
#include "plan/inherit/inherit.h"
#include "plan/parts.h"
#include "plan/shared_files.h"
#include "policy/paths.h"
#include "rootfs/etc_copy.h"
#include "rootfs/plan.h"
#include "rootfs/steps.h"
#include "rootfs/system.h"

/* Room for hutch's own files, and for a write to pass --disk so that we see it did. */
#define TEMP_SLACK_BYTES MIB

static uint64_t temp_bytes(const struct policy *policy)
{
	uint64_t disk = policy->limits[LIMIT_DISK];
	if (disk == LIMIT_DEFAULT)
		return host_ram_bytes() / LIMITS_DEFAULT_TEMP_SHARE_OF_RAM;
	return disk == LIMIT_NONE ? 0 : disk + TEMP_SLACK_BYTES;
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

static void find_host(struct plan *plan)
{
	struct plan_host *host = &plan->host;
	host->cwd = paths_cwd(&plan->pool);
	host->home = paths_home(&plan->pool);

	struct resolved home;
	resolve_path(&plan->pool, host->home, &home);
	host->real_home = plan->home = home.path;
	if (plan->policy->user)
		plan->home = path_join(&plan->pool, "/home", plan->policy->user);
	else
		plan_add_links(plan, &home, FROM("home"));
	host->state_folder = paths_state_folder(&plan->pool, host->real_home);
}

int plan_begin(struct plan *plan, const struct policy *policy, struct error *err)
{
	*plan = (struct plan){ .policy = policy, .layout.temp_bytes = temp_bytes(policy) };
	const struct tier_operations *tier = plan->tier.operations = tier_operations(policy->tier);
	if (!tier)
		return refuse_as(err, ERROR_UNSUPPORTED,
				 "this hutch was built without --isolation %s",
				 policy_tier(policy)->name);
	if (!(plan->draft = pool_alloc(&plan->pool, sizeof(*plan->draft))))
		return pool_check(&plan->pool, err);

	find_host(plan);
	if (plan_workspace(plan, err) < 0 || plan_grants(plan, err) < 0 ||
	    choose_identity(plan, err) < 0)
		return err->code;
	if (plan_has_rootfs(plan))
		plan->ids = ids_find();
	plan->identity.has_sudo = policy->sudo;
	plan->identity.ids = policy->sudo ? plan->ids : (struct ids){ 0 };
	return tier->plan_begin ? tier->plan_begin(plan, err) : 0;
}

int plan_read_variables(struct plan *plan, struct error *err)
{
	return plan_given_variables(plan, err);
}

/* Arranges the system's steps by themselves, and then adds them to the others. */
int plan_base(struct plan *plan, struct error *err)
{
	int status = plan_has_rootfs(plan) ? plan_find_root(plan, false, err) : 0;
	if (status == -ENOENT)
		plan_notice(plan, "the root is not shown in full until a run has made it: %s",
			    err->text);
	else if (status < 0)
		return status;

	struct layout others = plan->layout, *base = &plan->draft->base;
	plan->layout = (struct layout){ .temp_bytes = others.temp_bytes,
					.is_lasting = plan->lasting.folder };
	plan_system(plan);
	plan_host_names(plan);
	if (plan_has_rootfs(plan))
		plan_stacks(plan);
	else if (policy_tier(plan->policy)->has_namespaces && plan_etc_copy(plan, err) < 0)
		return err->code;
	if (plan->tier.operations->plan_base)
		plan->tier.operations->plan_base(plan);
	if (pool_check(&plan->pool, err) < 0 || plan_settle(plan, err) < 0)
		return err->code;

	*base = plan->layout;
	plan->layout = others;
	for (size_t i = 0; i < base->count; i++) {
		base->steps[i].is_base = true;
		plan_add(plan, base->steps[i]);
	}
	return pool_check(&plan->pool, err);
}

static void add_own_files(struct plan *plan)
{
	plan_add_file(plan, PLAN_GUIDE_FOLDER "/README", "", FROM_SYSTEM);
	if (plan->lasting.folder)
		plan_add_file(plan, PLAN_STAND_IN, PLAN_STAND_IN "\n", FROM_SYSTEM);
	if (plan->draft->result_path)
		plan_protect(plan, plan->draft->result_path, FROM_RESULT);
}

static int plan_envd(struct plan *plan, struct error *err)
{
	const char *path;
	struct resolved program;
	if (plan_find_helper(&plan->pool, &(struct strings){ 0 }, "hutch-envd", &path, err) < 0)
		return err->code;
	resolve_path(&plan->pool, path, &program);
	plan_add_share(plan, &program,
		       (struct step){ .path = PLAN_ENVD, .origin = FROM_SYSTEM, .as_owner = true });
	return 0;
}

static int survey(struct plan *plan, struct error *err)
{
	return plan_survey(plan, false, err);
}

static int add_tier_shares(struct plan *plan, struct error *err)
{
	const struct tier_operations *tier = plan->tier.operations;
	return tier->plan_shares ? tier->plan_shares(plan, err) : 0;
}

/* For a layout that is settled, and has no covers yet. */
static void save_mounts(struct plan *plan)
{
	struct plan_lasting *lasting = &plan->lasting;
	const struct guarded *guarded = &plan->guarded;
	for (size_t i = 0; i < plan->layout.count; i++)
		layout_add(&plan->pool, &lasting->mounts, plan->layout.steps[i]);
	lasting->fixed = pool_alloc(&plan->pool, guarded->guard_count * sizeof(struct guard) + 1);
	for (size_t i = 0; lasting->fixed && i < guarded->guard_count; i++)
		if (!guarded->guards[i].is_surveyed)
			lasting->fixed[lasting->fixed_count++] = guarded->guards[i];
}

static int check_root(struct plan *plan, struct error *err)
{
	if (plan->layout.steps[0].kind != STEP_STACK)
		return refuse(
			err, "the host's / can't be shared when the sandbox has a root of its own");
	return 0;
}

static bool keeps_base(const struct plan *plan)
{
	size_t kept = 0;
	const struct step *steps = plan->layout.steps;
	for (size_t i = 0; i < plan->layout.count; i++)
		kept += steps[i].is_base && steps[steps[i].outer].is_base;
	return kept == plan->draft->base.count && !plan_has_rootfs(plan);
}

static int finish(struct plan *plan, struct error *err)
{
	const struct tier_operations *tier = plan->tier.operations;
	plan->layout.is_lasting = plan->lasting.folder;
	plan->layout.is_nested = plan->policy->nested;
	plan->layout.keeps_base = keeps_base(plan);
	return tier->plan_finish ? tier->plan_finish(plan, err) : 0;
}

/* One part of a plan. It has either function. */
/* NOLINTNEXTLINE(*.Padding): this order reads best in rows */
struct part {
	const char *name;
	bool is_needed;
	int (*try_add)(struct plan *plan, struct error *err);
	void (*add)(struct plan *plan);
	bool is_surveyed; /* a lasting sandbox looks for its guards afresh before each command */
};

int plan_complete(struct plan *plan, struct error *err)
{
	const struct policy *policy = plan->policy;
	const struct network_policy *network = &policy->network;
	bool is_lasting = plan->lasting.folder;
	const struct part parts[] = {
		{ "repository", true, .add = plan_find_repository, .is_surveyed = true },
		{ "--hide", true, plan_hides, .is_surveyed = true },
		{ "git's config", true, .add = plan_personal_git, .is_surveyed = true },
		{ "state folder", true, plan_hide_own_state },
		{ "--cow", policy->cow, plan_check_layers },
		{ "--protect", policy->protects.count > 0, plan_protects, .is_surveyed = true },
		{ "given variables", true, plan_given_variables },
		{ "lent logins", network->secret_count > 0, plan_find_logins },
		{ "network", network_is_used(network) || network->pin_count > 0 || is_lasting,
		  plan_network },
		{ "--keep", policy->keeps.count > 0, plan_kept },
		{ "--sudo", policy->sudo, plan_sudo },
		{ "envd", is_lasting, plan_envd },
		{ "home", true, .add = plan_home },
		{ "account", true, .add = plan_account },
		{ "certificates", true, .add = plan_protect_trust },
		{ "toolchains", policy_brings_tools(policy), .add = plan_toolchains },
		{ "--gpu", policy->gpu, plan_gpu },
		{ "--file", policy->files.count > 0, .add = plan_files },
		{ "package files", policy_brings_tools(policy), .add = plan_package_files },
		{ "--inherit", true, plan_inherit },
		{ "--ssh", network_lends_agent(network), plan_ssh },
		{ "own files", true, .add = add_own_files },
		{ "settings", true, .add = plan_settings, .is_surveyed = true },
		{ "survey", true, survey, .is_surveyed = true },
		{ "hidden in /etc", plan->draft->etc_copy, plan_etc_hides },
		{ "tier's shares", true, add_tier_shares },
		{ "shared files", policy->grant_count > 0, .add = plan_shared_files },

		/* From here on, the layout is arranged. */
		{ "mounts", true, plan_settle },
		{ "lasting mounts", is_lasting, .add = save_mounts },
		{ "covers", true, plan_lay_guards },
		{ "places of --file", policy->files.count > 0, plan_check_files },
		{ "root", plan_has_rootfs(plan), check_root },
		{ "environment", true, .add = plan_environment },
		{ "--secret", network->secret_count > 0, plan_secrets },
		{ "git's credentials", network->secret_count > 0, .add = plan_git_credentials },
		{ "registries", network->secret_count > 0, .add = plan_registries },
		{ "package variables", policy_brings_tools(policy), .add = plan_package_variables },
		{ "git's ignores", true, .add = plan_git_ignores },
		{ "guide", true, .add = plan_guide },
		{ "tier", true, finish },
	};
	for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
		if (!part->is_needed)
			continue;
		plan->draft->is_surveying = part->is_surveyed;
		if (part->add)
			part->add(plan);
		if ((part->try_add && part->try_add(plan, err) < 0) ||
		    pool_check(&plan->pool, err) < 0)
			return err->code;
		debug_log_step(plan->draft->debug, "plan", part->name);
	}
	return 0;
}

/* A layer is mounted after the mounts are saved. */
static void note_layer(struct step *mount, const struct layout *layout)
{
	for (const struct step *step = layout->steps; step < layout->steps + layout->count;
	     step++) {
		if ((step->is_layered || step->is_overlay) && step->kind == mount->kind &&
		    same(step->path, mount->path)) {
			mount->layer = step->layer;
			mount->sealed = step->sealed;
			mount->is_overlay = step->is_overlay;
		}
	}
}

const struct plan *plan_freeze(struct plan *plan)
{
	for (size_t i = 0; i < plan->lasting.mounts.count; i++)
		note_layer(&plan->lasting.mounts.steps[i], &plan->layout);
	plan->draft = NULL;
	return plan;
}

int plan_list_kept(struct plan *plan, const struct policy *policy, struct strings *paths,
		   struct error *err)
{
	if (plan_begin(plan, policy, err) < 0)
		return err->code;
	plan->lasting.folder = ""; /* for which a path to hide need not exist */
	if (plan_hides(plan, err) < 0 || plan_hide_own_state(plan, err) < 0 ||
	    plan_protects(plan, err) < 0)
		return err->code;
	plan_given_variables(plan, &(struct error){ 0 });
	*paths = plan->guarded.missing;
	for (size_t i = 0; i < plan->guarded.guard_count; i++)
		if (plan->guarded.guards[i].kind != STEP_PIN)
			strings_add(&plan->pool, paths, plan->guarded.guards[i].path);
	for (const struct step *step = plan->layout.steps;
	     step < plan->layout.steps + plan->layout.count; step++)
		if (step->kind == STEP_SHARE && step->requested && !step->writable)
			strings_add(&plan->pool, paths, step->source);
	return pool_check(&plan->pool, err);
}
