/* The outer reaper and init. Both are forks that the C library knows of, so they may use the heap.
 */
#include "tiers/landlock/init.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/dir.h"
#include "init/apparmor.h"
#include "init/command.h"
#include "init/landlock.h"
#include "init/messages.h"
#include "init/privileges.h"
#include "tiers/landlock/folder.h"
#include "tiers/landlock/notify.h"
#include "tiers/landlock/rules.h"

/* Someone who kills all that is called hutch must miss the one that clears up. */
#define OUTER_REAPER_NAME "sandbox-reaper"

static int open_pidfd(pid_t pid)
{
	return (int)syscall(SYS_pidfd_open, pid, 0);
}

/* Once this has succeeded, and only then, end_all() is safe. */
static int take_charge(struct error *err)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
		return fail(err, -errno, "take charge of the sandbox's processes");
	int status = landlock_rules_nest();
	if (status < 0)
		return fail(err, status, "apply Landlock");
	if (kill(getppid(), 0) == 0 || errno != EPERM)
		return refuse(err, "this kernel's Landlock lets signals out of the sandbox");
	return 0;
}

static void end_all(void)
{
	kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		continue;
}

_Noreturn static void give_up(int channel_fd, const struct error *err)
{
	struct error failure = *err;
	failure.has_advice = true; /* the usual advice is about namespaces */
	init_send_failure(channel_fd, &failure);
	_exit(0);
}

static int join_cgroups(const struct cgroup *cgroup, struct error *err)
{
	for (size_t i = 0; i < cgroup->count; i++) {
		int status = write_setting(cgroup->hierarchies[i].fd,
					   cgroup->version == 1 ? "tasks" : "cgroup.procs", "0");
		if (status < 0)
			return fail(err, status, "join the sandbox's cgroup");
	}
	return 0;
}

/*
 * Only root can empty the bounding set. No one needs to: under no_new_privs, a program gains no
 * capability that its caller lacks, even as uid 0.
 */
static int drop_rights(const struct identity *identity, struct error *err)
{
	if (privileges_forbid_gain(err) < 0 && err->code != -EPERM)
		return err->code;
	if (identity->host_uid != geteuid() && identity_assume(identity, err) < 0)
		return err->code;
	if (geteuid() == 0)
		syscall(SYS_setgroups, 0, NULL);

	/* The supervisor must see what we hold open. Landlock keeps the command from doing so. */
	prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
	int status = privileges_lower_limit(RLIMIT_CORE, 1);
	return status < 0 ? fail(err, status, "set the sandbox's resource limits")
			  : privileges_drop_capabilities(err);
}

/* No mount lends the command the rights of a grant's owner. */
static int check_grants(const struct landlock_start *start, struct error *err)
{
	const struct layout *layout = &start->config->layout;
	for (size_t i = 0; start->spec->identity->by_root && i < layout->count; i++) {
		const struct step *step = &layout->steps[i];
		if (step->kind == STEP_SHARE && step->requested &&
		    access(step->path, step->writable ? R_OK | W_OK : R_OK) < 0)
			return refuse(
				err,
				"--isolation landlock can't share %s: the command runs as uid "
				"%u with no privilege, and its mode, or that of a folder above "
				"it, shuts that user out",
				step->path, geteuid());
	}
	return 0;
}

/* Only the newest filter's listener hears of a call, and there can be just one. */
static int filter_calls(const struct landlock_start *start, struct handler *handler,
			struct error *err)
{
	int unused_fd = -1;
	if (notify_handler_start(handler, &start->config->layout, err) < 0 ||
	    privileges_filter_syscalls(start->spec->disk_filter | FILTER_FOR_LATER_LISTENER,
				       &unused_fd, err) < 0)
		return err->code;
	close_fd(&unused_fd);
	return notify_handler_engage(handler, start->spec->landlock_abi, err);
}

static int confine(const struct landlock_start *start, int channel_fd, int *terminal_fd,
		   struct handler *handler, struct error *err)
{
	const struct spec *spec = start->spec;
	struct handles handles = HANDLES_NONE;

	/* There is no scratch tmpfs. /proc stands in for it, since it takes up no space. */
	handles.root_fd = open_trusted(AT_FDCWD, "/", O_PATH);
	handles.scratch_fd = open_trusted(AT_FDCWD, "/proc", O_PATH);
	if (handles.root_fd < 0 || handles.scratch_fd < 0)
		return fail(err, -errno, "open /proc");

	AUTO_CLOSE int rules_fd =
		landlock_rules_new(spec->landlock_abi, &start->config->layout, err);
	if (rules_fd < 0 || apparmor_stack_on_exec(spec->apparmor_label, err) < 0 ||
	    join_cgroups(start->cgroup, err) < 0 || drop_rights(spec->identity, err) < 0 ||
	    check_grants(start, err) < 0 ||
	    session_start(&spec->session, &handles.terminal_fd, terminal_fd, err) < 0 ||
	    landlock_rules_enforce(take_fd(&rules_fd), err) < 0)
		return err->code;
	if (chdir(start->config->directory) < 0)
		return fail(err, -errno, "enter %s", start->config->directory);
	if (filter_calls(start, handler, err) < 0)
		return err->code;

	int status =
		init_send(channel_fd,
			  (struct init_message){ FROM_INIT_READY, .ready = { handles, -1 } })
			?: close_others((int[]){ channel_fd, *terminal_fd, handler->listener_fd },
					3);
	return status < 0 ? fail(err, status, "hand the sandbox over") : 0;
}

_Noreturn static void be_init(const struct landlock_start *start, int channel_fd)
{
	struct error err;
	struct born_message born = { .pid = getpid() };
	prctl(PR_SET_NAME, "hutch-init", 0, 0, 0);
	if ((born.pidfd = open_pidfd(getpid())) < 0)
		fail(&err, -errno, "start the sandbox");
	if (born.pidfd < 0 || take_charge(&err) < 0)
		give_up(channel_fd, &err);
	if (init_send(channel_fd, (struct init_message){ FROM_INIT_BORN, .born = born }) < 0)
		_exit(0);

	int terminal_fd = -1;
	struct handler handler;
	int status = confine(start, channel_fd, &terminal_fd, &handler, &err)
			     ?: command_run(start->config, channel_fd, terminal_fd, &err);
	end_all();
	if (status < 0)
		give_up(channel_fd, &err);
	command_report_end(channel_fd, status, &err);
	_exit(0);
}

/* It holds init's end of the channel, so the supervisor sees that close only when all are dead. */
_Noreturn static void be_outer_reaper(const struct landlock_start *start, int channel_fd)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGCHLD, SIG_DFL);
	setsid();
	prctl(PR_SET_NAME, OUTER_REAPER_NAME, 0, 0, 0);

	struct error err;
	if (take_charge(&err) < 0)
		give_up(channel_fd, &err);
	pid_t init = fork();
	if (init == 0)
		be_init(start, channel_fd);
	struct pollfd ends[] = { { channel_fd, 0 }, { init < 0 ? -1 : open_pidfd(init), POLLIN } };
	if (ends[1].fd < 0) {
		fail(&err, -errno, "start the sandbox's init");
		end_all();
		give_up(channel_fd, &err);
	}

	/* This gives it init's name. */
	privileges_forget_launcher(&err);
	prctl(PR_SET_NAME, OUTER_REAPER_NAME, 0, 0, 0);
	close_others((int[]){ channel_fd, ends[1].fd }, 2);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		close(fd);
	while (poll(ends, COUNT_OF(ends), -1) < 0 && errno == EINTR)
		continue;
	end_all();
	if (poll(ends, 1, 0) > 0)
		private_folder_remove(start->folder);
	_exit(0);
}

int landlock_spawn(const struct landlock_start *start, struct spawned *init,
		   int *outer_reaper_pidfd, struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, -errno, "create a channel to the sandbox");
	init->channel_fd = ends[0];
	pid_t outer_reaper = fork();
	if (outer_reaper == 0) {
		close(ends[0]);
		be_outer_reaper(start, ends[1]);
	}
	close_fd(&ends[1]);
	if (outer_reaper < 0 || (*outer_reaper_pidfd = open_pidfd(outer_reaper)) < 0)
		return fail(err, -errno, "start the sandbox");

	struct init_message message;
	int status = init_receive(init->channel_fd, SANDBOX_UNBORN, &message);
	if (status < 0)
		return fail(err, status, "hear from the sandbox");
	if (message.kind == FROM_INIT_FAILED)
		return (*err = message.failed.error).code;
	init->pid = message.born.pid;
	init->pidfd = message.born.pidfd;
	return 0;
}
