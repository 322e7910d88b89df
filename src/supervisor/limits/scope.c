#include "supervisor/limits/scope.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/program.h"

#define SCOPE_WAIT_MS 5000

/* Never looked up on PATH, which may lead through a workspace. */
static const char *const BUSCTL_PATHS[] = { "/usr/bin/busctl", "/bin/busctl",
					    "/run/current-system/sw/bin/busctl" };

bool scope_has_manager(void)
{
	return access("/run/systemd/system", F_OK) == 0;
}

static bool run_quietly(const char *const *argv)
{
	int pidfd = -1;
	for (size_t i = 0; pidfd < 0 && i < COUNT_OF(BUSCTL_PATHS); i++)
		pidfd = program_start(BUSCTL_PATHS[i], argv, (const char *const[]){ NULL }, -1);
	return pidfd >= 0 && program_wait(&pidfd);
}

static bool request(const char *unit)
{
	char socket_path[PATH_MAX] = "/run/dbus/system_bus_socket", address[PATH_MAX + 32], pid[16];
	if (geteuid() != 0)
		snprintf(socket_path, sizeof(socket_path), "/run/user/%u/bus", geteuid());
	if (access(socket_path, W_OK) < 0)
		return false;
	snprintf(address, sizeof(address), "--address=unix:path=%s", socket_path);
	snprintf(pid, sizeof(pid), "%d", getpid());

	/* clang-format off */
	return run_quietly((const char *const[]){
		"busctl", address, "--timeout=5", "call",
		"org.freedesktop.systemd1", "/org/freedesktop/systemd1",
		"org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))",
		unit, "fail", "4",
		"Description", "s", "hutch sandbox",
		"PIDs", "au", "1", pid,
		"Delegate", "b", "true",
		"CollectMode", "s", "inactive-or-failed",
		"0", NULL });
	/* clang-format on */
}

bool scope_enter(void)
{
	char unit[64];
	snprintf(unit, sizeof(unit), "hutch-%d-%llx.scope", getpid(),
		 (unsigned long long)clock_now_us());
	if (!scope_has_manager() || !request(unit))
		return false;

	/* The call only queues a job. */
	for (uint64_t end_ms = clock_now_ms() + SCOPE_WAIT_MS; clock_now_ms() < end_ms;) {
		char membership[PATH_MAX];
		read_small(AT_FDCWD, "/proc/self/cgroup", membership, sizeof(membership));
		if (strstr(membership, unit))
			return true;
		clock_sleep_ms(1);
	}
	return false;
}
