#include "init/apparmor.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"

#define CURRENT "/proc/self/attr/apparmor/current"
#define ON_EXEC "/proc/self/attr/apparmor/exec"
#define LABEL_BYTES_MAX 512

/* As packaging/hutch.apparmor names them. */
#define OWN_PROFILE "hutch"
#define COMMAND_PROFILE "hutch-command"

_Noreturn static void wear(const char *name, int answer_fd, int hold_fd)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	int status = write_setting(AT_FDCWD, CURRENT, "changeprofile %s", name);
	write_all(answer_fd, &status, sizeof(status));
	close_others(&hold_fd, 1);
	_exit(read(hold_fd, &status, 1) < 0);
}

/* A profile binds what others may do to its process too, and the limits depend on that. */
static int examine(const char *name, pid_t pid, struct error *err)
{
	static const int SIGNALS[] = { SIGCONT, SIGTERM, SIGSTOP, SIGCONT, SIGKILL };
	char path[64], label[LABEL_BYTES_MAX];
	snprintf(path, sizeof(path), "/proc/%d/attr/apparmor/current", pid);
	read_small(AT_FDCWD, path, label, sizeof(label));
	if (!strstr(label, " (enforce)") && !strstr(label, " (kill)"))
		return refuse(err, "that profile is not enforced");

	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	bool is_in_reach = readlink(path, label, sizeof(label)) > 0;
	for (size_t i = 0; is_in_reach && i < COUNT_OF(SIGNALS); i++)
		is_in_reach = kill(pid, SIGNALS[i]) == 0;
	return is_in_reach ? 0
			   : refuse(err,
				    "hutch could not watch or end the command. Add to %s: "
				    "signal receive, ptrace readby,",
				    name);
}

/* Only root may list profiles and their modes, so a child tries it on. */
static int try_on(const char *name, struct error *err)
{
	int answer[2] = { -1, -1 }, hold[2] = { -1, -1 };
	pid_t pid = pipe2(answer, O_CLOEXEC) < 0 || pipe2(hold, O_CLOEXEC) < 0 ? -1 : fork();
	if (pid == 0)
		wear(name, answer[1], hold[0]);
	int status = pid < 0 ? -errno : -EIO;
	close_fd(&answer[1]);
	if (pid > 0 && read(answer[0], &status, sizeof(status)) < 0)
		status = -errno;
	if (status == -ENOENT)
		status = refuse(err, "no such profile is loaded. See: sudo aa-status");
	else if (status < 0)
		fail(err, status, "change to that profile");
	else
		status = examine(name, pid, err);
	close_fd(&answer[0]);
	close_fd(&hold[0]);
	close_fd(&hold[1]);
	if (pid > 0)
		waitpid(pid, NULL, 0);
	return status < 0 ? error_prefix(err, "--apparmor %s", name) : 0;
}

int apparmor_choose(struct pool *pool, const struct strings *profiles, bool takes_back,
		    const char **label, struct error *err)
{
	char own[LABEL_BYTES_MAX];
	bool is_on = read_small(AT_FDCWD, CURRENT, own, sizeof(own)) > 0;
	*label =
		is_on && takes_back && after_prefix(own, OWN_PROFILE " (") ? COMMAND_PROFILE : NULL;
	if (profiles->count > 0 && !is_on)
		return refuse_as(err, ERROR_UNSUPPORTED,
				 "--apparmor: this kernel has no AppArmor, or it is switched off");
	for (size_t i = 0; i < profiles->count; i++) {
		if (try_on(profiles->items[i], err) < 0)
			return err->code;
		*label = *label ? pool_printf(pool, "%s//&%s", *label, profiles->items[i])
				: profiles->items[i];
	}
	return pool_check(pool, err);
}

int apparmor_stack_on_exec(const char *label, struct error *err)
{
	int status = label ? write_setting(AT_FDCWD, ON_EXEC, "stack %s", label) : 0;
	if (status == 0)
		return 0;
	fail(err, status, "put the command under the AppArmor profile %s", label);
	return error_advise(err, "'sudo aa-status' lists the profiles that are loaded");
}
