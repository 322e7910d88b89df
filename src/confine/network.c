#include "confine/network.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/helper.h"

static int create_from_inside(const void *pidfd, struct error *err)
{
	if (setns(*(const int *)pidfd, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNET) < 0)
		return fail(err, -errno, "create a network namespace");

	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_RUNNING };
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
		return fail(err, -errno, "bring up the sandbox's loopback");
	int namespace_fd = ioctl(fd, SIOCGSKNS);
	return namespace_fd < 0 ? fail(err, -errno, "open the network namespace") : namespace_fd;
}

int network_create(int pidfd, struct error *err)
{
	return helper_run(create_from_inside, &pidfd, err);
}
