#include "base/program.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"

/* Returns a positive errno, as posix_spawn() does. */
static int arrange(posix_spawn_file_actions_t *actions, posix_spawnattr_t *attributes,
		   int passed_fd, int passed_as)
{
	sigset_t none;
	sigemptyset(&none);
	int error =
		posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	error = error ?: posix_spawnattr_setsigmask(attributes, &none);
	if (passed_fd >= 0)
		error = error ?: posix_spawn_file_actions_adddup2(actions, passed_fd, passed_as);

	error = error
			?: posix_spawn_file_actions_addclosefrom_np(
				   actions, PROGRAM_PASSED_FD + (passed_fd >= 0 &&
								 passed_as == PROGRAM_PASSED_FD));

	/* A sanitizer's report must be seen. */
	for (int fd = 0; fd <= (IS_SANITIZED ? STDOUT_FILENO : STDERR_FILENO); fd++)
		if (fd != passed_as)
			error = error
					?: posix_spawn_file_actions_addopen(actions, fd,
									    "/dev/null", O_RDWR, 0);
	return error;
}

static int start(const char *path, const char *const *argv, const char *const *envp, int passed_fd,
		 int passed_as)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	if (posix_spawnattr_init(&attributes) != 0 || posix_spawn_file_actions_init(&actions) != 0)
		return -ENOMEM;
	pid_t pid = 0;
	int error = arrange(&actions, &attributes, passed_fd, passed_as)
			    ?: posix_spawn(&pid, path, &actions, &attributes, (char *const *)argv,
					   (char *const *)envp);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	if (error != 0)
		return -error;
	int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	return pidfd < 0 ? -errno : pidfd;
}

int program_start(const char *path, const char *const *argv, const char *const *envp, int passed_fd)
{
	return start(path, argv, envp, passed_fd, PROGRAM_PASSED_FD);
}

int program_start_into(const char *const *argv, int output_fd)
{
	return start(argv[0], argv, (const char *const[]){ NULL }, output_fd, STDOUT_FILENO);
}

int program_fork_server(void (*serve)(const void *context, int channel_fd), const void *context,
			int kept_fd, int *channel_fd)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	AUTO_CLOSE int near_end = ends[0], far_end = ends[1];
	pid_t pid = fork();
	if (pid == 0) {
		nullify_streams(STDERR_FILENO);
		const int kept[] = { far_end, kept_fd };
		if (setsid() >= 0 && chdir("/") == 0 &&
		    close_others(kept, kept_fd < 0 ? 1 : 2) == 0)
			serve(context, far_end);
		_exit(0);
	}
	int pidfd = pid < 0 ? -1 : (int)syscall(SYS_pidfd_open, pid, 0);
	if (pidfd < 0)
		return -errno;
	*channel_fd = take_fd(&near_end);
	return pidfd;
}

bool program_wait(int *pidfd)
{
	/* With SIGCHLD ignored, there is no status to be had. */
	siginfo_t info = { 0 };
	while (*pidfd >= 0 &&
	       syscall(SYS_waitid, WAIT_FOR_PIDFD, *pidfd, &info, WEXITED, NULL) < 0 &&
	       errno == EINTR)
		continue;
	close_fd(pidfd);
	return info.si_status == 0;
}

void program_end(int *pidfd)
{
	if (*pidfd >= 0)
		syscall(SYS_pidfd_send_signal, *pidfd, SIGKILL, NULL, 0);
	program_wait(pidfd);
}

pid_t program_fork_user_namespace(void)
{
	pid_t parent = getpid(),
	      pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER, NULL, NULL, NULL, NULL);
	if (pid != 0)
		return pid < 0 ? -errno : pid;
	while (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 && getppid() == parent)
		pause();
	_exit(0);
}
