/*
 * fault_probe PATH...
 *
 * Prints what confines it, a fact to a line, and what it may do to each PATH. It then says "end",
 * and waits for a stream to close, so that it can be looked at from outside. It changes no file,
 * if no PATH is an empty folder.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/landlock.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LANDLOCK_LAYERS_MAX 16
#define DESCRIPTORS_CHECKED 256
#define INVALID_FLAG CLONE_PTRACE /* for unshare(), which so fails with no filter too */

static const char *outcome(long result)
{
	return result < 0 ? strerrorname_np(errno) : "ok";
}

static void show_lines(const char *facet, const char *path)
{
	char line[2 * PATH_MAX];
	FILE *file = fopen(path, "re");
	if (!file) {
		printf("%s %s: %s\n", facet, path, outcome(-1));
		return;
	}
	while (fgets(line, sizeof(line), file))
		printf("%s %s: %.*s\n", facet, path, (int)strcspn(line, "\n"), line);
	fclose(file);
}

static void show_namespaces(void)
{
	static const char *const KINDS[] = { "user", "mnt", "pid", "net", "ipc", "uts", "cgroup" };
	for (size_t i = 0; i < sizeof(KINDS) / sizeof(*KINDS); i++) {
		char path[64], name[64] = "";
		snprintf(path, sizeof(path), "/proc/self/ns/%s", KINDS[i]);
		printf("namespace %s\n", readlink(path, name, sizeof(name) - 1) < 0 ? path : name);
	}
	show_lines("ids", "/proc/self/uid_map");
	show_lines("ids", "/proc/self/gid_map");
	show_lines("network", "/proc/net/route");
}

static void show_calls(void)
{
	printf("seccomp unshare %s\n", outcome(unshare(CLONE_NEWUSER | INVALID_FLAG)));
	printf("seccomp bpf %s\n", outcome(syscall(SYS_bpf, -1, 0, 0)));
	printf("seccomp fallocate %s\n", outcome(fallocate(-1, 0, 0, 1)));
	printf("seccomp chmod is filtered %d\n", fchmod(-1, S_ISUID) < 0 && errno != EBADF);
	printf("privileges securebits %d\n", prctl(PR_GET_SECUREBITS));
	printf("init environment %s\n", outcome(access("/proc/1/environ", R_OK)));
	printf("session own %d\n", getsid(0) > 0 && getpgrp() == getpid());
}

static void show_path(const char *path)
{
	struct stat st;
	if (stat(path, &st) == 0 && S_ISREG(st.st_mode))
		show_lines("cover", path);
	printf("cover %s: write %s\n", path, outcome(access(path, W_OK)));

	/* A pinned folder is busy. Any other is not empty. */
	printf("cover %s: remove %s\n", path, outcome(rmdir(path)));
}

/* The kernel stacks only so many layers, so those that can be added tell how many there are. */
static void show_landlock(void)
{
	uint64_t handled = LANDLOCK_ACCESS_FS_MAKE_BLOCK;
	long fd = syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	int layers = LANDLOCK_LAYERS_MAX;
	while (layers > 0 && syscall(SYS_landlock_restrict_self, fd, 0) == 0)
		layers--;
	printf("landlock layers %d\n", fd < 0 ? 0 : layers);
}

int main(int argc, char **argv)
{
	for (int fd = 0; fd < DESCRIPTORS_CHECKED; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			printf("descriptor %d\n", fd);
	for (char **variable = environ; *variable; variable++)
		printf("environment %s\n", *variable);
	show_namespaces();
	show_lines("mount", "/proc/self/mountinfo");
	show_lines("status", "/proc/self/status");
	show_lines("status", "/proc/1/status");
	show_lines("limit", "/proc/self/limits");
	show_calls();
	for (int i = 1; i < argc; i++)
		show_path(argv[i]);
	show_landlock();
	puts("end");
	fflush(stdout);
	poll((struct pollfd[]){ { STDIN_FILENO, POLLIN }, { STDOUT_FILENO, 0 } }, 2, -1);
	return 0;
}
