#include "plan/core/plan.h"

#include <limits.h>
#include <sha2.h>
#include <unistd.h>

#include "base/path.h"
#include "policy/paths.h"

#define DIGEST_DIGITS 32

const struct step *layout_step_at(const struct layout *layout, const char *path)
{
	const struct step *found = NULL;
	for (size_t i = 0; i < layout->count; i++) {
		const struct step *step = &layout->steps[i];
		if (step->kind == STEP_PIN || !path_within(path, step->path))
			continue;
		bool gives_way = found && found->requested && same(found->path, step->path) &&
				 !step_is_cover(step);
		if (!found || (path_within(step->path, found->path) && !gives_way))
			found = step;
	}
	return found;
}

bool plan_is_shared(const struct plan *plan, const char *path)
{
	for (size_t i = 0; i < plan->layout.count; i++)
		if (plan->layout.steps[i].kind == STEP_SHARE &&
		    path_within(path, plan->layout.steps[i].source))
			return true;
	return false;
}

struct strings plan_suspect_folders(struct pool *pool, const struct plan *plan)
{
	struct strings folders = { 0 };
	for (size_t i = 0; i < plan->writable.count; i++)
		strings_add(pool, &folders, plan->writable.items[i]);
	if (paths_could_be_workspace(plan->host.cwd, plan->host.real_home))
		strings_add(pool, &folders, plan->host.cwd);
	paths_add_projects(pool, plan->workspace ?: plan->host.cwd, plan->host.real_home, &folders);
	return folders;
}

int plan_find_store(struct pool *pool, const struct plan *plan, const char **folder,
		    struct error *err)
{
	struct resolved place;
	resolve_path(pool, plan->host.state_folder, &place);
	*folder = place.path;
	const char *link = resolved_link_in(&place, &plan->writable);
	return link ? refuse(err,
			     "the way to %s leads through %s, a link that the command could change",
			     plan->host.state_folder, link)
		    : pool_check(pool, err);
}

/* Helpers are found from hutch's own place, as they are built or installed, and never through PATH.
 */
static const char *const PLACES[] = { "", "../libexec/hutch/" };

int plan_find_helper(struct pool *pool, const struct strings *writable, const char *name,
		     const char **path, struct error *err)
{
	char self[PATH_MAX] = { 0 };
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return fail(err, -errno, "find hutch's own program");
	const char *folder = path_parent(pool, self);
	struct resolved program;
	for (size_t i = 0; i < COUNT_OF(PLACES); i++) {
		if (resolve_from(pool, folder, pool_printf(pool, "%s%s", PLACES[i], name),
				 &program) < 0)
			continue;

		/* Where the command could replace hutch itself, there is nothing left to guard. */
		*path = program.path;
		if (path_holder(self, writable) ||
		    !(path_holder(program.path, writable) || resolved_link_in(&program, writable)))
			return 0;
		return refuse(
			err,
			"the command could replace %s, which runs outside the sandbox. Share less, or install hutch elsewhere",
			program.path);
	}
	return refuse_as(
		err, ERROR_UNSUPPORTED,
		"this needs %s, which is neither in %s nor in %s/libexec/hutch. 'make install' puts it there",
		name, folder, path_parent(pool, folder));
}

const char *plan_digest(struct pool *pool, const struct strings *parts)
{
	SHA2_CTX context;
	char hex[SHA256_DIGEST_STRING_LENGTH];
	SHA256Init(&context);
	for (size_t i = 0; i < parts->count; i++)
		SHA256Update(&context, (const uint8_t *)parts->items[i],
			     strlen(parts->items[i]) + 1);
	return pool_copy(pool, SHA256End(&context, hex), DIGEST_DIGITS);
}

struct strings plan_list_layers(struct pool *pool, const struct plan *plan, int landlock_abi,
				bool has_terminal)
{
	static const char *const NAMESPACES[] = {
		"user-namespace", "mount-namespace", "pid-namespace",    "network-namespace",
		"ipc-namespace",  "uts-namespace",   "cgroup-namespace",
	};
	static const char *const ALWAYS[] = { "no-capabilities", "no-new-privs", "seccomp" };
	const struct tier_abilities *tier = policy_tier(plan->policy);
	struct strings layers = { 0 };
	for (size_t i = 0; tier->has_namespaces && i < COUNT_OF(NAMESPACES); i++)
		strings_add(pool, &layers, NAMESPACES[i]);
	for (size_t i = 0; i < COUNT_OF(ALWAYS); i++)
		strings_add(pool, &layers, ALWAYS[i]);
	if (landlock_abi > 0 && policy_uses_landlock(plan->policy))
		strings_add(pool, &layers, "landlock");
	if (plan->policy->apparmor.count > 0)
		strings_add(pool, &layers, "apparmor");
	for (size_t i = 0; i < plan->tier.layers.count; i++)
		strings_add(pool, &layers, plan->tier.layers.items[i]);
	if (has_terminal)
		strings_add(pool, &layers, "pty");
	return layers;
}

void plan_free(const struct plan *plan)
{
	for (size_t i = 0; i < plan->root.copy_count; i++)
		close(plan->root.copy_fds[i]);
	struct pool pool = plan->pool;
	pool_free(&pool);
}
