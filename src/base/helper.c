#include "base/helper.h"

#include <sched.h>
#include <sys/wait.h>

#define STACK_BYTES (32 * KIB)

struct errand {
	helper_fn *job;
	const void *argument;
	struct error *err;
	int status;
	bool is_done;
};

static int run_errand(void *context)
{
	struct errand *errand = context;
	errand->status = errand->job(errand->argument, errand->err);
	errand->is_done = true;
	return 0;
}

int helper_run(helper_fn *job, const void *argument, struct error *err)
{
	struct errand errand = { .job = job, .argument = argument, .err = err };
	_Alignas(16) char stack[STACK_BYTES];
	pid_t pid = clone(run_errand, stack + sizeof(stack), CLONE_VM | CLONE_FILES | CLONE_VFORK,
			  &errand);
	if (pid < 0)
		return fail(err, -errno, "start a helper process");
	while (waitpid(pid, NULL, __WALL) < 0 && errno == EINTR)
		continue;
	return errand.is_done ? errand.status : refuse(err, "a helper process was killed");
}
