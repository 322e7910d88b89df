/* What the engine and the guest's agent send each other. Both are built from one source, so the
 * format has no version. */
#pragma once

#include "base/cursor.h"
#include "base/text.h"

#define FRAME_HEAD_BYTES 11
#define FRAME_BYTES_MAX (32 * KIB) /* after the head */

enum frame_kind {
	/* Either way. `id` is a stream; see tiers/guest/link.h. */
	FRAME_DATA,
	FRAME_END,     /* no more data follows */
	FRAME_CREDIT,  /* `value` more bytes may be sent */
	FRAME_REFUSE,  /* no more data is wanted */
	FRAME_RESIZE,  /* with a struct winsize */
	FRAME_CONNECT, /* lead this new stream to port `value` of the far loopback */

	/* To the guest. `id` is a command's number, where one is meant. */
	FRAME_LISTS,  /* the next part of what the next GUEST or START is about */
	FRAME_CONFIG, /* with random bytes */
	FRAME_START,  /* with a struct session, in which streams that are one have one number */
	FRAME_SIGNAL,
	FRAME_SIGNAL_ALL,
	FRAME_HANG_UP,
	FRAME_SWEEP, /* end all that the command started */
	FRAME_PING,  /* with the time, as a struct timespec */

	/* From the guest. */
	FRAME_WAITING,  /* the kernel has booted, and knows nothing of any sandbox yet */
	FRAME_UP,       /* `value` as for FRAME_DAEMON */
	FRAME_BROKEN,   /* with a sentence */
	FRAME_DOWN,     /* no process is left, and the disk is in order */
	FRAME_COUNTERS, /* `id` processes were killed for memory, and `value` were refused */
	FRAME_DAEMON,   /* whether one runs that belongs to no command */
	FRAME_STARTED,
	FRAME_FAILED,      /* with a sentence */
	FRAME_EXEC_FAILED, /* `value` is an errno */
	FRAME_STOPPED,     /* `value` is a signal */
	FRAME_MODE,        /* `value` is its terminal's ICANON and ECHO */
	FRAME_EXITED,      /* `value` is a wait status; with a struct frame_usage */
	FRAME_GONE,        /* all that the command started has ended */
	FRAME_KIND_COUNT,
};

struct frame_usage {
	uint32_t cpu_ms, peak_memory_kib, leaves_processes;
};

struct frame {
	enum frame_kind kind;
	uint32_t id, value;
	const void *bytes;
	size_t size;
};

void frame_write(struct text *out, const struct frame *frame);

/* Returns 1 and moves past a frame, which points into the input; 0 if more is needed; or -EPROTO.
 */
int frame_read(struct cursor *input, struct frame *frame);

/* Copies a frame's bytes, if there are just that many. */
bool frame_take(const struct frame *frame, void *out, size_t size);
