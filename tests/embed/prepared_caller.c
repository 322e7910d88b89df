/*
 * Prepares a sandbox with the options NAME=VALUE in its arguments, and obeys lines on its input:
 *
 *   run LINE, plain LINE   run a shell line, prepared or not; print the record and the outputs
 *   start LINE             start one, and print its first line
 *   cancel, free           end the started one, by itself or with all else; print as above
 *   with NAME=VALUE        add an option to the next job
 *   threads                run jobs from several threads
 */
#undef NDEBUG
#include <assert.h>
#include <errno.h>
#include <hutch.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void set(hutch_policy *policy, char *option)
{
	const char *name = strsep(&option, "=");
	assert(hutch_policy_set(policy, name, option) == 0);
}

static void print_hex(const struct hutch_output *output)
{
	for (size_t i = 0; i < output->size; i++)
		printf("%02x", (unsigned char)output->bytes[i]);
	putchar('\n');
}

static void finish(hutch_process *process)
{
	assert(hutch_wait(process, -1) == 0);
	const struct hutch_result *result = hutch_result(process);
	puts(result->json);
	print_hex(&result->out);
	print_hex(&result->err);
	hutch_free(process);
}

static void *echo_some(void *prepared)
{
	for (int i = 0; i < 3; i++) {
		char word[48];
		snprintf(word, sizeof(word), "%d %d", gettid(), i);
		hutch_process *process;
		assert(hutch_run_prepared(prepared, NULL, (const char *[]){ "cat", NULL },
					  &process) == 0);
		assert(hutch_feed(process, word, strlen(word)) == 0);
		assert(hutch_wait(process, -1) == 0);
		assert(strcmp(hutch_result(process)->out.bytes, word) == 0);
		hutch_free(process);
	}
	return NULL;
}

static void try_threads(hutch_prepared *prepared)
{
	pthread_t threads[3];
	for (size_t i = 0; i < 3; i++)
		assert(pthread_create(&threads[i], NULL, echo_some, prepared) == 0);
	for (size_t i = 0; i < 3; i++)
		assert(pthread_join(threads[i], NULL) == 0);
	puts("done");
}

static void try_mistakes(hutch_prepared *prepared)
{
	static char word[4 << 20];
	memset(word, 'x', sizeof(word) - 1);
	hutch_process *process;
	hutch_prepared *other;
	hutch_policy *wrong = hutch_policy_new();
	const char *command[] = { "true", word, NULL };
	assert(hutch_policy_set(wrong, "memory", "much") < 0);
	assert(hutch_prepare(wrong, 1, &other) < 0 && !other);
	assert(hutch_prepare(NULL, 0, &other) == -EINVAL);
	assert(hutch_run_prepared(prepared, NULL, command, &process) == -E2BIG && !process);
	command[1] = NULL;
	assert(hutch_run_prepared(prepared, wrong, command, &process) < 0 && !process);
	hutch_policy_free(wrong);
}

int main(int argc, char **argv)
{
	hutch_policy *policy = hutch_policy_new(), *more = NULL;
	hutch_prepared *prepared;
	hutch_process *process = NULL;
	for (int i = 1; i < argc; i++)
		set(policy, argv[i]);
	assert(hutch_prepare(policy, 1, &prepared) == 0);
	try_mistakes(prepared);

	char line[8192];
	for (; fgets(line, sizeof(line), stdin); fflush(stdout)) {
		char *rest = strtok(line, "\n");
		const char *verb = strsep(&rest, " "), *command[] = { "sh", "-c", rest, NULL };
		if (strcmp(verb, "with") == 0) {
			set(more = hutch_policy_new(), rest);
			continue;
		}
		if (strcmp(verb, "threads") == 0) {
			try_threads(prepared);
			continue;
		}
		if (strcmp(verb, "plain") == 0) {
			assert(hutch_run(policy, command, &process) == 0);
		} else if (strcmp(verb, "cancel") == 0) {
			assert(hutch_cancel(process) == 0);
		} else if (strcmp(verb, "free") == 0) {
			hutch_prepared_free(prepared);
			prepared = NULL;
		} else {
			assert(hutch_run_prepared(prepared, more, command, &process) == 0);
		}
		hutch_policy_free(more);
		more = NULL;
		if (strcmp(verb, "start") != 0) {
			finish(process);
			continue;
		}
		while (!strchr(hutch_result(process)->out.bytes, '\n'))
			assert(hutch_wait(process, 5) == -EAGAIN);
		fputs(hutch_result(process)->out.bytes, stdout);
	}
	hutch_prepared_free(prepared);
	hutch_policy_free(policy);
	return 0;
}
