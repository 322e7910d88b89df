/* What root or a service leaves in a shared folder has an owner that the user can't act as. */
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/tree.h"
#include "init/notify.h"
#include "supervisor/write_back.h"

struct walk {
	const struct identity *identity;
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
	if ((st.st_uid != walk->identity->uid || st.st_gid != walk->identity->gid) &&
	    clock_ns(st.st_ctim) >= walk->since_ns)
		walk->is_partial |= fchownat(fd, "", walk->identity->uid, walk->identity->gid,
					     AT_EMPTY_PATH) < 0 &&
				    errno != EPERM && errno != EROFS && errno != EOVERFLOW;
	if (!S_ISDIR(st.st_mode))
		return;
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 };
	walk->is_partial |= depth == TREE_DEPTH_MAX || tree_list(&pool, fd, &names) == -ENOMEM;
	for (size_t i = 0; i < names.count; i++)
		give_back(walk, fd, names.items[i], depth + 1);
}

void write_back_owners(const struct plan *plan, const int *handles, struct timespec started_at,
		       struct result *result)
{
	if (!plan->identity.ids.has_range ||
	    (plan->writable.count == 0 && plan->policy->keeps.count == 0))
		return;
	pid_t child = fork();
	if (child == 0) {
		struct walk walk = { &plan->identity, clock_ns(started_at) };
		if (notify_imitate(handles, &plan->identity) < 0)
			_exit(1);
		for (size_t i = 0; i < plan->layout.count; i++)
			if (step_is_writable_share(&plan->layout.steps[i]) ||
			    (plan->layout.steps[i].kind == STEP_KEPT && !plan->lasting_folder))
				give_back(&walk, AT_FDCWD, plan->layout.steps[i].path, 0);
		_exit(walk.is_partial);
	}
	int status = child < 0;
	while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
		continue;
	if (status != 0)
		result_deny(
			result, "reported", plan_project(plan),
			"some files that root made in the shared folders may still have an owner from the sandbox");
}
