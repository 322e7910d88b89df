#include "supervisor/exit_status.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/path.h"

int ending_exit_code(int wait_status)
{
	return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status)
				      : EXIT_SIGNAL_BASE + WTERMSIG(wait_status);
}

void ending_take(const struct ending *ending, struct result *result)
{
	if (result->message)
		return;
	int signal = ending->cancelled_by;
	result->exit_code = EXIT_SIGNAL_BASE + signal;
	if (ending->has_status) {
		signal = WIFEXITED(ending->wait_status) ? 0 : WTERMSIG(ending->wait_status);
		result->exit_code = ending_exit_code(ending->wait_status);
	}
	if (signal == SIGINT && ending->saw_interrupt_key)
		result->interruption = INTERRUPTED_ALONE;
	if (signal)
		result->outcome = signal == ending->cancelled_by || result->interruption
					  ? OUTCOME_CANCELLED
					  : OUTCOME_SIGNALED;
	if (signal == SIGINT && result->outcome == OUTCOME_CANCELLED &&
	    ending->terminal_interrupted)
		result->interruption = INTERRUPTED_WITH_JOB;
}

static const char *guess_mistake(const char *name)
{
	if (strchr(name, ' '))
		return ". For a shell line: hutch run -- sh -c '...'";
	return strchr(name, '=') ? ". To set a variable: --env NAME=VALUE" : "";
}

void ending_explain(const struct plan *plan, const struct layout *layout, const char *name,
		    const char *directory, int error, struct result *result)
{
	const char *path = path_clean(&result->pool, path_join(&result->pool, directory, name));
	bool is_missing = error == ENOENT || error == ENOTDIR;
	bool is_on_host = strchr(name, '/') && access(path, F_OK) == 0;
	const struct step *holder = layout_step_at(layout, path);

	if (!is_missing)
		result_end(result, OUTCOME_ERROR, "cannot run %s: %s", name, error_reason(-error));
	else if (same(name, "sudo") && !plan->policy->sudo)
		result_end(result, OUTCOME_ERROR,
			   "sudo: command not found. Only a sandbox with --sudo has it");
	else if (plan->policy->image && !strpbrk(name, "/ ="))
		result_end(
			result, OUTCOME_ERROR,
			"%s: command not found. It is not in the image, and the host's programs are not shared. --setup can install it",
			name);
	else if (is_on_host && holder->kind != STEP_SHARE && !step_is_cover(holder))
		result_end(result, OUTCOME_ERROR,
			   "%s is not in the sandbox. To share it: --read %s", name, path);
	else if (is_on_host)
		result_end(
			result, OUTCOME_ERROR,
			"cannot run %s: its interpreter, or what it links to, is not in the sandbox. "
			"Share that with --read",
			name);
	else
		result_end(result, OUTCOME_ERROR, "%s: command not found%s", name,
			   guess_mistake(name));
	result->error_kind = ERROR_CANNOT_RUN;
	result->exit_code = is_missing ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
	result->started = false;
}
