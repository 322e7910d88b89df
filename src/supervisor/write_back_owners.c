/* What root or a service leaves in a shared folder has an owner that the user can't act as. */

#include <unistd.h>

#include "base/clock.h"
#include "base/helper.h"
#include "base/tree.h"
#include "init/notify.h"
#include "supervisor/write_back.h"

struct walk {
	const struct plan *plan;
	const struct handles *handles;
	int64_t since_ns;
	bool is_partial;
};

/* An older file is not the sandbox's doing. The kernel refuses those of ids that it doesn't have.
 */
static void give_back(struct walk *walk, int folder_fd, const char *name, int depth)
{
	struct stat st;
	AUTO_CLOSE int fd = open_exact(folder_fd, name, O_PATH | O_NOFOLLOW);
	if (fd < 0 || fstat(fd, &st) < 0) {
		walk->is_partial |= fd != -ENOENT && fd != -EACCES;
		return;
	}
	if ((st.st_uid != walk->plan->identity.uid || st.st_gid != walk->plan->identity.gid) &&
	    clock_ns(st.st_ctim) >= walk->since_ns)
		walk->is_partial |= fchownat(fd, "", walk->plan->identity.uid,
					     walk->plan->identity.gid, AT_EMPTY_PATH) < 0 &&
				    errno != EPERM && errno != EROFS && errno != EOVERFLOW;
	if (!S_ISDIR(st.st_mode))
		return;
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	walk->is_partial |= depth == TREE_DEPTH_MAX || tree_list(&pool, fd, &names) == -ENOMEM;
	for (size_t i = 0; i < names.count; i++)
		give_back(walk, fd, names.items[i], depth + 1);
}

static int give_all_back(void *context, struct error *err)
{
	struct walk *walk = context;
	const struct plan *plan = walk->plan;
	if (notify_imitate(walk->handles, &plan->identity) < 0)
		return fail(err, -EPERM, "enter the sandbox");
	for (const struct step *step = plan->layout.steps;
	     step < plan->layout.steps + plan->layout.count; step++)
		if (step_is_writable_share(step) ||
		    (step->kind == STEP_KEPT && !plan_own_layer(plan)))
			give_back(walk, AT_FDCWD, step->path, 0);
	return walk->is_partial;
}

void write_back_owners(const struct plan *plan, const struct handles *handles, int64_t since_ns,
		       struct result *result)
{
	if (!plan->identity.ids.has_range ||
	    (plan->writable.count == 0 && plan->policy->keeps.count == 0))
		return;
	struct walk walk = { plan, handles, since_ns };
	if (helper_run((struct helper){ give_all_back, &walk }, &(struct error){ 0 }) != 0)
		result_deny(
			result, ACTION_REPORTED, plan_project(plan),
			"some files that root made in the shared folders may still have an owner from the sandbox");
}
