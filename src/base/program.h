/* Starts another program, with no terminal, none of our descriptors, and /dev/null for its streams.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

#define PROGRAM_PASSED_FD 3
#define WAIT_FOR_PIDFD 3 /* P_PIDFD, which older C libraries lack */

/* `passed_fd` becomes its PROGRAM_PASSED_FD, unless it is -1. Returns a pidfd, or a negative errno.
 */
int program_start(const char *path, const char *const *argv, const char *const *envp,
		  int passed_fd);

/* The same for the program at argv[0], with no variables, and `output_fd` as its standard output.
 */
int program_start_into(const char *const *argv, int output_fd);

/*
 * Forks a process that calls `serve` with its end of a new channel. It has a session of its own, so
 * it outlives a caller that is killed, and no other descriptor but `kept_fd`, unless that is -1.
 * Returns a pidfd, or a negative errno.
 */
int program_fork_server(void (*serve)(const void *context, int channel_fd), const void *context,
			int kept_fd, int *channel_fd);

/* Waits for its end, and closes the pidfd. Returns false if it is known to have failed. */
bool program_wait(int *pidfd);

/* Kills it first. Takes -1 too. */
void program_end(int *pidfd);

/*
 * Starts a child that only waits, in a new user namespace, so that its ids can be mapped. Kill it,
 * and reap it with __WALL. Takes no heap. Returns a negative errno on failure.
 */
pid_t program_fork_user_namespace(void);
