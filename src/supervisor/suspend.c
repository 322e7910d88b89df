/*
 * Ctrl-Z. A shell expects hutch itself to stop, but a stopped command can have a timer wake it. So
 * a watchdog process restores covers and checks limits until we are resumed.
 */
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "supervisor/supervisor.h"

struct watchdog_report {
	volatile bool is_relieved;
	bool ended_run;
	enum outcome outcome;
	struct error why;
	struct watched watched[];
};

static bool watchdog_finds_fault(struct supervisor *supervisor, struct watchdog_report *report)
{
	struct result *result = supervisor->result;
	if (cover_watch_check(&supervisor->cover_watch, &report->why) < 0)
		result_end(result, OUTCOME_ERROR, "ended the run: %s", report->why.text);
	else if (clock_now_ms() < supervisor->monitor.next_ms ||
		 !monitor_sample(&supervisor->monitor, result))
		return false;
	report->outcome = result->outcome;
	refuse(&report->why, "%s", result->message);
	return report->ended_run = true;
}

_Noreturn static void act_as_watchdog(struct supervisor *supervisor, struct watchdog_report *report,
				      pid_t parent)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != parent)
		_exit(1);
	supervisor->cover_watch.watched = report->watched;
	cover_watch_folders(&supervisor->cover_watch);

	sigset_t changes;
	sigemptyset(&changes);
	sigaddset(&changes, WATCH_SIGNAL);
	long wait_ms = supervisor->cover_watch.must_poll ? WATCH_POLL_MS : MONITOR_IDLE_MS;
	while (!report->is_relieved && !watchdog_finds_fault(supervisor, report))
		sigtimedwait(&changes, NULL, &(struct timespec){ .tv_nsec = wait_ms * 1000000 });
	if (report->ended_run)
		syscall(SYS_pidfd_send_signal, supervisor->init.pidfd, SIGKILL, NULL, 0);
	_exit(0);
}

void supervisor_stop_self(struct supervisor *supervisor, bool whole_job)
{
	struct cover_watch *watch = &supervisor->cover_watch;
	size_t watched_bytes = supervisor->guards.layout.count * sizeof(struct watched);
	size_t size = sizeof(struct watchdog_report) + watched_bytes;
	struct watchdog_report *report =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (report == MAP_FAILED)
		return;
	memcpy(report->watched, watch->watched, watched_bytes);

	/* With no watchdog, we stay awake. */
	pid_t self = getpid(), watchdog = fork();
	if (watchdog == 0)
		act_as_watchdog(supervisor, report, self);
	if (watchdog > 0) {
		signals_stop_self(whole_job);
		report->is_relieved = true;
		kill(watchdog, WATCH_SIGNAL);
		waitpid(watchdog, NULL, 0);
		memcpy(watch->watched, report->watched, watched_bytes);
		cover_watch_folders(watch);
	}
	if (report->ended_run)
		result_end(supervisor->result, report->outcome, "%s", report->why.text);
	munmap(report, size);
}
