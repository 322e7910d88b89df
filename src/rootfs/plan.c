#include "rootfs/plan.h"

#include <linux/magic.h>
#include <sha2.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "init/mounts.h"
#include "init/stack.h"
#include "rootfs/image_lookup.h"
#include "rootfs/system_copy/system_copy.h"

#ifndef FUSE_SUPER_MAGIC /* before Linux 5.17 */
#define FUSE_SUPER_MAGIC 0x65735546
#endif

#define SETUP_FORMAT_VERSION 1
#define YAMA_NO_ATTACH '3'

/* sudo's tracer copies the host's files up. It has no part in a guest. */
static bool can_trace(const struct plan *plan)
{
#if defined(__x86_64__)
	char scope[8] = "";
	read_small(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", scope, sizeof(scope));
	return plan->policy->tier == TIER_PROCESS && scope[0] != YAMA_NO_ATTACH;
#else
	(void)plan;
	return false;
#endif
}

/* A lent /usr is two overlays deep, which is all that the kernel allows. */
static bool can_lend_as_user(struct plan *plan)
{
	struct statfs fs;
	const char *store;
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, "/usr", O_PATH | O_DIRECTORY);
	return fd >= 0 && fstatfs(fd, &fs) == 0 && fs.f_type != OVERLAYFS_SUPER_MAGIC &&
	       fs.f_type != FUSE_SUPER_MAGIC && can_trace(plan) &&
	       plan_find_store(&plan->pool, plan, &store, &(struct error){ 0 }) == 0 &&
	       !path_within(store, "/usr") && !path_within(plan->host.real_home, "/usr");
}

/* Lending the host's /usr spares the copy. Root can show its files with the sandbox's ids. */
static bool can_lend_usr(struct plan *plan)
{
	if (mount_lies_beneath("/usr"))
		return false;
	if (!plan->identity.by_root)
		return can_lend_as_user(plan);
	AUTO_CLOSE int fd = plan->ids.has_range
				    ? stack_clone_shifted(&plan->ids, "/usr", &(struct error){ 0 })
				    : -1;
	return fd >= 0;
}

static int find_copy(struct plan *plan, bool may_make, enum system_copy_kind kind,
		     const char **copy, struct error *err)
{
	return plan_find_system_copy(plan, may_make, kind, copy, err) < 0
		       ? error_prefix(err, plan->policy->sudo ? "--sudo" : "--setup")
		       : 0;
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
	if (find_copy(plan, may_make, root->lends_usr ? SYSTEM_COPY_BARE : SYSTEM_COPY_WHOLE, &copy,
		      err) < 0)
		return err->code;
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
	if (!root->is_found &&
	    (find_lowers(plan, may_make, err) < 0 || pool_check(&plan->pool, err) < 0))
		return err->code;
	root->is_found = true;
	if (!root->lends_usr || plan->identity.by_root || root->usr_outline)
		return 0;

	/* It must fit the host's /usr as that is now, so no lasting sandbox keeps its first one. */
	const char *outline;
	if (find_copy(plan, may_make, SYSTEM_COPY_OUTLINE, &outline, err) < 0)
		return err->code;
	root->usr_outline = outline;
	return 0;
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
