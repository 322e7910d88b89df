/*
 * The queue of a prepared sandbox: a socket into which the library puts jobs, and from which
 * whichever supervisor waits takes the next. Nothing is sent back. When it is shut, they all end.
 */
#pragma once

#include "base/channel.h"
#include "front/lib/lib.h"

/* hutch QUEUE_FLAG SPARES OPTIONS --, with the queue as QUEUE_FD, and /dev/null as all below. */
#define QUEUE_FLAG "--serve-prepared"
#define QUEUE_FD PIPE_LIFELINE
#define QUEUE_SPARES_MAX 4096

struct job_message {
	/*
	 * By slot. The lifeline is a socket: the library shuts it to cancel the job, and is sent a
	 * byte with the exit status once the job is over.
	 */
	int fds[PIPE_COUNT];
	int words_fd; /* a list: those that would follow `hutch run` */
};

int queue_send(int queue_fd, struct job_message job);

/* Waits for a job. Gives -EPIPE once the queue is shut and empty. */
int queue_receive(int queue_fd, struct job_message *job);
