#include "supervisor/setup.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/helper.h"
#include "base/signals.h"
#include "init/sudo.h"

/* Each line has a shell of its own, and the first that fails ends the rest. */
#define SCRIPT "cd /; for line do printf '+ %s\\n' \"$line\"; /bin/sh -ec \"$line\" || exit; done"

/* The result depends on nothing that its name leaves out, so the lines see none of the user's
 * files. */
static struct policy derive(struct plan *plan)
{
	struct policy policy = { .no_workspace = true,
				 .image = plan->policy->image,
				 .sudo = true,
				 .apparmor = plan->policy->apparmor,
				 .hides = plan->policy->hides,
				 .network = plan->policy->network };
	policy.network.publication_count = 0;
	policy.network.publishes_all = false;
	memcpy(policy.limits, plan->policy->limits, sizeof(policy.limits));
	static const char *const START[] = { (SUDO_PATH), "/bin/sh", "-c", SCRIPT, "setup" };
	for (size_t i = 0; i < COUNT_OF(START); i++)
		strings_add(&plan->pool, &policy.command, START[i]);
	for (size_t i = 0; i < plan->policy->setup.count; i++)
		strings_add(&plan->pool, &policy.command, plan->policy->setup.items[i]);
	return policy;
}

static int run_lines(void *context, struct error *err)
{
	const struct root_job *job = context;
	struct plan *plan = job->plan;
	const struct run_request *outer = job->request;
	if (nullify_streams(STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		return fail(err, -errno, "prepare the streams for --setup");
	struct policy policy = derive(plan);
	struct result result = { 0 };
	job->run(&(struct run_request){ &policy, .notice = outer->notice, .sets_up = plan },
		 &result);
	for (size_t i = 0; i < result.denial_count; i++)
		outer->notice(result.denials[i].message);
	if (result.message)
		return refuse(err, "--setup: %s", result.message);
	return result.exit_code == 0
		       ? 0
		       : refuse(err,
				"--setup: a line failed with status %d, so nothing of it is kept. The lines run in /, and see no workspace",
				result.exit_code);
}

int setup_run(struct root_job *job, struct error *err)
{
	job->request->notice("running the set-up commands; later runs will reuse what they leave");
	return helper_run((struct helper){ run_lines, job, .is_cancelled = signals_ask_to_end },
			  err);
}
