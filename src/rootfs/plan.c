#include "rootfs/plan.h"

#include <sha2.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/mounts.h"
#include "init/stack.h"
#include "rootfs/image_lookup.h"
#include "rootfs/system_copy/system_copy.h"

#define SETUP_FORMAT_VERSION 1

/* Root can lend the host's /usr as it is, and so spare the copy. */
static bool can_lend_usr(const struct plan *plan)
{
	AUTO_CLOSE int fd =
		plan->identity.by_root && plan->ids.has_range && !mount_lies_beneath("/usr")
			? stack_clone_shifted(&plan->ids, "/usr", &(struct error){ 0 })
			: -1;
	return fd >= 0;
}

static int find_lowers(struct plan *plan, bool may_make, struct error *err)
{
	const struct policy *policy = plan->policy;
	struct rootfs *root = &plan->root;
	if (policy->image) {
		struct image image = { 0 };
		int status = plan_find_image(plan, may_make,
					     policy->sudo || policy->setup.count > 0, &image, err);
		root->lowers = image.layers;
		root->env = image.env;
		return status < 0 ? error_prefix(err, "--image %s", policy->image) : 0;
	}
	const char *copy;
	root->lends_usr = can_lend_usr(plan);
	if (plan_find_system_copy(plan, may_make, !root->lends_usr, &copy, err) < 0)
		return error_prefix(err, policy->sudo ? "--sudo" : "--setup");
	strings_add(&plan->pool, &root->lowers, copy);
	return 0;
}

/* One project's commands must not prepare another's root, so the project is part of the name. */
static const char *name_setup(struct plan *plan)
{
	struct pool *pool = &plan->pool;
	const struct strings *lines = &plan->policy->setup;
	struct strings parts = { 0 };
	strings_add(pool, &parts, plan_project(plan));
	strings_add(pool, &parts, ids_tag(pool, &plan->ids));
	for (size_t i = 0; i < plan->root.lowers.count; i++)
		strings_add(pool, &parts, plan->root.lowers.items[i]);
	for (size_t i = 0; i < lines->count; i++) {
		strings_add(pool, &parts, lines->items[i]);
		for (size_t j = 0; j < plan->given.count; j++) {
			const char *setting = plan->given.items[j];
			if (strstr(lines->items[i],
				   pool_copy(pool, setting, strcspn(setting, "="))))
				strings_add(pool, &parts, setting);
		}
	}
	return pool_printf(pool, "%d-%s", SETUP_FORMAT_VERSION, plan_digest(pool, &parts));
}

int plan_find_root(struct plan *plan, bool may_make, struct error *err)
{
	struct rootfs *root = &plan->root;
	if (root->is_found)
		return 0;
	int status = find_lowers(plan, may_make, err) ?: pool_check(&plan->pool, err);
	root->is_found = status == 0;
	return status;
}

int plan_find_setup(struct plan *plan, struct error *err)
{
	const char *store;
	if (plan_find_store(&plan->pool, plan, &store, err) < 0)
		return err->code;
	plan->root.setup =
		pool_printf(&plan->pool, "%s/" PLAN_SETUPS "/%s", store, name_setup(plan));
	return pool_check(&plan->pool, err);
}
