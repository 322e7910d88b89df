/* Starts the hutch program that was installed with this code. PATH could lead into a workspace. */
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/console.h"
#include "base/fd.h"
#include "base/signals.h"
#include "front/lib/lib.h"

/* The loader's name for a library may be relative to a folder that the caller has left since. */
static int find_own_file(char path[PATH_MAX])
{
	FILE *maps = fopen("/proc/self/maps", "re");
	if (!maps)
		return -errno;
	uintptr_t here = (uintptr_t)find_own_file;
	bool is_found = false;
	for (char line[PATH_MAX]; !is_found && fgets(line, sizeof(line), maps);) {
		char *end, *name = strchr(line, '/');
		is_found = name && strtoull(line, &end, 16) <= here && *end == '-' &&
			   here < strtoull(end + 1, NULL, 16);
		if (is_found)
			snprintf(path, PATH_MAX, "%s", name);
	}
	fclose(maps);
	return is_found ? 0 : -ENOENT;
}

/* From a build folder, from lib, and from lib/TRIPLET or libexec/hutch. */
static int find_program(char path[PATH_MAX])
{
	static const char *const PLACES[] = { "/hutch", "/../bin/hutch", "/../../bin/hutch" };
	int status = find_own_file(path);
	char *end = status == 0 ? strrchr(path, '/') : NULL;
	for (size_t i = 0; end && i < COUNT_OF(PLACES); i++) {
		struct stat st;
		snprintf(end, (size_t)(path + PATH_MAX - end), "%s", PLACES[i]);
		if (stat(path, &st) == 0 && S_ISREG(st.st_mode))
			return 0;
	}
	return status ?: -ENOENT;
}

/* Otherwise one could be in the way of another, or pass for a stream that the caller has closed. */
int lib_move_up(int *fd)
{
	if (*fd >= PIPE_COUNT)
		return 0;
	AUTO_CLOSE int low_fd = *fd;
	return (*fd = fcntl(low_fd, F_DUPFD_CLOEXEC, PIPE_COUNT)) < 0 ? -errno : 0;
}

int lib_open_pipes(int *ours, int *theirs, int count)
{
	int status = 0;
	for (int slot = 0; status == 0 && slot < count; slot++) {
		int ends[2];
		bool we_write = slot == STDIN_FILENO || slot == PIPE_LIFELINE;
		if (pipe2(ends, O_CLOEXEC) < 0)
			return -errno;
		ours[slot] = ends[we_write];
		theirs[slot] = ends[!we_write];
		status = lib_move_up(&ours[slot]) ?: lib_move_up(&theirs[slot]);
	}
	return status;
}

int lib_open_sockets(int *ours, int *theirs)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	*ours = ends[0];
	*theirs = ends[1];
	return lib_move_up(ours) ?: lib_move_up(theirs);
}

/* Returns a positive errno, as posix_spawn() does. */
static int set_attributes(posix_spawnattr_t *attributes)
{
	sigset_t none, all;
	sigemptyset(&none);
	sigfillset(&all);
	int error = posix_spawnattr_setflags(
		attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	if (error == 0)
		error = posix_spawnattr_setsigmask(attributes, &none);
	if (error == 0)
		error = posix_spawnattr_setsigdefault(attributes, &all);
	return error;
}

/* Likewise. */
static int place_pipes(posix_spawn_file_actions_t *actions, const int *theirs)
{
	for (int slot = 0; slot < PIPE_COUNT; slot++) {
		int error = posix_spawn_file_actions_adddup2(actions, theirs[slot], slot);
		if (error != 0)
			return error;
	}
	return posix_spawn_file_actions_addclosefrom_np(actions, PIPE_COUNT);
}

/* The caller's, except that errors come to us. */
static struct strings make_environment(struct pool *pool)
{
	struct strings variables = { 0 };
	for (char **variable = environ; variable && *variable; variable++)
		if (!after_prefix(*variable, CONSOLE_ERROR_FD_VARIABLE "="))
			strings_add(pool, &variables, *variable);
	strings_add(pool, &variables,
		    pool_printf(pool, CONSOLE_ERROR_FD_VARIABLE "=%d", PIPE_RECORD));
	return variables;
}

int lib_start_program(const struct strings *words, const int *theirs, pid_t *pid)
{
	char path[PATH_MAX];
	int status = find_program(path);
	if (status < 0)
		return status;

	AUTO_POOL struct pool pool = { 0 };
	const struct strings variables = make_environment(&pool);
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	if (pool.failed || posix_spawnattr_init(&attributes) != 0 ||
	    posix_spawn_file_actions_init(&actions) != 0)
		return -ENOMEM;
	int error = set_attributes(&attributes) ?: place_pipes(&actions, theirs);
	if (error == 0)
		error = posix_spawn(pid, path, &actions, &attributes, (char *const *)words->items,
				    (char *const *)variables.items);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -error;
}

/* The kernel signals a pipe's owner when its last writer goes. PDEATHSIG would follow a thread. */
static void tie(int lifeline_fd, pid_t pid)
{
	if (fcntl(lifeline_fd, F_SETSIG, SIGNAL_CANCEL) == 0 &&
	    fcntl(lifeline_fd, F_SETOWN, pid) == 0)
		fcntl(lifeline_fd, F_SETFL, O_ASYNC);
}

int lib_spawn(hutch_process *process, const struct strings *words, const void *outlives)
{
	int theirs[PIPE_COUNT] = { -1, -1, -1, -1, -1 };
	pid_t pid = 0;
	int status = lib_open_pipes(process->fds, theirs, PIPE_COUNT)
			     ?: lib_start_program(words, theirs, &pid);
	if (status == 0 && !outlives)
		tie(theirs[PIPE_LIFELINE], pid);

	/* This leaves descriptors free for the pidfd. */
	process->spare_input_fd = take_fd(&theirs[STDIN_FILENO]);
	for (int slot = 0; slot < PIPE_COUNT; slot++)
		close_fd(&theirs[slot]);
	if (status == 0 && (process->pidfd = (int)syscall(SYS_pidfd_open, pid, 0)) < 0)
		status = errno == ESRCH ? 0 : -errno;
	return status;
}
