/* Runs a command in a sandbox. Build it with: cc embed.c $(pkg-config --cflags --libs hutch) */
#include <errno.h>
#include <hutch.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
	if (argc < 2) {
		fputs("usage: embed COMMAND...\n", stderr);
		return 2;
	}
	hutch_policy *policy = hutch_policy_new();
	hutch_policy_set(policy, "memory", "512M");
	hutch_policy_set(policy, "timeout", "60s");

	hutch_process *process = NULL;
	int status = policy ? hutch_run(policy, (const char *const *)argv + 1, &process) : -ENOMEM;
	hutch_policy_free(policy);
	if (status == 0)
		status = hutch_wait(process, -1);
	const struct hutch_result *result = status == 0 ? hutch_result(process) : NULL;
	if (result) {
		fputs(result->err.bytes, stderr);
		printf("%s%s with status %d\n", result->out.bytes, result->outcome,
		       result->exit_code);
	} else {
		fprintf(stderr, "%s\n", strerror(status ? -status : ENOMEM));
	}
	status = result ? result->exit_code : 1;
	hutch_free(process);
	return status;
}
