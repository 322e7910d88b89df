/* Uses libhutch as a program would. The argument names a case; a failed check aborts. */
#undef NDEBUG
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <hutch.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define SH(line) WORDS("sh", "-c", line)
#define THREADS 8
#define RUNS_EACH 10
#define INPUT_BYTES 3000000

static int is(const char *one, const char *other)
{
	return one && strcmp(one, other) == 0;
}

static hutch_process *start(const hutch_policy *policy, const char *const *argv)
{
	hutch_process *process;
	int status = hutch_run(policy, argv, &process);
	assert(status == 0);
	return process;
}

static const struct hutch_result *finish(hutch_process *process)
{
	int status = hutch_wait(process, -1);
	assert(status == 0);
	return hutch_result(process);
}

static void wait_for_output(hutch_process *process)
{
	while (hutch_result(process)->out.size == 0) {
		poll(&(struct pollfd){ hutch_fd(process), POLLIN }, 1, -1);
		int status = hutch_wait(process, 0);
		assert(status == -EAGAIN);
	}
}

static void check_results(void)
{
	hutch_policy *policy = hutch_policy_new();
	hutch_policy_set(policy, "env", "WORD=a b");
	hutch_policy_set(policy, "timeout", "1s");
	hutch_process *process = start(policy, SH("echo $WORD; echo oops >&2; cat; exit 3"));
	const struct hutch_result *result = finish(process);
	assert(is(result->outcome, "exited") && result->exit_code == 3 && result->started);
	assert(is(result->out.bytes, "a b\n") && is(result->err.bytes, "oops\n") &&
	       !result->message);
	assert(!result->error_code && !result->denials[0] && strstr(result->json, "\"seccomp\""));
	hutch_free(process);

	result = finish(process = start(policy, SH("mkdir .vscode; touch .vscode/x; sleep 30")));
	assert(is(result->outcome, "timeout") && strstr(result->denials[0], ".vscode"));
	hutch_free(process);

	hutch_policy_set(policy, "read", "missing");
	result = finish(process = start(policy, SH("true")));
	assert(!result->started && result->exit_code == 125 && strstr(result->message, "missing"));
	hutch_free(process);
	hutch_policy_free(policy);
}

static void check_mistakes(void)
{
	static const char *const BAD[][3] = {
		{ "memroy", "1G", "--memory" }, { "memory", "lots", "lots" },
		{ "memory", NULL, "memory" },   { "result", "x", "result" },
		{ "cow", "maybe", "cow" },      { "", NULL, "name" }
	};
	for (size_t i = 0; i < sizeof(BAD) / sizeof(BAD[0]); i++) {
		hutch_policy *policy = hutch_policy_new();
		hutch_process *process;
		int first = hutch_policy_set(policy, BAD[i][0], BAD[i][1]),
		    later = hutch_policy_set(policy, "pids", "9"),
		    status = hutch_run(policy, SH("touch ran"), &process);
		assert(first < 0 && later < 0 && status < 0 && !process);
		assert(strstr(hutch_policy_error(policy), BAD[i][2]));
		hutch_policy_free(policy);
	}
}

static void expect_error(hutch_process *process, const char *code)
{
	const struct hutch_result *result = finish(process);
	assert(is(result->outcome, "error") && is(result->error_code, code));
	assert(strstr(result->err.bytes, result->message));
	hutch_free(process);
}

static void check_codes(void)
{
	/* The caller's own setting is not for the library's children. */
	setenv("HUTCH_ERROR_FD", "1", 1);
	hutch_process *process;
	hutch_exec("dev", NULL, SH("true"), &process);
	expect_error(process, "not-found");
	hutch_create("dev", NULL, &process);
	assert(!finish(process)->error_code);
	hutch_free(process);
	hutch_create("dev", NULL, &process);
	expect_error(process, "name-taken");
	hutch_manage(WORDS("stop", "dev", "a/b", "other"), &process);
	expect_error(process, "not-found");
	hutch_manage(WORDS("exec", "dev", "true"), &process);
	expect_error(process, "stopped");
}

static void check_streams(void)
{
	hutch_process *process = start(NULL, SH("read word; echo got-$word"));
	int input = hutch_take_stream(process, 0), output = hutch_take_stream(process, 1);
	char line[16] = "";
	ssize_t sent = write(input, "it\n", 3), got = read(output, line, sizeof(line) - 1);
	assert(sent == 3 && got > 0 && is(line, "got-it\n") && finish(process)->out.size == 0);
	hutch_free(process);

	static char bytes[INPUT_BYTES];
	memset(bytes, 'x', sizeof(bytes));
	for (int reads = 0; reads <= 1; reads++) {
		process = start(NULL, SH(reads ? "echo first; cat; echo last" : "true"));
		hutch_feed(process, bytes, sizeof(bytes));
		hutch_limit_output(process, 14);
		const struct hutch_output *out = &finish(process)->out;
		assert(!reads || (is(out->bytes, "first\nxxxlast\n") && out->gap == 7 &&
				  out->omitted == INPUT_BYTES - 3));
		hutch_free(process);
	}
}

static void cancel(hutch_process *process)
{
	hutch_cancel(process);
	const struct hutch_result *result = finish(process);
	assert(is(result->outcome, "cancelled") && result->exit_code == 128 + SIGKILL);
	hutch_free(process);
}

static void check_cancelling(void)
{
	const char *const *stubborn = SH("trap '' TERM; setsid sleep 60 & echo up; sleep 60");
	hutch_process *process = start(NULL, stubborn);
	wait_for_output(process);
	cancel(process);
	for (useconds_t wait_us = 0; wait_us < 10000; wait_us += 500) {
		process = start(NULL, stubborn);
		usleep(wait_us);
		cancel(process);
	}

	hutch_create("dev", NULL, &process);
	assert(finish(process)->exit_code == 0);
	hutch_free(process);
	hutch_exec("dev", NULL, stubborn, &process);
	wait_for_output(process);
	cancel(process);
	hutch_exec("dev", NULL, WORDS("pgrep", "sleep"), &process);
	assert(finish(process)->exit_code == 1);
	hutch_free(process);
	for (int again = 0; again <= 1; again++) {
		hutch_manage(WORDS("rm", "dev"), &process);
		const struct hutch_result *result = finish(process);
		assert(again ? !!strstr(result->message, "no sandbox") : result->exit_code == 0);
		hutch_free(process);
	}
}

/* hutch has more to write, and the pipe that we took is full. */
static void free_unread(hutch_process *process, int stream)
{
	int fd = hutch_take_stream(process, stream), unread = 0;
	while (ioctl(fd, FIONREAD, &unread) == 0 && unread < fcntl(fd, F_GETPIPE_SZ))
		usleep(1000);
	hutch_free(process);
	close(fd);
}

static void check_unread(void)
{
	const char *const *flood = SH("yes & yes >&2");
	hutch_process *process;
	hutch_create("dev", NULL, &process);
	assert(finish(process)->exit_code == 0);
	hutch_free(process);
	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
		free_unread(start(NULL, flood), stream);
		hutch_exec("dev", NULL, flood, &process);
		free_unread(process, stream);
	}
}

static void *work(void *word)
{
	for (int i = 0; i < RUNS_EACH; i++) {
		hutch_process *process = start(NULL, WORDS("printf", word));
		assert(is(finish(process)->out.bytes, word));
		hutch_free(process);
	}

	/* This one must outlive the thread. */
	return start(NULL, SH("sleep 0.3; cat"));
}

/* With signals ignored and blocked, and the standard streams closed. */
static void check_threads(void)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGCHLD, SIG_IGN);
	signal(SIGALRM, SIG_IGN);
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	pthread_t threads[THREADS];
	char words[THREADS][2] = { 0 };
	for (int i = 0; i < THREADS; i++) {
		words[i][0] = (char)('a' + i);
		pthread_create(&threads[i], NULL, work, words[i]);
	}
	for (int i = 0; i < THREADS; i++) {
		void *process;
		pthread_join(threads[i], &process);
		assert(is(finish(process)->outcome, "exited"));
		hutch_free(process);
	}
	cancel(start(NULL, SH("sleep 60")));
	for (int fd = 0; fd < 100; fd++)
		assert((fcntl(fd, F_GETFD) >= 0) == (fd == STDERR_FILENO));
}

static void check_death(void)
{
	wait_for_output(start(NULL, SH("trap '' TERM; echo up; sleep 100")));
	raise(SIGKILL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*check)(void);
	} CASES[] = { { "results", check_results }, { "mistakes", check_mistakes },
		      { "streams", check_streams }, { "cancelling", check_cancelling },
		      { "threads", check_threads }, { "death", check_death },
		      { "unread", check_unread },   { "codes", check_codes } };
	for (size_t i = 0; argc == 2 && i < sizeof(CASES) / sizeof(CASES[0]); i++) {
		if (is(argv[1], CASES[i].name)) {
			CASES[i].check();
			return 0;
		}
	}
	return 2;
}
