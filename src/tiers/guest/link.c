#include "tiers/guest/link.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/lists.h"

#define BUSY_BYTES (256 * KIB) /* with this much unsent, no stream is read */
#define UNSENT_BYTES_MAX (2 * LISTS_BYTES_MAX)
#define DRAIN_BYTES_MAX (2 * MIB) /* more than a pipe or a pty holds */

void link_send(struct link *link, struct frame frame)
{
	frame_write(&link->out, &frame);
}

void link_send_lists(struct link *link, const struct text *lists)
{
	for (size_t at = 0; at < lists->size; at += FRAME_BYTES_MAX)
		link_send(link,
			  (struct frame){ FRAME_LISTS, .bytes = lists->data + at,
					  .size = min_u64(lists->size - at, FRAME_BYTES_MAX) });
}

static struct link_stream *find(const struct link *link, uint32_t id)
{
	for (struct link_stream *stream = link->streams;
	     stream && stream < link->streams + link->count; stream++)
		if (stream->id == id && stream->fd >= 0)
			return stream;
	return NULL;
}

static void stop_reading(struct link *link, struct link_stream *stream)
{
	if (stream->reads)
		link_send(link, (struct frame){ FRAME_END, stream->id });
	stream->reads = false;
}

static void stop_writing(struct link *link, struct link_stream *stream)
{
	if (stream->writes && !stream->has_end)
		link_send(link, (struct frame){ FRAME_REFUSE, stream->id });
	stream->writes = false;
	text_free(&stream->held);
}

static void close_stream(struct link *link, struct link_stream *stream)
{
	stop_reading(link, stream);
	stop_writing(link, stream);
	close_fd(&stream->fd);
}

void link_open(struct link *link, struct link_stream stream)
{
	bool is_connection = stream.id & LINK_STREAM_CONNECTION;
	bool fits = stream.fd >= 0 && link->count < LINK_STREAMS_MAX && !find(link, stream.id) &&
		    (!is_connection || link->connection_count < LINK_CONNECTIONS_MAX);
	struct link_stream *streams =
		fits ? reallocarray(link->streams, link->count + 1, sizeof(stream)) : NULL;
	if (!streams) {
		close_stream(link, &stream);
		return;
	}
	stream.credit = LINK_WINDOW_BYTES;
	link->streams = streams;
	link->streams[link->count++] = stream;
	link->connection_count += is_connection;
}

void link_close(struct link *link, uint32_t id)
{
	struct link_stream *stream = find(link, id);
	if (stream)
		close_stream(link, stream);
}

bool link_expects(const struct link *link, uint32_t id)
{
	const struct link_stream *stream = find(link, id);
	return stream && stream->writes;
}

static bool may_read(const struct link *link, const struct link_stream *stream)
{
	return stream->discards ||
	       (stream->reads && stream->credit > 0 && link->out.size - link->out_at < BUSY_BYTES);
}

static void read_stream(struct link *link, struct link_stream *stream, bool is_hung_up)
{
	char bytes[FRAME_BYTES_MAX];
	ssize_t size =
		read(stream->fd, bytes,
		     stream->discards ? sizeof(bytes) : min_u64(stream->credit, sizeof(bytes)));
	bool is_empty = size < 0 && (errno == EAGAIN || errno == EINTR);
	if (size == 0 && stream->is_keyboard && !is_hung_up)
		bytes[size++] = stream->end_key;
	if (stream->discards) {
		stream->discards = size > 0 || is_empty;
		return;
	}
	if (size > 0) {
		link_send(link, (struct frame){ FRAME_DATA, stream->id, 0, bytes, (size_t)size });
		stream->credit -= (size_t)size;
	}
	if (stream->drain_bytes > 0) {
		stream->drain_bytes = size > 0 ? excess(stream->drain_bytes, (size_t)size) : 0;
		stream->discards = stream->drain_bytes == 0;
	}
	if (stream->discards || (size <= 0 && !is_empty))
		stop_reading(link, stream);
}

void link_drain(struct link *link, uint32_t id)
{
	struct link_stream *stream = find(link, id);
	if (stream && stream->reads)
		stream->drain_bytes = DRAIN_BYTES_MAX;
}

static void write_stream(struct link *link, struct link_stream *stream)
{
	struct text *held = &stream->held;
	ssize_t size = held->size > 0 ? write(stream->fd, held->data, held->size) : 0;
	if (size < 0 && errno != EAGAIN && errno != EINTR)
		stop_writing(link, stream);
	if (size > 0) {
		held->size -= (size_t)size;
		memmove(held->data, held->data + size, held->size);
		stream->owed += (size_t)size;
	}
	if (stream->owed >= LINK_WINDOW_BYTES / 4) {
		link_send(link, (struct frame){ FRAME_CREDIT, stream->id, (uint32_t)stream->owed });
		stream->owed = 0;
	}
	if (stream->has_end && held->size == 0) {
		stop_writing(link, stream);
		if (stream->id & LINK_STREAM_CONNECTION)
			shutdown(stream->fd, SHUT_WR);
	}
}

static void hold(struct link *link, struct link_stream *stream, const char *bytes, size_t size)
{
	bool has_keys = link->takes_key && !(stream->id & LINK_STREAM_CONNECTION) &&
			stream->id % LINK_STREAMS_OF_COMMAND == LINK_STREAM_TERMINAL;
	for (size_t i = 0; has_keys && i < size; i++) {
		if (iscntrl((unsigned char)bytes[i]) &&
		    link->takes_key(link->context, stream->id / LINK_STREAMS_OF_COMMAND, bytes[i]))
			stream->owed++;
		else
			text_add(&stream->held, &bytes[i], 1);
	}
	if (!has_keys)
		text_add(&stream->held, bytes, size);
	link->out.failed |= stream->held.failed;
}

/* Returns false if the far end has broken the rules. A stream that we have closed may still be
 * spoken of. */
static bool hear_of_stream(struct link *link, const struct frame *frame)
{
	struct link_stream *stream = find(link, frame->id);
	if (stream && frame->kind == FRAME_CREDIT) {
		stream->credit += frame->value;
		return stream->credit <= LINK_WINDOW_BYTES;
	}
	struct winsize size;
	if (frame->kind == FRAME_RESIZE) {
		if (stream && link->is_guest && frame_take(frame, &size, sizeof(size)))
			ioctl(stream->fd, TIOCSWINSZ, &size);
		return link->is_guest;
	}
	if (stream && frame->kind == FRAME_REFUSE)
		stream->reads = false;
	if (!stream || !stream->writes || frame->kind == FRAME_REFUSE)
		return true;
	if (stream->has_end || stream->held.size + stream->owed + frame->size > LINK_WINDOW_BYTES)
		return false;
	stream->has_end = frame->kind == FRAME_END;
	hold(link, stream, frame->bytes, frame->size);
	write_stream(link, stream);
	return true;
}

int link_receive(struct link *link, const void *bytes, size_t size, struct error *err)
{
	text_add(&link->in, bytes, size);
	if (link->in.failed)
		return fail(err, -ENOMEM, "hear from the guest");
	struct cursor input = cursor_over(text_string(&link->in), link->in.size);
	struct frame frame;
	int status;
	while ((status = frame_read(&input, &frame)) > 0) {
		if (frame.kind < FRAME_CONNECT && !hear_of_stream(link, &frame))
			return refuse(err, "the guest sent more than it may");
		if (frame.kind >= FRAME_CONNECT && link->on_frame(link->context, &frame, err) < 0)
			return err->code;
	}
	if (link->in.data)
		memmove(link->in.data, input.at, link->in.size = input.left);
	return status < 0 ? refuse(err, "the guest sent something that is not a frame") : 0;
}

static int flush(struct link *link, struct error *err)
{
	struct text *out = &link->out;
	ssize_t size = 1;
	while (link->out_at < out->size &&
	       (size = write(link->out_fd, out->data + link->out_at, out->size - link->out_at)) > 0)
		link->out_at += (size_t)size;
	if (size < 0 && errno != EAGAIN && errno != EINTR)
		return fail(err, -EPIPE, "speak to the guest");
	if (link->out_at > 0 && link->out_at >= out->size / 2) {
		memmove(out->data, out->data + link->out_at, out->size -= link->out_at);
		link->out_at = 0;
	}
	return out->failed || out->size - link->out_at > UNSENT_BYTES_MAX
		       ? refuse(err, "the guest does not read what it is sent")
		       : 0;
}

static void forget_closed(struct link *link)
{
	size_t kept = 0;
	link->connection_count = 0;
	for (size_t i = 0; i < link->count; i++) {
		struct link_stream *stream = &link->streams[i];
		if (!stream->reads && !stream->writes && !stream->discards)
			close_fd(&stream->fd);
		if (stream->fd < 0)
			continue;
		link->connection_count += (stream->id & LINK_STREAM_CONNECTION) != 0;
		link->streams[kept++] = *stream;
	}
	link->count = kept;
}

/* A pty that is no one's controlling terminal sends no signal when its size changes. */
static void check_size(struct link *link, struct link_stream *stream)
{
	struct winsize size;
	if (ioctl(stream->fd, TIOCGWINSZ, &size) < 0 ||
	    memcmp(&size, &stream->size, sizeof(size)) == 0)
		return;
	stream->size = size;
	link_send(link, (struct frame){ FRAME_RESIZE, stream->id, 0, &size, sizeof(size) });
}

static int wait_and_move(struct link *link, struct pollfd *waits, size_t count, int wait_ms)
{
	struct pollfd *of_streams = waits + count;
	for (size_t i = 0; i < link->count; i++) {
		const struct link_stream *stream = &link->streams[i];
		short events = (short)((may_read(link, stream) ? POLLIN : 0) |
				       (stream->held.size > 0 ? POLLOUT : 0));
		of_streams[i] = (struct pollfd){ events ? stream->fd : -1, events };
		wait_ms = stream->drain_bytes > 0 && (events & POLLIN) ? 0 : wait_ms;
	}
	if (poll(waits, count + link->count, wait_ms) < 0)
		return errno == EINTR ? 0 : -errno;
	for (size_t i = 0; i < link->count; i++) {
		struct link_stream *stream = &link->streams[i];
		short events = of_streams[i].revents;
		if (stream->is_keyboard)
			check_size(link, stream);
		if ((events & ~POLLIN) && stream->held.size > 0)
			write_stream(link, stream);
		if (((events & ~POLLOUT) || stream->drain_bytes > 0) && may_read(link, stream))
			read_stream(link, stream, events & POLLHUP);
	}
	return 0;
}

int link_turn(struct link *link, struct pollfd *others, size_t count, int wait_ms,
	      struct error *err)
{
	forget_closed(link);
	if (flush(link, err) < 0)
		return err->code;
	struct pollfd *waits = calloc(count + 2 + link->count, sizeof(*waits));
	if (!waits)
		return fail(err, -ENOMEM, "wait for the guest");
	for (size_t i = 0; i < count; i++)
		waits[i] = (struct pollfd){ others[i].fd, others[i].events };
	waits[count] = (struct pollfd){ link->in_fd, POLLIN };
	waits[count + 1] =
		(struct pollfd){ link->out.size > link->out_at ? link->out_fd : -1, POLLOUT };
	int status = wait_and_move(link, waits, count + 2, wait_ms);
	for (size_t i = 0; i < count; i++)
		others[i].revents = waits[i].revents;
	bool has_input = waits[count].revents;
	free(waits);
	if (status < 0)
		return fail(err, status, "wait for the guest");

	char bytes[2 * FRAME_BYTES_MAX];
	ssize_t size = has_input ? read(link->in_fd, bytes, sizeof(bytes)) : 0;
	if (has_input && (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)))
		return fail(err, -EPIPE, "hear from the guest");
	return size > 0 ? link_receive(link, bytes, (size_t)size, err) : 0;
}

void link_free(struct link *link)
{
	for (size_t i = 0; i < link->count; i++)
		close_stream(link, &link->streams[i]);
	free(link->streams);
	text_free(&link->in);
	text_free(&link->out);
}
