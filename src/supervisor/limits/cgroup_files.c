#include "supervisor/limits/cgroup_files.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/dir.h"

#define CPU_PERIOD_US 100000

static int set_number(int fd, const char *file, uint64_t value)
{
	return write_setting(fd, file, "%" PRIu64, value);
}

int cgroup_limit_memory(const struct cgroup *cgroup, uint64_t bytes, bool kills_all,
			struct error *err)
{
	int fd = cgroup_folder(cgroup, CONTROLLER_MEMORY);
	bool v2 = cgroup->version == 2;
	int status = set_number(fd, v2 ? "memory.max" : "memory.limit_in_bytes", bytes);
	if (status < 0)
		return fail(err, status, "set the memory limit");

	/* Kernels without swap accounting lack the first file. */
	status = v2 ? set_number(fd, "memory.swap.max", 0)
		    : set_number(fd, "memory.memsw.limit_in_bytes", bytes);
	if (status == -ENOENT)
		status = v2 ? 0 : set_number(fd, "memory.swappiness", 0);
	if (status == 0 && v2 && kills_all)
		status = set_number(fd, "memory.oom.group", 1);
	return status < 0 ? fail(err, status, "set the swap limit") : 0;
}

bool cgroup_misses_swap(const struct cgroup *cgroup)
{
	struct sysinfo host;
	const char *file = cgroup->version == 2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes";
	return sysinfo(&host) == 0 && host.totalswap > 0 &&
	       faccessat(cgroup_folder(cgroup, CONTROLLER_MEMORY), file, F_OK, 0) < 0;
}

int cgroup_limit_tasks(const struct cgroup *cgroup, uint64_t count, struct error *err)
{
	int status = set_number(cgroup_folder(cgroup, CONTROLLER_PIDS), "pids.max", count);
	return status < 0 ? fail(err, status, "set the process limit") : 0;
}

int cgroup_limit_cpus(const struct cgroup *cgroup, uint64_t thousandths, struct error *err)
{
	int fd = cgroup_folder(cgroup, CONTROLLER_CPU);
	uint64_t quota_us = thousandths * CPU_PERIOD_US / 1000;
	int status = cgroup->version == 2 ? write_setting(fd, "cpu.max", "%" PRIu64 " %d", quota_us,
							  CPU_PERIOD_US)
					  : set_number(fd, "cpu.cfs_period_us", CPU_PERIOD_US);
	if (status == 0 && cgroup->version == 1)
		status = set_number(fd, "cpu.cfs_quota_us", quota_us);
	return status < 0 ? fail(err, status, "set the processor limit") : 0;
}

static int limit_device(const struct cgroup *cgroup, const char *device, uint64_t rate)
{
	int fd = cgroup_folder(cgroup, CONTROLLER_IO);
	if (cgroup->version == 2)
		return write_setting(fd, "io.max", "%s rbps=%" PRIu64 " wbps=%" PRIu64, device,
				     rate, rate);
	int status =
		write_setting(fd, "blkio.throttle.read_bps_device", "%s %" PRIu64, device, rate);
	if (status < 0)
		return status;
	return write_setting(fd, "blkio.throttle.write_bps_device", "%s %" PRIu64, device, rate);
}

int cgroup_limit_io(const struct cgroup *cgroup, uint64_t bytes_per_second, struct error *err)
{
	size_t limited = 0;
	AUTO_DIR struct dir dir;
	dir_open(&dir, AT_FDCWD, "/sys/block");
	for (const char *name; (name = dir_next(&dir));) {
		char path[NAME_MAX + 8], size[32], device[32];
		snprintf(path, sizeof(path), "%s/size", name);
		read_small(dir.fd, path, size, sizeof(size));
		snprintf(path, sizeof(path), "%s/dev", name);
		if (same(size, "0\n") || read_small(dir.fd, path, device, sizeof(device)) < 0)
			continue;

		device[strcspn(device, "\n")] = '\0';
		int status = limit_device(cgroup, device, bytes_per_second);
		if (status < 0 && status != -ENODEV)
			return fail(err, status, "limit the rate of /dev/%s", name);
		limited += status == 0;
	}
	if (dir.error < 0 || limited == 0)
		return fail(err, dir.error < 0 ? dir.error : -ENODEV, "find the disks to limit");
	return 0;
}

static uint64_t read_number(const struct cgroup *cgroup, enum controller controller,
			    const char *file, const char *label)
{
	char text[512];
	int fd = cgroup_folder(cgroup, controller);
	return fd >= 0 && read_small(fd, file, text, sizeof(text)) > 0
		       ? labelled_number(text, label)
		       : 0;
}

uint64_t cgroup_memory_kills(const struct cgroup *cgroup)
{
	return read_number(cgroup, CONTROLLER_MEMORY,
			   cgroup->version == 2 ? "memory.events" : "memory.oom_control",
			   "oom_kill ");
}

uint64_t cgroup_peak_memory_bytes(const struct cgroup *cgroup)
{
	return read_number(cgroup, CONTROLLER_MEMORY,
			   cgroup->version == 2 ? "memory.peak" : "memory.max_usage_in_bytes", "");
}

uint64_t cgroup_refused_tasks(const struct cgroup *cgroup)
{
	return read_number(cgroup, CONTROLLER_PIDS, "pids.events", "max ");
}

uint64_t cgroup_cpu_ms(const struct cgroup *cgroup)
{
	if (cgroup->version == 2)
		return read_number(cgroup, CONTROLLER_CPU_TIME, "cpu.stat", "usage_usec ") / 1000;
	return read_number(cgroup, CONTROLLER_CPU_TIME, "cpuacct.usage", "") / 1000000;
}
