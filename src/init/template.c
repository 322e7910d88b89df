#include "init/template.h"

#include <sched.h>

#include "base/fd.h"
#include "init/mounts.h"

#define POINT "root"

bool template_suits(const struct layout *layout)
{
	for (size_t i = 0; i < layout->count; i++)
		if (layout->steps[i].kind == STEP_FILE && layout->steps[i].outer == 0)
			return false;
	return layout->steps[0].kind == STEP_SEALED;
}

bool template_has_node(const struct layout *layout, const struct step *step)
{
	return !step_is_cover(step) && !step->in_host &&
	       (step->outer == 0 || step_has_underlay(&layout->steps[step->outer]));
}

bool template_has_mount(const struct layout *layout, const struct step *step)
{
	return step_is_plain_system_share(layout, step) ||
	       (step->kind == STEP_DEVICE && step->is_base && template_has_node(layout, step));
}

int template_copy(int template_fd)
{
	return mount_clone(template_fd, POINT, 0);
}

/* Other mount namespaces may copy a detached tree only if it began as a new file system. */
int template_make(int root_fd, struct error *err)
{
	AUTO_CLOSE int fd = mount_create("tmpfs", NULL, MOUNT_WRITABLE);
	AUTO_CLOSE int tree_fd = fd < 0 ? fd : mount_clone(root_fd, "", 0);
	if (tree_fd < 0 || mkdirat(fd, POINT, 0700) < 0)
		return fail(err, tree_fd < 0 ? tree_fd : -errno, "make a template");
	int status = mount_attach(tree_fd, fd, POINT);
	if (status == 0 && unshare(CLONE_NEWNS) < 0)
		status = -errno;
	AUTO_CLOSE int trial_fd = status ?: template_copy(fd);
	return trial_fd < 0 ? fail(err, trial_fd, "copy a template") : take_fd(&fd);
}
