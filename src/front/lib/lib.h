/* What the parts of libhutch share. */
#pragma once

#include <hutch.h>
#include <sys/types.h>

#include "base/pool.h"
#include "front/lib/capture.h"

/* Our ends of the pipes. The first three are the standard streams. */
enum pipe_slot {
	PIPE_RECORD = 3, /* for --result, or else for errors */
	PIPE_LIFELINE,   /* the child gets a signal when it closes */
	PIPE_COUNT
};

#define PIPE_RECORD_OPTION "--result=/dev/fd/3"

struct hutch_policy {
	struct pool pool;
	struct strings words;
	struct error error; /* of the first option that failed */
};

struct hutch_process {
	int pidfd;  /* -1 if someone else reaped it at once */
	int job_fd; /* in its place, the lifeline of a prepared sandbox's job; or -1 */
	int epoll_fd;
	int fds[PIPE_COUNT];
	int spare_input_fd;         /* the child's end, which keeps SIGPIPE from us while we feed */
	int taken_fds[PIPE_RECORD]; /* O_PATH, which is no reader, of outputs handed over */
	struct text input;
	size_t input_at;
	struct capture captures[PIPE_LIFELINE]; /* by slot */
	bool has_record, has_waited, has_ended;
	_Atomic bool is_cancelled;
	int wait_status; /* -1 if someone else reaped it */
	struct pool pool;
	struct hutch_result result;
};

/* spawn.c. Starts `hutch WORDS`, and fills in the pidfd and the pipes. It is cancelled if the
 * caller dies, unless `outlives` is other than NULL. */
int lib_spawn(hutch_process *process, const struct strings *words, const void *outlives);

/* Its parts. What they open lies above the slots, where lib_move_up() puts a descriptor. */
int lib_move_up(int *fd);
int lib_open_pipes(int *ours, int *theirs, int count);
int lib_open_sockets(int *ours, int *theirs);
int lib_start_program(const struct strings *words, const int *theirs, pid_t *pid);

/* prepared.c. `options` are all of the job's, and not only those that it adds. */
int lib_run_prepared(const hutch_prepared *prepared, const struct strings *options,
		     const char *const *argv, hutch_process **process);

/* process.c */
typedef int lib_starter(hutch_process *process, const struct strings *words, const void *context);
int lib_start_by(lib_starter *start, const void *context, const struct strings *words,
		 bool has_record, hutch_process **process);
