/*
 * One side of a connection: a socket, with TLS or without, and what waits to go each way. Nothing
 * here blocks. Events are edge-triggered, so the owner, once woken, must go on until no call makes
 * progress. Each function that returns a bool says whether it did.
 */
#pragma once

#include <event2/event.h>
#include <event2/event_struct.h>
#include <openssl/ssl.h>

#include "net/broker/buffer.h"

/* No more is read for a stream that has this much to write. */
#define STREAM_BACKLOG_BYTES (64 * KIB)

/* Pipes count against a limit that the user's other programs share, so few are made. */
#define STREAM_PIPES_MAX 16
#define STREAM_PIPE_BYTES (512 * KIB)

struct pipes {
	int spare[STREAM_PIPES_MAX][2];
	size_t spare_count, count;
};

/* What the streams of one connection share. */
struct stream_owner {
	struct event_base *base;
	struct pipes *pipes;
	void (*wake)(struct stream_owner *owner);
};

struct stream {
	struct stream_owner *owner; /* NULL while there is no socket */
	int fd;
	SSL *tls;
	struct event event;
	struct buffer in, out;
	int pipe[2];
	size_t piped; /* these bytes go before `out` */

	bool can_read, can_write;
	bool at_end;       /* nothing more will be read */
	bool was_aborted;  /* and that was no orderly end */
	bool is_shut;      /* nothing more will be written */
	bool write_failed; /* and that is why */
};

/* Takes the socket, even on failure. */
bool stream_open(struct stream *stream, struct stream_owner *owner, int fd);

/* With `resets`, the peer learns that something went wrong. */
void stream_close(struct stream *stream, bool resets);

/* Returns the socket, and closes the rest. */
int stream_take_socket(struct stream *stream);

/* Takes `tls`, even on failure. What has been read so far is handed to it. */
bool stream_start_tls(struct stream *stream, SSL *tls);

/* Returns 1 when it is complete, 0 while it waits, and -1 if it failed. */
int stream_handshake(struct stream *stream);

/* Reads into `in`, unless that holds `most` bytes. */
bool stream_fill(struct stream *stream, size_t most);

bool stream_flush(struct stream *stream);

/* Ends the writing half, once all is written. */
bool stream_shut(struct stream *stream);

/* Writes what it can of the last bytes, and ends the writing half in the same packet. */
void stream_finish(struct stream *stream);

/* Moves bytes, without copying them where it can, and takes their number from `*most`. */
bool stream_pass(struct stream *from, struct stream *to, uint64_t *most);

static inline size_t stream_backlog(const struct stream *stream)
{
	return stream->piped + buffer_size(&stream->out);
}

static inline bool stream_is_drained(const struct stream *stream)
{
	return stream->at_end && buffer_size(&stream->in) == 0;
}

static inline bool stream_lacks_memory(const struct stream *stream)
{
	return stream->in.text.failed || stream->out.text.failed;
}
