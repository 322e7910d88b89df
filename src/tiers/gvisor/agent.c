/* The first process under gVisor: the agent, which makes up for what older releases lack. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/fd.h"
#include "init/ancestry.h"
#include "tiers/guest/agent/agent.h"

static int try_pty_number(void)
{
	int number;
	AUTO_CLOSE int master_fd = open_trusted(AT_FDCWD, "/dev/ptmx", O_RDWR);
	return ioctl(master_fd, TIOCGPTN, &number) < 0 ? -errno : number;
}

/* We have no terminal, so a working one says ENXIO. gVisor's says EIO to everyone in 2024. */
static bool has_working_tty(void)
{
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, "/dev/tty", O_RDWR);
	return fd == -ENXIO && !ancestry_is_needed();
}

/* Some gVisors reuse a pty's number, and some count on. */
static void point_tty_at_next(void)
{
	if (has_working_tty())
		return;
	char path[32];
	int first = try_pty_number(), second = try_pty_number();
	if (first < 0 || second < 0)
		return;
	snprintf(path, sizeof(path), "/dev/pts/%d", second + (second != first));
	if (symlink(path, "/dev/.tty") == 0)
		rename("/dev/.tty", "/dev/tty");
}

/* The ptys of older gVisors turn no key into a signal. */
static bool take_key(void *context, uint32_t number, char key)
{
	static const int SIGNALS[][2] = { { VINTR, SIGINT },
					  { VQUIT, SIGQUIT },
					  { VSUSP, SIGTSTP } };
	const struct task *task = tasks_find(context, number);
	struct termios mode;
	if (!task || task->is_swept || key == _POSIX_VDISABLE ||
	    tcgetattr(task->terminal_fd, &mode) < 0 || !(mode.c_lflag & ISIG))
		return false;
	for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
		if (mode.c_cc[SIGNALS[i][0]] == (cc_t)key)
			return init_send_signal(task->channel_fd, TO_REAPER_KEY, SIGNALS[i][1]) ==
			       0;
	return false;
}

/* To gVisor, the user's files are root's. */
static int become_user(const struct guest *guest, uid_t uid, gid_t gid)
{
	rlim_t tasks = guest->config.numbers[GUEST_TASKS] + 1;
	if (chmod("/dev/shm", 01777) < 0 ||
	    (tasks > 1 && setrlimit(RLIMIT_NPROC, &(struct rlimit){ tasks, tasks }) < 0) ||
	    unshare(CLONE_NEWUSER) < 0)
		return -errno;
	int status = write_setting(AT_FDCWD, "/proc/self/uid_map", "%u 0 1", uid);
	status = status ?: write_setting(AT_FDCWD, "/proc/self/gid_map", "%u 0 1", gid);
	return status ?: capabilities_set(0, 0);
}

int main(void)
{
	static const struct guest_kernel KERNEL = {
		.become_user = become_user,
		.prepare_terminal = point_tty_at_next,
		.take_key = take_key,
	};
	return agent_main(&KERNEL);
}
