/* Runs a command in a sandbox. Build it with: cc embed.c $(pkg-config --cflags --libs hutch) */
#include <hutch.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
	hutch_policy *policy = hutch_policy_new();
	hutch_policy_set(policy, "memory", "512M");
	hutch_policy_set(policy, "timeout", "60s");

	hutch_process *process = NULL;
	int status = argc > 1 && policy ? hutch_run(policy, (const char *const *)argv + 1, &process)
					: -1;
	hutch_policy_free(policy);
	if (status == 0)
		status = hutch_wait(process, -1);
	const struct hutch_result *result = status == 0 ? hutch_result(process) : NULL;
	if (result)
		printf("%s%s with status %d\n", result->out.bytes, result->outcome,
		       result->exit_code);
	else
		fprintf(stderr, "%s\n", argc > 1 ? strerror(-status) : "usage: embed COMMAND...");
	status = result ? result->exit_code : 1;
	hutch_free(process);
	return status;
}
