#include "base/signals.h"

#include <errno.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/fd.h"

int signals_take(sigset_t *before)
{
	static const int TAKEN[] = { SIGHUP,  SIGINT,  SIGQUIT,      SIGTERM,
				     SIGUSR1, SIGUSR2, SIGPIPE,      SIGTSTP,
				     SIGTTIN, SIGTTOU, SIGCONT,      SIGWINCH,
				     SIGXFSZ, SIGXCPU, WATCH_SIGNAL, SIGNAL_CANCEL };
	sigset_t signals;
	sigemptyset(&signals);
	for (size_t i = 0; i < COUNT_OF(TAKEN); i++)
		sigaddset(&signals, TAKEN[i]);
	sigprocmask(SIG_BLOCK, &signals, before);
	int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return fd < 0 ? -errno : fd;
}

void signals_give_back(int *fd, const sigset_t *before)
{
	struct signalfd_siginfo info[8];
	while (*fd >= 0 && read(*fd, info, sizeof(info)) > 0)
		continue;
	close_fd(fd);
	sigprocmask(SIG_SETMASK, before, NULL);
}

/* A signal that we inherited as ignored, as under nohup, stays so. */
static bool is_heeded(int signal)
{
	struct sigaction action;
	return signal == WATCH_SIGNAL ||
	       (sigaction(signal, NULL, &action) == 0 && action.sa_handler != SIG_IGN);
}

int signals_next(int fd, bool *was_interrupted)
{
	struct signalfd_siginfo info;
	while (read(fd, &info, sizeof(info)) == sizeof(info)) {
		if (!is_heeded((int)info.ssi_signo))
			continue;
		*was_interrupted |= info.ssi_signo == SIGINT && info.ssi_code == SI_KERNEL;
		return (int)info.ssi_signo;
	}
	return 0;
}

bool signal_asks_to_end(int signal)
{
	return signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM ||
	       signal == SIGNAL_CANCEL;
}

void signals_hold(sigset_t *before)
{
	sigset_t signals;
	sigemptyset(&signals);
	for (int signal = 1; signal <= SIGTERM; signal++)
		if (signal_asks_to_end(signal))
			sigaddset(&signals, signal);
	sigprocmask(SIG_BLOCK, &signals, before);
}

bool signals_ask_to_end(void)
{
	sigset_t pending;
	sigpending(&pending);
	for (int signal = 1; signal <= SIGTERM; signal++)
		if (signal_asks_to_end(signal) && sigismember(&pending, signal) &&
		    is_heeded(signal))
			return true;
	return false;
}

void signals_stop_self(bool whole_job)
{
	sigset_t stop;
	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	kill(whole_job ? 0 : getpid(), SIGTSTP);
	sigprocmask(SIG_UNBLOCK, &stop, NULL);
	sigprocmask(SIG_BLOCK, &stop, NULL);
}
