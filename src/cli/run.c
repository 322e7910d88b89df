#include "sandbox/run.h"

#include <signal.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/result_file.h"
#include "definition/load.h"

static void tell(const struct result *result)
{
	for (size_t i = 0; i < result->notes.count; i++)
		cli_say(result->notes.items[i]);
	for (size_t i = 0; i < result->denial_count; i++)
		cli_say(result->denials[i].message);
	if (result->message)
		cli_say(result->message);
}

/* A shell abandons its loop or script on Ctrl-C only if its command dies of the signal. */
static void pass_on_interruption(enum interruption interruption)
{
	bool has_shell = getsid(0) != getpid();
	if (interruption != INTERRUPTED_NOT && has_shell)
		kill(interruption == INTERRUPTED_ALONE ? 0 : getpid(), SIGINT);
}

/* `refusal` is what was wrong with the command line, or NULL. Even that goes in the result. */
static int run_and_record(struct policy *policy, const struct error *refusal)
{
	struct result result = { 0 };
	struct result_file file;
	struct error err;
	if (result_file_open(&file, policy, &err) < 0 && !refusal)
		refusal = &err;
	for (size_t i = 0; !refusal && i < policy->notices.count; i++)
		cli_say(policy->notices.items[i]);
	if (refusal)
		result_end(&result, OUTCOME_ERROR, "%s", refusal->text);
	else
		sandbox_run(&(struct run_request){ policy, file.path, cli_say }, &result);

	int status = result_file_write(&file, &result, &err);
	tell(&result);
	status = status < 0 ? cli_refuse(&err) : result.exit_code;
	result_free(&result);
	pass_on_interruption(result.interruption);
	return status;
}

int cli_run(const char *const *words)
{
	struct policy policy = { 0 };
	struct front_switches front = { 0 };
	struct error err;
	int status = definition_load(&policy, words, &front, &err);
	if (status == 0 && policy.command.count == 0)
		status = refuse(&err, "there is no command to run. Usage: hutch run [OPTIONS] [--] "
				      "COMMAND [ARG...]");

	status = front.help ? cli_help("run") : run_and_record(&policy, status < 0 ? &err : NULL);
	policy_free(&policy);
	return status;
}
