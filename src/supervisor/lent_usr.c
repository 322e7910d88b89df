#include "supervisor/lent_usr.h"

#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/helper.h"
#include "base/path.h"
#include "changes/mount/renames.h"
#include "rootfs/sudo/copy_up.h"

struct request {
	const struct handles *handles;
	const struct identity *identity;
	char path[PATH_MAX + 1];
};

static int copy_from_inside(void *context, struct error *err)
{
	const struct request *request = context;
	(void)err;
	int status = notify_imitate(request->handles, request->identity);
	if (status == 0)
		copy_up_unmapped(request->path);
	return status;
}

void lent_usr_prepare_rename(const struct seccomp_notif *call, const struct handles *handles,
			     const struct identity *identity)
{
	AUTO_POOL struct pool pool = { 0 };
	bool is_exchange = call->data.nr == SYS_renameat2 && call->data.args[4] & RENAME_EXCHANGE;
	for (size_t i = 0; i < (is_exchange ? 2 : 1); i++) {
		struct request request = { handles, identity };
		AUTO_CLOSE int fd = renames_open_inside(
			handles->root_fd, renames_read_operand(&pool, call, handles, i),
			O_NOFOLLOW);
		if (fd >= 0 &&
		    readlink(pool_printf(&pool, "/proc/self/fd/%d", fd), request.path, PATH_MAX) >
			    0 &&
		    path_within(request.path, "/usr") &&
		    notify_is_pending(handles->listener_fd, call))
			helper_run((struct helper){ copy_from_inside, &request },
				   &(struct error){ 0 });
	}
}
