/* A VM's first steps. One saved boot serves many sandboxes, so what must differ is set on resuming.
 */
#include <linux/random.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "tiers/vm/agent/vm.h"

#define PORT_PATH "/dev/vport0p1"
#define PORT_TRIES 10000
#define SEED_BYTES_MAX 64
#define AHEAD_S_MAX 60

int boot_begin(struct guest *guest, struct error *err)
{
	static const char *const MOUNTS[][2] = { { "devtmpfs", "/dev" },
						 { "proc", "/proc" },
						 { "sysfs", "/sys" } };
	for (size_t i = 0; i < COUNT_OF(MOUNTS); i++) {
		mkdir(MOUNTS[i][1], 0755);
		if (mount(MOUNTS[i][0], MOUNTS[i][1], MOUNTS[i][0], 0, NULL) < 0)
			return fail(err, -errno, "mount %s", MOUNTS[i][1]);
	}
	guest->proc_fd = open_trusted(AT_FDCWD, "/proc", O_PATH);

	char path[32];
	for (int i = 0; snprintf(path, sizeof(path), "/module.%d", i), access(path, F_OK) == 0;
	     i++) {
		int status = modprobe_load(path);
		if (status < 0)
			return fail(err, status, "load %s", path);
		unlink(path);
	}

	int fd = -ENOENT;
	for (int i = 0;
	     i < PORT_TRIES && (fd = open_trusted(AT_FDCWD, PORT_PATH, O_RDWR | O_NONBLOCK)) < 0;
	     i++)
		clock_sleep_ms(1);
	if (fd < 0)
		return fail(err, fd, "open " PORT_PATH);

	/* Until the host's end is known to be there, the port reads as closed. */
	struct pollfd port = { fd, POLLOUT };
	for (int i = 0; i < PORT_TRIES && poll(&port, 1, 0) >= 0 && port.revents != POLLOUT; i++)
		clock_sleep_ms(1);
	guest->link.in_fd = guest->link.out_fd = fd;
	link_send(&guest->link, (struct frame){ FRAME_WAITING });
	return 0;
}

int boot_resume(const struct frame *seed, struct error *err)
{
	struct {
		int bits, size;
		char bytes[SEED_BYTES_MAX];
	} entropy = { SEED_BYTES_MAX * 8, SEED_BYTES_MAX };
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, "/dev/urandom", O_RDWR);
	if (!frame_take(seed, entropy.bytes, sizeof(entropy.bytes)) ||
	    ioctl(fd, RNDADDENTROPY, &entropy) < 0 || ioctl(fd, RNDRESEEDCRNG) < 0)
		return fail(err, -errno, "renew the kernel's random numbers");
	int status = write_setting(AT_FDCWD, "/sys/bus/pci/rescan", "1");
	if (status == 0 && sethostname(SPEC_HOSTNAME, strlen(SPEC_HOSTNAME)) < 0)
		status = -errno;
	return status < 0 ? fail(err, status, "find the machine's devices") : 0;
}

/* The host's time is always a little old when it arrives. */
void boot_set_clock(const struct frame *ping)
{
	struct timespec ours, theirs;
	clock_gettime(CLOCK_REALTIME, &ours);
	if (frame_take(ping, &theirs, sizeof(theirs)) &&
	    (clock_ns(theirs) > clock_ns(ours) || ours.tv_sec > theirs.tv_sec + AHEAD_S_MAX))
		clock_settime(CLOCK_REALTIME, &theirs);
}
