/* What a plan has besides when its tier has a guest: the engine root, and how the guest mounts the
 * view.
 */
#include "tiers/guest/host.h"

#include "init/engine.h"
#include "init/sudo.h"
#include "rootfs/system.h"

static const char *const GUESTS_OWN[] = { "/dev", "/proc", "/sys" };

static bool is_guests_own(const char *path)
{
	return path_holder(path,
			   &(struct strings){ (const char **)GUESTS_OWN, COUNT_OF(GUESTS_OWN) });
}

const char *guest_find_program(const char *const *paths)
{
	struct stat st;
	while (*paths && !(stat(*paths, &st) == 0 && S_ISREG(st.st_mode) && (st.st_mode & S_IXOTH)))
		paths++;
	return *paths;
}

int guest_refuse_missing(const char *tier, const char *what, const char *package, struct error *err)
{
	refuse_as(err, ERROR_UNSUPPORTED, "--isolation %s needs %s, which is not installed", tier,
		  what);
	return error_advise(err, "On Debian and Ubuntu: sudo apt-get install %s", package);
}

static int check_paths(struct plan *plan, const struct guest_config *config, struct error *err)
{
	for (size_t i = 0; i < GUEST_PATH_COUNT; i++) {
		struct resolved file;
		const char *path = config->paths[i];
		if (path && resolve_path(&plan->pool, path, &file) == 0 &&
		    (path_holder(file.path, &plan->writable) ||
		     resolved_link_in(&file, &plan->writable)))
			return refuse(
				err,
				"the command could replace %s, which is part of its boundary. Share less",
				path);
	}
	return 0;
}

int guest_plan_begin(struct plan *plan,
		     int (*find)(struct pool *pool, struct guest_config *config, struct error *err),
		     struct error *err)
{
	struct pool *pool = &plan->pool;
	const char *tier = policy_tier(plan->policy)->name;
	for (size_t i = 0; i < plan->layout.count; i++) {
		const struct step *step = &plan->layout.steps[i];
		if (step->kind == STEP_SHARE && is_guests_own(step->path))
			return refuse(
				err,
				"--isolation %s can't share %s: the guest has its own /dev, /proc and /sys",
				tier, step->path);
	}

	struct guest_plan *guest = plan->tier.state = pool_alloc(pool, sizeof(*guest));
	if (!guest)
		return pool_check(pool, err);
	if (find(pool, &guest->config, err) < 0 || check_paths(plan, &guest->config, err) < 0 ||
	    plan_find_helper(pool, &plan->writable, pool_printf(pool, "hutch-%s-agent", tier),
			     &guest->config.paths[GUEST_AGENT], err) < 0)
		return err->code;
	strings_add(pool, &plan->tier.layers, tier);
	plan->tier.guide = GUEST_GUIDE;
	return plan_find_helper(pool, &plan->writable, pool_printf(pool, "hutch-%s-engine", tier),
				&guest->engine_path, err);
}

void guest_plan_base(struct plan *plan)
{
	struct layout *layout = &plan->layout;
	size_t kept = 0;
	for (size_t i = 0; i < layout->count; i++)
		if (!is_guests_own(layout->steps[i].path))
			layout->steps[kept++] = layout->steps[i];
	layout->count = kept;

	/* A sealed folder with nothing in it would be left out. */
	for (size_t i = 0; i < COUNT_OF(GUESTS_OWN); i++) {
		plan_add(plan, (struct step){ STEP_SEALED, GUESTS_OWN[i],
					      pool_printf(&plan->pool, "empty%zu", i),
					      .origin = FROM_SYSTEM });
		plan_add_file(plan, path_join(&plan->pool, GUESTS_OWN[i], ".empty"), "",
			      FROM_SYSTEM);
	}
}

int guest_plan_share(struct plan *plan, const char *source, const char *path, struct error *err)
{
	struct resolved file;
	int status = resolve_path(&plan->pool, source, &file);
	if (status < 0)
		return fail(err, status, "find %s", source);
	if (path_holder(file.path, &plan->draft->hidden))
		return refuse(err, "--isolation %s needs %s, which is hidden",
			      policy_tier(plan->policy)->name, source);
	plan_add_share(plan, &file,
		       (struct step){ .path = path,
				      .origin = FROM_TIER,
				      .as_owner = !S_ISDIR(file.st.st_mode) });
	return 0;
}

static enum guest_mount guest_mount_of(const struct plan *plan, const struct step *step,
				       enum guest_mount outer)
{
	if (step->kind == STEP_FILE || step->kind == STEP_LINK || step_is_cover(step))
		return outer == GUEST_MOUNT_TEMP ? GUEST_MOUNT_LIVE : outer;
	if (step->kind == STEP_PRIVATE)
		return plan->policy->sudo && step->origin.kind == ORIGIN_SYSTEM ? GUEST_MOUNT_TEMP
										: GUEST_MOUNT_LIVE;
	enum origin_kind kind = step->origin.kind;
	bool is_fixed =
		step->kind == STEP_STACK ||
		(!step->writable && !same(step->path, PLAN_GUIDE_FOLDER) &&
		 (kind == ORIGIN_SYSTEM || kind == ORIGIN_TOOLCHAIN || kind == ORIGIN_TIER));
	return is_fixed ? GUEST_MOUNT_CACHED : GUEST_MOUNT_LIVE;
}

static void list_guest_mounts(struct plan *plan, struct guest_config *config)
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
			strings_add(&plan->pool, &config->lists[GUEST_MOUNTS],
				    pool_printf(&plan->pool, "%c%s", guest_mounts[i], step->path));
	}
}

int guest_plan_finish(struct plan *plan, const struct step *extra, struct error *err)
{
	struct guest_plan *guest = plan->tier.state;
	list_guest_mounts(plan, &guest->config);
	struct layout view = plan->layout;
	view.has_guest = true;

	plan->layout = (struct layout){ .holds_pins = view.holds_pins };
	plan_system_of_engine_root(plan);
	plan_add(plan, (struct step){ STEP_SEALED, ENGINE_VIEW, "engine-view" });
	if (extra)
		plan_add(plan, *extra);
	if (plan->policy->sudo)
		plan_add_file(plan, SUDO_NAMESPACE_PATH, "", FROM_SYSTEM);
	int status = guest_plan_share(plan, guest->engine_path, ENGINE_PATH, err);
	plan->tier.engine_root = plan->layout;
	plan->layout = view;
	return status;
}
