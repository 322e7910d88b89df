#include "net/broker/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)

static void on_event(evutil_socket_t fd, short what, void *context)
{
	(void)fd;
	struct stream *stream = context;

	/* TLS may have to read in order to write, and the other way round. */
	stream->can_read |= (what & EV_READ) || stream->tls;
	stream->can_write |= (what & EV_WRITE) || stream->tls;
	stream->owner->wake(stream->owner);
}

bool stream_open(struct stream *stream, struct stream_owner *owner, int fd)
{
	*stream = (struct stream){ .fd = fd };
	if (event_assign(&stream->event, owner->base, fd, EV_READ | EV_WRITE | EV_ET | EV_PERSIST,
			 on_event, stream) < 0 ||
	    event_add(&stream->event, NULL) < 0) {
		close(fd);
		return false;
	}
	stream->owner = owner;
	return true;
}

static bool borrow_pipe(struct stream *stream)
{
	struct pipes *pipes = stream->owner->pipes;
	if (pipes->spare_count > 0) {
		memcpy(stream->pipe, pipes->spare[--pipes->spare_count], sizeof(stream->pipe));
		return true;
	}
	if (pipes->count == STREAM_PIPES_MAX || pipe2(stream->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
		return false;
	fcntl(stream->pipe[1], F_SETPIPE_SZ, (int)STREAM_PIPE_BYTES);
	pipes->count++;
	return true;
}

/* One that still holds bytes must never serve another connection. */
static void return_pipe(struct stream *stream)
{
	struct pipes *pipes = stream->owner->pipes;
	if (stream->piped == 0) {
		memcpy(pipes->spare[pipes->spare_count++], stream->pipe, sizeof(stream->pipe));
		return;
	}
	close(stream->pipe[0]);
	close(stream->pipe[1]);
	stream->piped = 0;
	pipes->count--;
}

static void discard_output(struct stream *stream)
{
	if (stream->piped > 0)
		return_pipe(stream);
	buffer_free(&stream->out);
}

int stream_take_socket(struct stream *stream)
{
	if (!stream->owner)
		return -1;
	int fd = stream->fd;
	event_del(&stream->event);
	discard_output(stream);
	buffer_free(&stream->in);
	if (stream->tls)
		SSL_free(stream->tls);
	*stream = (struct stream){ 0 };
	return fd;
}

void stream_close(struct stream *stream, bool resets)
{
	int fd = stream_take_socket(stream);
	if (fd >= 0 && resets)
		setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
			   sizeof(struct linger));
	if (fd >= 0)
		close(fd);
}

bool stream_start_tls(struct stream *stream, SSL *tls)
{
	stream->tls = tls;
	stream->can_read = stream->can_write = true;
	if (!tls || !SSL_set_fd(tls, stream->fd))
		return false;
	struct cursor early = buffer_view(&stream->in);
	if (early.left == 0)
		return true;

	BIO *replay = BIO_new(BIO_s_mem());
	if (!replay)
		return false;
	SSL_set0_rbio(tls, replay);
	bool is_written = BIO_write(replay, early.at, (int)early.left) == (int)early.left;
	buffer_free(&stream->in);
	return is_written;
}

int stream_handshake(struct stream *stream)
{
	for (;;) {
		ERR_clear_error();
		int error = SSL_get_error(stream->tls, SSL_do_handshake(stream->tls));
		BIO *socket = SSL_get_wbio(stream->tls), *source = SSL_get_rbio(stream->tls);
		if (error == SSL_ERROR_NONE && source == socket)
			return 1;
		if (error == SSL_ERROR_WANT_WRITE ||
		    (error == SSL_ERROR_WANT_READ && source == socket))
			return 0;
		if (error != SSL_ERROR_WANT_READ)
			return -1;

		/* What was read before TLS began has been used up. */
		BIO_up_ref(socket);
		SSL_set0_rbio(stream->tls, socket);
	}
}

/* Gives a TLS call's result the form of a system call's. */
static ssize_t as_system_call(const struct stream *stream, int result)
{
	int error = SSL_get_error(stream->tls, result);
	if (error == SSL_ERROR_NONE || error == SSL_ERROR_ZERO_RETURN)
		return error == SSL_ERROR_NONE ? result : 0;
	errno = error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? EAGAIN : EPROTO;
	ERR_clear_error();
	return -1;
}

static bool note_read(struct stream *stream, ssize_t size)
{
	if (size < 0 && errno == EAGAIN)
		return stream->can_read = false;
	stream->at_end = size <= 0;

	/* A failed write uses up the socket's error, and reading then sees an orderly end. */
	stream->was_aborted = size < 0 || (size == 0 && stream->write_failed);
	return true;
}

bool stream_fill(struct stream *stream, size_t most)
{
	size_t room = min_u64(excess(most, buffer_size(&stream->in)), READ_BYTES);
	if (!stream->can_read || stream->at_end || room == 0)
		return false;
	char bytes[READ_BYTES];
	ssize_t size = stream->tls ? as_system_call(stream, SSL_read(stream->tls, bytes, (int)room))
				   : recv(stream->fd, bytes, room, 0);
	if (size > 0)
		text_add(&stream->in.text, bytes, (size_t)size);
	return note_read(stream, size);
}

static ssize_t write_some(struct stream *stream, int flags)
{
	struct cursor bytes = buffer_view(&stream->out);
	if (stream->piped > 0)
		return splice(stream->pipe[0], NULL, stream->fd, NULL, stream->piped,
			      SPLICE_F_NONBLOCK);
	return stream->tls
		       ? as_system_call(stream, SSL_write(stream->tls, bytes.at, (int)bytes.left))
		       : send(stream->fd, bytes.at, bytes.left, flags);
}

static bool flush(struct stream *stream, int flags)
{
	if (stream_backlog(stream) == 0 || stream->out.text.failed ||
	    !(stream->can_write || stream->is_shut))
		return false;
	ssize_t size = stream->is_shut ? 0 : write_some(stream, flags);
	if (size < 0 && errno == EAGAIN)
		return stream->can_write = false;

	if (size <= 0) {
		stream->write_failed = stream->is_shut = stream->can_read = true;
		discard_output(stream);
	} else if (stream->piped == 0) {
		buffer_drop(&stream->out, (size_t)size);
	} else if ((stream->piped -= (size_t)size) == 0) {
		return_pipe(stream);
	}
	return true;
}

bool stream_flush(struct stream *stream)
{
	return flush(stream, 0);
}

void stream_finish(struct stream *stream)
{
	if (flush(stream, MSG_MORE))
		stream_shut(stream);
}

bool stream_shut(struct stream *stream)
{
	if (stream->is_shut || stream_backlog(stream) > 0)
		return false;
	if (stream->tls && !stream->was_aborted) {
		int result = SSL_shutdown(stream->tls);
		if (result < 0 && as_system_call(stream, result) < 0 && errno == EAGAIN)
			return false;
	}
	shutdown(stream->fd, SHUT_WR);
	return stream->is_shut = true;
}

/* At TCP's urgent mark, splice() acts as if there were no more. Only a read can tell. */
static bool splice_in(struct stream *from, struct stream *to, uint64_t *most)
{
	ssize_t size = splice(from->fd, NULL, to->pipe[1], NULL, min_u64(*most, STREAM_PIPE_BYTES),
			      SPLICE_F_NONBLOCK);
	bool progress = (size > 0 || (size < 0 && errno != EAGAIN)) && note_read(from, size);
	to->piped = size > 0 ? (size_t)size : 0;
	*most -= to->piped;
	if (to->piped == 0)
		return_pipe(to);
	return progress;
}

bool stream_pass(struct stream *from, struct stream *to, uint64_t *most)
{
	bool could_splice = !from->tls && !to->tls && buffer_size(&from->in) == 0;
	if (stream_backlog(to) >= (could_splice ? 1 : STREAM_BACKLOG_BYTES))
		return false;
	if (could_splice && from->can_read && !from->at_end && borrow_pipe(to) &&
	    splice_in(from, to, most))
		return true;

	bool progress = buffer_size(&from->in) == 0 && stream_fill(from, STREAM_BACKLOG_BYTES);
	struct cursor bytes = buffer_view(&from->in);
	size_t size = min_u64(bytes.left, *most);
	if (size > 0)
		text_add(&to->out.text, (const char *)bytes.at, size);
	buffer_drop(&from->in, size);
	*most -= size;
	return progress || size > 0;
}
