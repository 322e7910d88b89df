/* A VM's init: the agent, with a root, a network and a cgroup to set up first. */
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/fd.h"
#include "tiers/vm/agent/vm.h"

#define CGROUPS "/sys/fs/cgroup"
#define CONTROLLERS "+cpu +cpuset +io +memory +pids"

static int make_cgroup(struct guest *guest)
{
	const uint64_t *numbers = guest->config.numbers;
	if (mount("cgroup2", CGROUPS, "cgroup2", 0, NULL) < 0 ||
	    mkdir(CGROUPS "/sandbox", 0755) < 0)
		return -errno;
	int fd = guest->cgroup_fd = open_trusted(AT_FDCWD, CGROUPS "/sandbox", O_PATH);
	int status = write_setting(AT_FDCWD, CGROUPS "/cgroup.subtree_control",
				   numbers[GUEST_HAS_SUDO] ? CONTROLLERS : "+memory +pids");
	if (status == 0 && numbers[GUEST_MEMORY_BYTES] > 0)
		status = write_setting(fd, "memory.max", "%" PRIu64, numbers[GUEST_MEMORY_BYTES]);
	if (status == 0 && numbers[GUEST_TASKS] > 0)
		status = write_setting(fd, "pids.max", "%" PRIu64, numbers[GUEST_TASKS]);
	return status;
}

/* That cgroup becomes the top, so that the limits hold for containers too. */
static int enter_cgroup(const struct guest *guest)
{
	int fd = guest->cgroup_fd, status = write_setting(fd, "cgroup.procs", "0");
	if (status == 0 && (unshare(CLONE_NEWCGROUP) < 0 || umount2(CGROUPS, MNT_DETACH) < 0 ||
			    mount("cgroup2", CGROUPS, "cgroup2", 0, NULL) < 0))
		status = -errno;
	if (status < 0 || !guest->config.numbers[GUEST_HAS_SUDO])
		return status;
	mkdirat(fd, "commands", 0755);
	return write_setting(fd, "commands/cgroup.procs", "0")
		       ?: write_setting(fd, "cgroup.subtree_control", CONTROLLERS);
}

static int become_user(const struct guest *guest, uid_t uid, gid_t gid)
{
	int status = enter_cgroup(guest);
	if (status == 0 && (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 || setgroups(0, NULL) < 0 ||
			    setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
		status = -errno;
	return status ?: capabilities_set(1U << CAP_KILL, 0);
}

static int boot(struct guest *guest, struct error *err)
{
	/* It is the console, until the link has a port of its own. */
	fcntl(STDOUT_FILENO, F_SETFL, 0);
	return boot_begin(guest, err);
}

static int configure(struct guest *guest, const struct frame *seed, struct error *err)
{
	if (boot_resume(seed, err) < 0 || root_assemble(guest, err) < 0 ||
	    network_configure(guest->config.numbers[GUEST_HAS_NETWORK], err) < 0)
		return err->code;
	int status = make_cgroup(guest);
	return status < 0 ? fail(err, status, "set the sandbox's limits") : 0;
}

static void on_ping(const struct guest *guest, const struct frame *ping)
{
	boot_set_clock(ping);
	if (guest->init > 0)
		root_trim(guest);
}

static int open_docker(struct guest *guest, struct error *err)
{
	if (!guest->config.numbers[GUEST_HAS_SUDO])
		return 0;
	return docker_listen(guest, err) ?: docker_has_containers();
}

int main(int count, char **words)
{
	static const struct guest_kernel KERNEL = {
		.boot = boot,
		.configure = configure,
		.become_user = become_user,
		.on_ping = on_ping,
		.open_daemon = open_docker,
		.start_daemon = docker_start,
		.note_daemon_end = docker_note_end,
	};
	return ends_with(words[0], "/modprobe") ? modprobe_main(words[count - 1])
						: agent_main(&KERNEL);
}
