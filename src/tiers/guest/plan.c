/* What a plan has besides when its tier has a guest: the engine root, and how the guest mounts the
 * view.
 */
#include "tiers/guest/plan.h"

#include "init/engine.h"
#include "init/sudo.h"
#include "plan/core/builder.h"

#define SHIM_LIBRARY "hutch-shim.so"
#define SHIM_PATH PLAN_GUIDE_FOLDER "/" SHIM_LIBRARY

static const char *const GUESTS_OWN[] = { "/dev", "/proc", "/sys" };

static bool is_guests_own(const char *path)
{
	return path_holder(path,
			   &(struct strings){ (const char **)GUESTS_OWN, COUNT_OF(GUESTS_OWN) });
}

int plan_find_engine(struct plan *plan, struct error *err)
{
	const struct policy *policy = plan->policy;
	for (size_t i = 0; i < plan->layout.count; i++) {
		const struct step *step = &plan->layout.steps[i];
		if (step->kind == STEP_SHARE && is_guests_own(step->path))
			return refuse(
				err,
				"--isolation %s can't share %s: the guest has its own /dev, /proc and /sys",
				tier_name(policy->tier), step->path);
	}
	if (engine_find(&plan->pool, policy->tier, &plan->guest, err) < 0 ||
	    (policy->tier == TIER_VM && !policy->emulates_vm && engine_check_kvm(err) < 0))
		return err->code;
	for (size_t i = 0; i < GUEST_PATH_COUNT; i++) {
		struct resolved file;
		const char *path = plan->guest.paths[i];
		if (path && resolve_path(&plan->pool, path, &file) == 0 &&
		    (path_holder(file.path, &plan->writable) ||
		     resolved_link_in(&file, &plan->writable)))
			return refuse(
				err,
				"the command could replace %s, which is part of its boundary. Share less",
				path);
	}
	return plan_find_helper(&plan->pool, &plan->writable, GUEST_PROGRAM,
				&plan->guest.paths[GUEST_AGENT], err)
		       ?: plan_find_helper(&plan->pool, &plan->writable, ENGINE_PROGRAM,
					   &plan->engine_path, err);
}

/* A sealed folder with nothing in it would be left out. */
void plan_guests_folders(struct plan *plan)
{
	for (size_t i = 0; i < COUNT_OF(GUESTS_OWN); i++) {
		plan_add(plan, (struct step){ STEP_SEALED, GUESTS_OWN[i],
					      pool_printf(&plan->pool, "empty%zu", i),
					      .origin = "system" });
		plan_add_file(plan, path_join(&plan->pool, GUESTS_OWN[i], ".empty"), "", "system");
	}
}

bool plan_is_left_to_guest(const struct plan *plan, const char *path)
{
	return tier_has_guest(plan->policy->tier) && is_guests_own(path);
}

static int share_at(struct plan *plan, const char *source, const char *path, struct error *err)
{
	struct resolved file;
	int status = resolve_path(&plan->pool, source, &file);
	if (status < 0)
		return fail(err, status, "find %s", source);
	if (path_holder(file.path, &plan->hidden))
		return refuse(err, "--isolation %s needs %s, which is hidden",
			      tier_name(plan->policy->tier), source);
	plan_add_share(plan, &file,
		       (struct step){ .path = path,
				      .origin = "--isolation",
				      .as_owner = !S_ISDIR(file.st.st_mode) });
	return 0;
}

int plan_guest(struct plan *plan, struct error *err)
{
	const struct policy *policy = plan->policy;
	if (policy->tier == TIER_VM && policy->sudo)
		return share_at(plan, plan->guest.paths[GUEST_MODULES], GUEST_MODULES_PATH, err);
	if (policy->tier != TIER_GVISOR)
		return 0;
	const char *library;
	plan_add_file(plan, "/etc/ld.so.preload", SHIM_PATH "\n", "system");
	plan_add_file(plan, ENGINE_PINS, "", "system");
	plan_add_file(plan, ENGINE_PINS ".d/.empty", "", "system");
	return share_at(plan, plan->guest.paths[GUEST_AGENT], GUEST_PATH, err)
		       ?: plan_find_helper(&plan->pool, &plan->writable, SHIM_LIBRARY, &library, err)
		       ?: share_at(plan, library, SHIM_PATH, err);
}

static enum guest_mount guest_mount_of(const struct plan *plan, const struct step *step,
				       enum guest_mount outer)
{
	if (step->kind == STEP_FILE || step->kind == STEP_LINK || step_is_cover(step))
		return outer == GUEST_MOUNT_TEMP ? GUEST_MOUNT_LIVE : outer;
	if (step->kind == STEP_PRIVATE)
		return plan->policy->sudo && same(step->origin, "system") ? GUEST_MOUNT_TEMP
									  : GUEST_MOUNT_LIVE;
	bool is_fixed = step->kind == STEP_STACK ||
			(!step->writable && !same(step->path, PLAN_GUIDE_FOLDER) &&
			 listed((const char *const[]){ "system", "toolchain", "--isolation", NULL },
				step->origin));
	return is_fixed ? GUEST_MOUNT_CACHED : GUEST_MOUNT_LIVE;
}

static void list_guest_mounts(struct plan *plan)
{
	const struct layout *layout = &plan->layout;
	enum guest_mount *guest_mounts =
		pool_alloc(&plan->pool, layout->count * sizeof(*guest_mounts));
	for (size_t i = 0; guest_mounts && i < layout->count; i++) {
		const struct step *step = &layout->steps[i];
		enum guest_mount outer = i > 0 ? guest_mounts[step->outer] : GUEST_MOUNT_CACHED;
		guest_mounts[i] = guest_mount_of(plan, step, outer);
		/* What is shared stays as it is shared, so it can't be part of root's overlay. */
		bool is_apart = guest_mounts[i] != outer || outer == GUEST_MOUNT_TEMP ||
				(plan->policy->sudo && step->kind == STEP_SHARE);
		if (is_apart && !step_is_cover(step) && !is_guests_own(step->path))
			strings_add(&plan->pool, &plan->guest.lists[GUEST_MOUNTS],
				    pool_printf(&plan->pool, "%c%s", guest_mounts[i], step->path));
	}
}

/* The command's ids are not root's, so root makes it a device of its own; see machine.c. */
static void share_kvm(struct plan *plan)
{
	const struct identity *identity = &plan->identity;
	const char *store = "";
	plan_find_store(plan, &store, &(struct error){ 0 });
	plan->kvm_node = identity->by_root ? pool_printf(&plan->pool, "%s/" PLAN_MACHINES "/kvm-%u",
							 store, identity->host_uid)
					   : NULL;
	plan_add(plan, (struct step){ STEP_DEVICE, KVM_PATH, plan->kvm_node ?: KVM_PATH,
				      .trusted = !plan->kvm_node });
}

int plan_engine_root(struct plan *plan, struct error *err)
{
	const struct policy *policy = plan->policy;
	if (!tier_has_guest(policy->tier))
		return 0;
	list_guest_mounts(plan);
	struct layout view = plan->layout;
	view.has_guest = true;
	view.holds_pins = policy->tier == TIER_GVISOR;
	plan->layout = (struct layout){ .holds_pins = view.holds_pins };
	plan_system_of_engine_root(plan);
	plan_add(plan, (struct step){ STEP_SEALED, ENGINE_VIEW, "engine-view" });
	if (policy->tier == TIER_GVISOR)
		plan_add(plan, (struct step){ STEP_PRIVATE, "/tmp", "tmp-engine" });
	if (policy->tier == TIER_VM && !policy->emulates_vm)
		share_kvm(plan);
	if (policy->sudo)
		plan_add_file(plan, SUDO_NAMESPACE_PATH, "", "system");
	int status = share_at(plan, plan->engine_path, ENGINE_PATH, err);
	plan->engine_root = plan->layout;
	plan->layout = view;
	return status ?: pool_check(&plan->pool, err);
}
