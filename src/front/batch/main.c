/* `hutch batch`, which hands its words over to this program. */
#include <signal.h>

#include "front/batch/batch.h"
#include "front/batch/task.h"
#include "front/cli/cli.h"

/* A shell abandons its loop or script on Ctrl-C only if its command dies of the signal. */
static void pass_on_interruption(void)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	raise(SIGINT);
}

int main(int count, char **words)
{
	if (count < 2 || !same(words[1], "batch")) {
		console_say("only 'hutch batch' can start this program");
		return EXIT_HUTCH_FAILED;
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	if (count == 3 && same(words[2], TASK_FLAG))
		return task_main();
	struct batch batch = { 0 };
	struct error err;
	int status;
	if (arguments_parse(&batch, (const char *const *)words + 2, &err) < 0)
		status = console_refuse(&err);
	else
		status = batch.wants_help ? cli_help("batch") : batch_run(&batch);
	pool_free(&batch.pool);
	if (status == EXIT_SIGNAL_BASE + SIGINT)
		pass_on_interruption();
	return status;
}
