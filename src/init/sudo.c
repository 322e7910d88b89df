#include "init/sudo.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/identity.h"
#include "init/mounts.h"

#define MAP_BYTES_MAX 256

/* Each id of ours stands for itself. The kernel wants a line for each line that we have. */
static int mirror_map(int process_fd, const char *name)
{
	char path[32], ours[MAP_BYTES_MAX], theirs[MAP_BYTES_MAX] = "";
	snprintf(path, sizeof(path), "/proc/self/%s", name);
	int status = read_small(AT_FDCWD, path, ours, sizeof(ours));
	for (char *at = ours; status > 0 && at[strspn(at, " \n")];) {
		unsigned long first = strtoul(at, &at, 10);
		strtoul(at, &at, 10);
		size_t used = strlen(theirs);
		snprintf(theirs + used, sizeof(theirs) - used, "%lu %lu %lu\n", first, first,
			 strtoul(at, &at, 10));
	}
	return status < 0 ? status : write_setting(process_fd, name, "%s", theirs);
}

static int map_ids(const struct identity *identity, int process_fd)
{
	if (identity->ids.has_range)
		return mirror_map(process_fd, "uid_map") ?: mirror_map(process_fd, "gid_map");
	int status = write_setting(process_fd, "setgroups", "deny");
	status = status ?: write_setting(process_fd, "uid_map", "0 %u 1", identity->uid);
	return status ?: write_setting(process_fd, "gid_map", "0 %u 1", identity->gid);
}

int sudo_create_namespace(const struct identity *identity, struct error *err)
{
	pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER, NULL, NULL, NULL, NULL);
	if (pid == 0) {
		/* Otherwise its files in /proc are the host's root's. */
		prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
		syscall(SYS_kill, syscall(SYS_getpid), SIGSTOP);
		_exit(0);
	}
	if (pid < 0)
		return fail_namespace(err, -errno, "create a user namespace for --sudo");
	waitpid(pid, NULL, WUNTRACED | __WALL);

	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/ns/user", pid);
	AUTO_CLOSE int process_fd = identity_open_process(pid);
	int status = process_fd < 0 ? process_fd : map_ids(identity, process_fd);
	status = status ?: mount_bind(path, SUDO_NAMESPACE_PATH, 0);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, __WALL);
	return status < 0 ? fail_namespace(err, status, "prepare the user namespace for --sudo")
			  : 0;
}
