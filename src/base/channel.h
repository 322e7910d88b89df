/*
 * Messages between hutch's processes, over a socket that keeps their bounds. Nothing here takes the
 * heap.
 *
 * A protocol has a struct for each kind of message, and a table that says in which of the
 * receiver's phases each may come. A message starts with its kind, and has those structs in a union
 * that is marked MESSAGE_BODY. A struct starts with its descriptors, each -1 if there is none.
 */
#pragma once

#include "base/error.h"

#define CHANNEL_FDS_MAX 32
#define MESSAGE_BODY _Alignas(8)

struct message_rule {
	unsigned phases; /* bits that the protocol defines */
	size_t size, fd_count;
	size_t text_end; /* the end of a string in it, which the receiver gets terminated; or 0 */
};

#define MESSAGE_OF(type, fds) .size = sizeof(struct type), .fd_count = (fds)
#define MESSAGE_TEXT(type, member)                                                                 \
	.text_end = offsetof(struct type, member) + sizeof(((struct type *)0)->member)

struct protocol {
	const struct message_rule *rules; /* indexed by kind */
	size_t rule_count;
	size_t message_size;
};

/* Waits `timeout_ms` for room; -1 is for ever. The descriptors stay the sender's. */
int channel_send(int channel_fd, const struct protocol *protocol, const void *message,
		 int timeout_ms);

/* Waits for a message, whose descriptors are then the caller's. Returns -EPIPE once the other side
 * is gone, and -EPROTO for a message that is malformed, or not allowed in this phase. */
int channel_receive(int channel_fd, const struct protocol *protocol, unsigned phase, void *message);

void channel_close_fds(const struct protocol *protocol, void *message);

/* For a program that is handed nothing but a few descriptors. */
#define CHANNEL_PASSED_FDS 3
int channel_pass_fds(int channel_fd, const int fds[CHANNEL_PASSED_FDS]);
int channel_take_fds(int channel_fd, int fds[CHANNEL_PASSED_FDS]);
