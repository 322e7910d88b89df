#include "front/lib/queue.h"

#include <errno.h>

#define ANY_PHASE 1

struct queue_message {
	uint32_t kind;
	MESSAGE_BODY struct job_message job;
};

static const struct message_rule RULE = { ANY_PHASE, MESSAGE_OF(job_message, PIPE_COUNT + 1) };
static const struct protocol PROTOCOL = { &RULE, 1, sizeof(struct queue_message) };

int queue_send(int queue_fd, struct job_message job)
{
	/* A signal to the caller may interrupt the wait for room. */
	int status;
	while ((status = channel_send(queue_fd, &PROTOCOL, &(struct queue_message){ .job = job },
				      -1)) == -EAGAIN)
		continue;
	return status;
}

int queue_receive(int queue_fd, struct job_message *job)
{
	struct queue_message message;
	int status = channel_receive(queue_fd, &PROTOCOL, ANY_PHASE, &message);
	if (status == 0)
		*job = message.job;
	return status;
}
