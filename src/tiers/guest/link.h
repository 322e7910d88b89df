/*
 * One end of the connection between the engine and the guest's agent. Besides frames, it carries
 * byte streams, each between a descriptor on this side and one on the other. A stream's
 * sender waits for credit, so one slow reader holds up no other. The far end may be hostile.
 */
#pragma once

#include <poll.h>
#include <sys/ioctl.h>

#include "base/error.h"
#include "tiers/guest/frame.h"

#define LINK_STREAMS_MAX 8192
#define LINK_CONNECTIONS_MAX 512 /* of those, the streams that lead to ports */
#define LINK_WINDOW_BYTES (128 * KIB)

/* A command's streams are numbered from its own number. The first three are its standard streams.
 */
#define LINK_STREAM_TERMINAL 3
#define LINK_STREAMS_OF_COMMAND 4
#define LINK_STREAM_OF(number, slot) ((uint32_t)(number)*LINK_STREAMS_OF_COMMAND + (uint32_t)(slot))

/* Connections are numbered by the side that accepts them. */
#define LINK_STREAM_CONNECTION (UINT32_C(1) << 31)
#define LINK_STREAM_FROM_GUEST (UINT32_C(1) << 30)

struct link_stream {
	uint32_t id;
	int fd;
	bool reads, writes; /* the descriptor; each is cleared when that way is done with */
	bool is_keyboard;   /* the host's end of a terminal, whose size goes ahead of its input */
	char end_key;       /* what to send for that one's end of file */

	/* Private. */
	bool has_end, discards;
	size_t credit, owed, drain_bytes;
	struct text held;
	struct winsize size;
};

struct link {
	int in_fd, out_fd; /* they don't block */
	int (*on_frame)(void *context, const struct frame *frame, struct error *err);
	void *context;
	bool is_guest;

	/* If set, it is offered each control character for a terminal, and may keep it back. */
	bool (*takes_key)(void *context, uint32_t command, char key);
	struct text in, out;
	size_t out_at;
	struct link_stream *streams;
	size_t count, connection_count;
	uint32_t last_connection;
};

/* Queues a frame. A failure shows at the next turn. */
void link_send(struct link *link, struct frame frame);

/* Queues bytes of any size as FRAME_LISTS. */
void link_send_lists(struct link *link, const struct text *lists);

/* Takes the descriptor over. One that it writes to must not block. If the stream can't be had, the
 * far end is told that it is closed. */
void link_open(struct link *link, struct link_stream stream);
void link_close(struct link *link, uint32_t id);

/* Sends what the descriptor holds now, ends the stream, and throws away whatever comes later. */
void link_drain(struct link *link, uint32_t id);

/* Whether the far end has more for this stream's descriptor. */
bool link_expects(const struct link *link, uint32_t id);

/* Waits, also for `others`, moves what it can, and passes frames that aren't a stream's to
 * `on_frame`. Fails with -EPIPE when the far end has gone. */
int link_turn(struct link *link, struct pollfd *others, size_t count, int wait_ms,
	      struct error *err);

/* Acts on bytes from the far end. */
int link_receive(struct link *link, const void *bytes, size_t size, struct error *err);

void link_free(struct link *link);
