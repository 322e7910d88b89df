#include "supervisor/scratch.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/helper.h"
#include "base/path.h"
#include "init/notify.h"
#include "supervisor/supervisor.h"

struct writing {
	const struct supervisor *supervisor;
	const struct strings *files;
};

/* Through the scratch tmpfs, since the guide's folder is read-only in the view. The other is the
 * sandbox's to change. */
static int write_from_inside(const void *argument, struct error *err)
{
	const struct writing *writing = argument;
	const int *handles = writing->supervisor->handles;
	if (notify_imitate(handles, &writing->supervisor->plan.identity) < 0)
		return fail(err, -EPERM, "enter the sandbox");
	for (size_t i = 0; i + 1 < writing->files->count; i += 2) {
		const char *path = writing->files->items[i], *text = writing->files->items[i + 1];
		const char *folder = path_within(path, PLAN_GUIDE_FOLDER) ? PLAN_GUIDE_SOURCE
									  : &PLAN_GIT_COPIES[1];
		mkdirat(handles[READY_SCRATCH], folder, 0755);
		AUTO_CLOSE int folder_fd =
			open_exact(handles[READY_SCRATCH], folder, O_PATH | O_DIRECTORY);
		unlinkat(folder_fd, path_name(path), 0);
		AUTO_CLOSE int fd = folder_fd < 0 ? folder_fd
						  : create_exact(folder_fd, path_name(path),
								 O_WRONLY | O_EXCL, 0644);
		int status = fd < 0 ? fd : write_all(fd, text, strlen(text));
		if (status < 0)
			return fail(err, status, "write %s in the sandbox", path);
	}
	return 0;
}

int scratch_write_files(const struct supervisor *supervisor, const struct strings *files,
			struct error *err)
{
	return files->count > 0
		       ? helper_run(write_from_inside, &(struct writing){ supervisor, files }, err)
		       : 0;
}
