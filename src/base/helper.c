#include "base/helper.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/affinity.h"

#define STACK_BYTES (32 * KIB)

struct call {
	helper_fn *job;
	const void *argument;
	struct error *err;
	int status;
	bool is_done;
};

static int run_call(void *context)
{
	struct call *call = context;
	call->status = call->job(call->argument, call->err);
	call->is_done = true;
	return 0;
}

int helper_run(helper_fn *job, const void *argument, struct error *err)
{
	struct call call = { .job = job, .argument = argument, .err = err };
	_Alignas(16) char stack[STACK_BYTES];
	struct affinity affinity;
	affinity_pin(&affinity);
	pid_t pid =
		clone(run_call, stack + sizeof(stack), CLONE_VM | CLONE_FILES | CLONE_VFORK, &call);
	int status = pid < 0 ? -errno : 0;
	while (pid > 0 && waitpid(pid, NULL, __WALL) < 0 && errno == EINTR)
		continue;
	affinity_restore(&affinity);
	if (status < 0)
		return fail(err, status, "start a helper process");
	return call.is_done ? call.status : refuse(err, "a helper process was killed");
}

bool helper_fill(int users_fd, void (*fill)(const void *argument, void *out), const void *argument,
		 void *out, size_t size)
{
	if (users_fd < 0) {
		fill(argument, out);
		return true;
	}
	char *shared =
		mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		return false;
	memcpy(shared, out, size);
	pid_t pid = fork();
	if (pid == 0) {
		if (setns(users_fd, CLONE_NEWUSER) == 0) {
			fill(argument, shared);
			shared[size] = true;
		}
		_exit(0);
	}
	while (pid > 0 && waitpid(pid, NULL, 0) < 0 && errno == EINTR)
		continue;
	bool is_done = shared[size];
	memcpy(out, shared, size);
	munmap(shared, size + 1);
	return is_done;
}
