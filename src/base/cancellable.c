#include "base/cancellable.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/signals.h"

#define CHECK_MS 5
#define GRACE_MS 2000

static void await(pid_t child)
{
	for (uint64_t kill_at_ms = 0; waitpid(child, NULL, WNOHANG) == 0;
	     clock_sleep_ms(CHECK_MS)) {
		if (kill_at_ms == 0 && signals_ask_to_end()) {
			kill(child, SIGTERM);
			kill_at_ms = clock_now_ms() + GRACE_MS;
		}
		if (kill_at_ms > 0 && clock_now_ms() >= kill_at_ms)
			kill(child, SIGKILL);
	}
}

int cancellable_run(int (*job)(void *context, struct error *err), void *context, struct error *err)
{
	struct error *report = mmap(NULL, sizeof(*report), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (report == MAP_FAILED)
		return fail(err, -errno, "prepare the sandbox's root");
	refuse(report, "the process that prepares the sandbox's root was killed");
	pid_t parent = getpid(), child = fork();
	if (child == 0) {
		sigset_t none;
		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
		if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 && getppid() == parent) {
			int status = job(context, err);
			*report = status < 0 ? *err : (struct error){ 0 };
		}
		_exit(0);
	}
	if (child < 0)
		fail(report, -errno, "prepare the sandbox's root");
	else
		await(child);
	*err = *report;
	munmap(report, sizeof(*report));
	return signals_ask_to_end() ? fail(err, -ECANCELED, "prepare the sandbox's root")
				    : err->code;
}
