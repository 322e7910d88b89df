/* The process that the commands descend from: their init, with their ids and limits. */
#include <grp.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "tiers/guest/agent/agent.h"

static int serve(const struct guest *guest, int channel_fd, struct error *err)
{
	const uint64_t *numbers = guest->config.numbers;
	uid_t uid = (uid_t)numbers[GUEST_UID];
	gid_t gid = (gid_t)numbers[GUEST_GID];
	umask((mode_t)numbers[GUEST_UMASK]);
	setrlimit(RLIMIT_NOFILE,
		  &(struct rlimit){ numbers[GUEST_FILES], numbers[GUEST_FILES_MAX] });
	setpriority(PRIO_PROCESS, 0, 0);
	if (mount("proc", "/proc", "proc", 0, NULL) < 0)
		return fail(err, -errno, "mount /proc");
	int status = guest->kernel->become_user(guest, uid, gid);
	if (status == 0 &&
	    (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
	     (!numbers[GUEST_HAS_SUDO] && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)))
		status = -errno;
	status = status ?: close_others(&channel_fd, 1) ?: nullify_streams(STDERR_FILENO);
	if (status < 0)
		return fail(err, status, "become the sandbox's user");
	return exec_serve(&(struct init_config){ 0 }, channel_fd, err);
}

int inner_start(struct guest *guest, struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail(err, -errno, "start the sandbox's init");
	guest->init = (pid_t)syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, NULL, NULL, NULL, NULL);
	if (guest->init == 0) {
		if (serve(guest, ends[1], err) < 0)
			init_send_failure(ends[1], err);
		_exit(0);
	}
	guest->init_fd = ends[0];
	close_fd(&ends[1]);
	return guest->init < 0 ? fail(err, -errno, "start the sandbox's init") : 0;
}

static uint32_t count_of(const struct guest *guest, const char *file, const char *label)
{
	char text[256];
	return guest->cgroup_fd >= 0 && read_small(guest->cgroup_fd, file, text, sizeof(text)) > 0
		       ? (uint32_t)min_u64(labelled_number(text, label), INT32_MAX)
		       : 0;
}

void inner_tell_counters(struct guest *guest)
{
	link_send(&guest->link,
		  (struct frame){ FRAME_COUNTERS, count_of(guest, "memory.events", "oom_kill "),
				  count_of(guest, "pids.events", "max ") });
}
