#include "rootfs/sudo/become.h"

#include <grp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/fd.h"
#include "init/sudo.h"
#include "rootfs/sudo/tracer.h"

/* Under no_new_privs, what root holds after an exec is no more than what it held before. */
#define GRANTED                                                                                    \
	(CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_FOWNER) |           \
	 CAPABILITY(CAP_FSETID) | CAPABILITY(CAP_KILL) | CAPABILITY(CAP_SETGID) |                  \
	 CAPABILITY(CAP_SETUID) | CAPABILITY(CAP_SETPCAP) | CAPABILITY(CAP_SETFCAP))

/* A process can have only one tracer. */
static const char *const DEBUGGERS[] = { "gdb", "lldb", "ltrace", "strace", NULL };

/* In a VM, this program is setuid, and root is the guest's real one. */
bool become_is_inside(void)
{
	struct stat ours, roots;
	if (stat(SUDO_PATH, &ours) == 0 && (ours.st_mode & S_ISUID))
		return true;
	return stat("/proc/self/ns/user", &ours) == 0 && stat(SUDO_NAMESPACE_PATH, &roots) == 0 &&
	       ours.st_dev == roots.st_dev && ours.st_ino == roots.st_ino;
}

static bool has_one_id(void)
{
	char map[256], *at = map;
	read_small(AT_FDCWD, "/proc/self/uid_map", map, sizeof(map));
	unsigned long numbers[6];
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		numbers[i] = strtoul(at, &at, 10);
	return numbers[2] + numbers[5] == 1;
}

/* With real users, root can do without a tracer for all but a change to a file of the host's. */
static int start_tracing(struct owner user, const char *program, char **argv, struct error *err)
{
	struct tracer_tasks tasks = { has_one_id(), access(SUDO_COPY_UP_PATH, F_OK) == 0 };
	if (tasks.emulates_users)
		return tracer_start(tasks, user, argv, err);
	if (tasks.copies_up && !listed(DEBUGGERS, basename(program)) &&
	    tracer_start(tasks, user, argv, err) < 0)
		fprintf(stderr, "sudo: %s. They can be removed or replaced, but not changed\n",
			err->text);
	return 0;
}

static int enter(const char *program, char **argv, struct error *err)
{
	struct owner user = { getuid(), getgid() };
	AUTO_CLOSE int fd = open_trusted(AT_FDCWD, SUDO_NAMESPACE_PATH, O_RDONLY);
	if (fd == -ENOENT)
		return refuse(err, "this works only in a sandbox that hutch made with --sudo");
	if (fd < 0 || setns(fd, CLONE_NEWUSER) < 0)
		return fail(err, fd < 0 ? fd : -errno, "enter root's namespace");
	if (start_tracing(user, program, argv, err) < 0)
		return err->code;
	int status = capabilities_keep(GRANTED, 0);
	return status < 0 ? fail(err, status, "limit root's capabilities") : 0;
}

int become(const struct account *account, const char *program, char **argv, struct error *err)
{
	if (!become_is_inside() && enter(program, argv, err) < 0)
		return err->code;
	if (geteuid() != 0 && getuid() == 0 && seteuid(0) < 0)
		return fail(err, -errno, "become root");
	if (setgroups(account->group_count, account->groups) == 0 &&
	    setresgid(account->gid, account->gid, account->gid) == 0 &&
	    setresuid(account->uid, account->uid, account->uid) == 0)
		return 0;
	if (errno == EPERM)
		return refuse(
			err,
			"this process has given up root, and can't have it back. Run sudo from one that sudo did not start");
	if (errno == EINVAL)
		return refuse(err, "%s has an id above 65535, which this sandbox lacks",
			      account->name);
	return fail(err, -errno, "become %s", account->name);
}
