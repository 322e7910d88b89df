#include "base/helper.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/affinity.h"
#include "base/clock.h"
#include "base/fd.h"

#define STACK_BYTES (32 * KIB)
#define CANCEL_CHECK_MS 5
#define CANCEL_GRACE_MS 2000

struct helper_report {
	bool is_done;
	int status;
	struct error error;
	char out[];
};

static int run_job(void *argument)
{
	const struct helper *helper = argument;
	struct helper_report *report = helper->report;
	report->status = helper->job(helper->context, &report->error);
	if (helper->out_size > 0)
		memcpy(report->out, helper->out, helper->out_size);
	report->is_done = true;
	return 0;
}

static void reap(pid_t pid)
{
	while (waitpid(pid, NULL, __WALL) < 0 && errno == EINTR)
		continue;
}

static int take_report(const struct helper_report *report, struct error *err)
{
	if (!report->is_done)
		return refuse(err, "a helper process was killed");
	if (report->status != 0) {
		/* A job that reads hostile bytes could have written anything here. */
		fail_saying(err, report->error.code, "%.*s", ERROR_TEXT_MAX - 1,
			    report->error.text);
		err->kind = report->error.kind;
		err->has_advice = memchr(&report->error.has_advice, 0, 1) == NULL;
	}
	return report->status;
}

static int run_as_vfork(struct helper *helper, struct error *err)
{
	_Alignas(16) char stack[STACK_BYTES];
	struct helper_report report = { 0 };
	struct affinity affinity;
	helper->report = &report;
	affinity_pin(&affinity);
	pid_t pid =
		clone(run_job, stack + sizeof(stack), CLONE_VM | CLONE_FILES | CLONE_VFORK, helper);
	int status = pid < 0 ? fail(err, -errno, "start a helper process") : 0;
	if (pid > 0)
		reap(pid);
	affinity_restore(&affinity);
	helper->report = NULL;
	return status ?: take_report(&report, err);
}

_Noreturn static void become_helper(struct helper *helper, pid_t parent)
{
	sigset_t none;
	sigemptyset(&none);
	if (helper->is_cancelled)
		sigprocmask(SIG_SETMASK, &none, NULL);

	/* The first process of a pid namespace sees no parent. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 &&
	    (getppid() == parent || getpid() == 1))
		run_job(helper);
	_exit(0);
}

int helper_start(struct helper *helper, struct error *err)
{
	size_t size = sizeof(struct helper_report) + helper->out_size;
	helper->report =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (helper->report == MAP_FAILED)
		return fail(err, -errno, "start a helper process");

	pid_t parent = getpid();
	if ((helper->pid = fork()) == 0)
		become_helper(helper, parent);
	if (helper->pid > 0)
		return 0;
	fail(err, -errno, "start a helper process");
	munmap(helper->report, size);
	return err->code;
}

static void reap_unless_cancelled(const struct helper *helper)
{
	AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, helper->pid, 0);
	for (uint64_t kill_at_ms = 0; waitpid(helper->pid, NULL, WNOHANG) == 0;) {
		if (kill_at_ms == 0 && helper->is_cancelled()) {
			kill(helper->pid, SIGTERM);
			kill_at_ms = clock_now_ms() + CANCEL_GRACE_MS;
		}
		if (kill_at_ms > 0 && clock_now_ms() >= kill_at_ms)
			kill(helper->pid, SIGKILL);
		poll(&(struct pollfd){ pidfd, POLLIN }, 1, CANCEL_CHECK_MS);
	}
}

int helper_wait(struct helper *helper, struct error *err)
{
	if (helper->is_cancelled)
		reap_unless_cancelled(helper);
	else
		reap(helper->pid);

	int status = take_report(helper->report, err);
	if (helper->report->is_done && helper->out_size > 0)
		memcpy(helper->out, helper->report->out, helper->out_size);
	munmap(helper->report, sizeof(struct helper_report) + helper->out_size);
	return helper->is_cancelled && helper->is_cancelled() ? fail(err, -ECANCELED, "finish")
							      : status;
}

int helper_run(struct helper helper, struct error *err)
{
	if (helper.is_vfork)
		return run_as_vfork(&helper, err);
	return helper_start(&helper, err) ?: helper_wait(&helper, err);
}
