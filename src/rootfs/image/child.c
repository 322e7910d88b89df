#include "rootfs/image/child.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const int ENDING_SIGNALS[] = { SIGINT, SIGTERM, SIGHUP };

/* The kernel queues a blocked signal even if it is ignored. */
static sigset_t awaited_signals(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	struct sigaction action;
	for (size_t i = 0; i < COUNT_OF(ENDING_SIGNALS); i++)
		if (sigaction(ENDING_SIGNALS[i], NULL, &action) == 0 &&
		    action.sa_handler != SIG_IGN)
			sigaddset(&set, ENDING_SIGNALS[i]);
	return set;
}

void child_hold_signals(sigset_t *before)
{
	sigset_t set = awaited_signals();
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &set, before);
}

static int await(pid_t pid, const struct error *outcome, struct error *err)
{
	sigset_t set = awaited_signals();
	int how = 0;
	while (waitpid(pid, &how, WNOHANG) == 0) {
		int number = sigwaitinfo(&set, NULL);
		if (number < 0 || number == SIGCHLD)
			continue;
		kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
		raise(number);
		return fail(err, -EINTR, "finish");
	}
	if (WIFSIGNALED(how))
		return refuse(err, "the process at work on it was ended by signal %d",
			      WTERMSIG(how));
	if (WEXITSTATUS(how) == EXIT_SUCCESS)
		return 0;
	refuse(err, "%.*s", ERROR_TEXT_MAX - 1,
	       outcome->text[0] ? outcome->text : "the process at work on it failed");
	return err->code;
}

int child_run(child_fn *job, void *context, struct error *err)
{
	struct error *outcome = mmap(NULL, sizeof(*outcome), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (outcome == MAP_FAILED)
		return fail(err, -errno, "start a process");
	pid_t parent = getpid(), pid = fork();

	/* The first process of a pid namespace sees no parent. */
	if (pid == 0)
		_exit(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 ||
		      (getppid() != parent && getpid() != 1) || job(context, outcome) < 0);
	int status = pid < 0 ? fail(err, -errno, "start a process") : await(pid, outcome, err);
	munmap(outcome, sizeof(*outcome));
	return status;
}
