#include "supervisor/exit_status.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/path.h"
#include "init/sudo.h"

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

/* The kernel takes 32 pages for one variable or argument, with its NUL. */
static void explain_size(const struct plan *plan, const char *name, struct result *result)
{
	uint64_t most = 32 * (uint64_t)getpagesize();
	for (size_t i = 0; i < plan->env.count; i++) {
		const char *variable = plan->env.items[i];
		if (strlen(variable) >= most)
			return result_end(
				result, OUTCOME_ERROR,
				"the variable %.*s has %zu bytes, and Linux passes none of %s or more. Put its value in a file, and share that with --read",
				(int)strcspn(variable, "="), variable, strlen(variable),
				units_format(UNIT_BYTES, most).text);
	}
	result_end(
		result, OUTCOME_ERROR,
		"cannot run %s: its arguments and variables are more than Linux passes, which is %s for one, and a quarter of 'ulimit -s' for all",
		name, units_format(UNIT_BYTES, most).text);
}

void ending_explain(const struct plan *plan, const struct layout *layout, const char *name,
		    const char *directory, int error, struct result *result)
{
	const char *path = path_clean(&result->pool, path_join(&result->pool, directory, name));
	bool is_missing = error == ENOENT || error == ENOTDIR;
	bool is_on_host = strchr(name, '/') && access(path, F_OK) == 0;
	const struct step *holder = layout_step_at(layout, path);

	if (error == E2BIG)
		explain_size(plan, name, result);
	else if (!is_missing)
		result_end(result, OUTCOME_ERROR, "cannot run %s: %s", name, error_reason(-error));
	else if ((same(name, "sudo") || same(name, SUDO_PATH)) && !plan->policy->sudo)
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
