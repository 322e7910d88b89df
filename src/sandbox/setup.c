#include "sandbox/setup.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "confine/sudo.h"
#include "sandbox/signals.h"

/* Each line has a shell of its own, and the first that fails ends the rest. */
#define SCRIPT "for line do printf '+ %s\\n' \"$line\"; /bin/sh -ec \"$line\" || exit; done"

/* The result depends on nothing that its name leaves out, so the lines see none of the user's
 * files. */
static struct policy derive(struct plan *plan)
{
	struct policy policy = { .no_workspace = true,
				 .image = plan->policy->image,
				 .sudo = true,
				 .hides = plan->policy->hides,
				 .network = plan->policy->network };
	policy.network.publication_count = 0;
	memcpy(policy.limits, plan->policy->limits, sizeof(policy.limits));
	static const char *const START[] = { (SUDO_PATH), "/bin/sh", "-c", SCRIPT, "setup" };
	for (size_t i = 0; i < COUNT_OF(START); i++)
		strings_add(&plan->pool, &policy.command, START[i]);
	for (size_t i = 0; i < plan->policy->setup.count; i++)
		strings_add(&plan->pool, &policy.command, plan->policy->setup.items[i]);
	return policy;
}

static int run_lines(struct plan *plan, const struct run_request *outer, struct error *err)
{
	AUTO_CLOSE int null_fd = open_trusted(AT_FDCWD, "/dev/null", O_RDONLY);
	if (null_fd < 0 || dup2(null_fd, STDIN_FILENO) < 0 ||
	    dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		return fail(err, -errno, "prepare the streams for --setup");
	struct policy policy = derive(plan);
	struct result result = { 0 };
	sandbox_run(&(struct run_request){ &policy, .notice = outer->notice, .sets_up = plan },
		    &result);
	for (size_t i = 0; i < result.denial_count; i++)
		outer->notice(result.denials[i].message);
	if (result.message)
		return refuse(err, "--setup: %s", result.message);
	return result.exit_code == 0
		       ? 0
		       : refuse(err,
				"--setup: a line failed with status %d, so nothing of it is kept",
				result.exit_code);
}

/* Our own signals are blocked. One that asks us to end goes to the child too. */
static void await(pid_t child)
{
	for (bool is_told = false; waitpid(child, NULL, WNOHANG) == 0; usleep(10000))
		if (!is_told && (is_told = signals_ask_to_end()))
			kill(child, SIGTERM);
}

int setup_run(struct plan *plan, const struct run_request *request, struct error *err)
{
	struct error *report = mmap(NULL, sizeof(*report), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (report == MAP_FAILED)
		return fail(err, -errno, "start --setup");
	refuse(report, "--setup was killed");
	request->notice("running the set-up commands; later runs will reuse what they leave");
	pid_t parent = getpid(), child = fork();
	if (child == 0) {
		if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 && getppid() == parent &&
		    run_lines(plan, request, report) == 0)
			report->code = 0;
		_exit(0);
	}
	if (child < 0)
		fail(report, -errno, "start --setup");
	else
		await(child);
	*err = *report;
	munmap(report, sizeof(*report));
	return err->code;
}
