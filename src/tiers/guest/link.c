#include "tiers/guest/link.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/lists.h"

#define BUSY_BYTES (256 * KIB) /* with this much unsent, no lane is read */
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

static struct lane *find(const struct link *link, uint32_t id)
{
	for (struct lane *lane = link->lanes; lane && lane < link->lanes + link->count; lane++)
		if (lane->id == id && lane->fd >= 0)
			return lane;
	return NULL;
}

static void stop_reading(struct link *link, struct lane *lane)
{
	if (lane->reads)
		link_send(link, (struct frame){ FRAME_END, lane->id });
	lane->reads = false;
}

static void stop_writing(struct link *link, struct lane *lane)
{
	if (lane->writes && !lane->has_end)
		link_send(link, (struct frame){ FRAME_REFUSE, lane->id });
	lane->writes = false;
	text_free(&lane->held);
}

static void close_lane(struct link *link, struct lane *lane)
{
	stop_reading(link, lane);
	stop_writing(link, lane);
	close_fd(&lane->fd);
}

void link_open(struct link *link, struct lane lane)
{
	bool is_connection = lane.id & LANE_CONNECTION;
	bool fits = lane.fd >= 0 && link->count < LINK_LANES_MAX && !find(link, lane.id) &&
		    (!is_connection || link->connection_count < LINK_CONNECTIONS_MAX);
	struct lane *lanes = fits ? reallocarray(link->lanes, link->count + 1, sizeof(lane)) : NULL;
	if (!lanes) {
		close_lane(link, &lane);
		return;
	}
	lane.credit = LINK_WINDOW_BYTES;
	link->lanes = lanes;
	link->lanes[link->count++] = lane;
	link->connection_count += is_connection;
}

void link_close(struct link *link, uint32_t id)
{
	struct lane *lane = find(link, id);
	if (lane)
		close_lane(link, lane);
}

bool link_expects(const struct link *link, uint32_t id)
{
	const struct lane *lane = find(link, id);
	return lane && lane->writes;
}

static bool may_read(const struct link *link, const struct lane *lane)
{
	return lane->discards ||
	       (lane->reads && lane->credit > 0 && link->out.size - link->out_at < BUSY_BYTES);
}

static void read_lane(struct link *link, struct lane *lane, bool is_hung_up)
{
	char bytes[FRAME_BYTES_MAX];
	ssize_t size = read(lane->fd, bytes,
			    lane->discards ? sizeof(bytes) : min_u64(lane->credit, sizeof(bytes)));
	bool is_empty = size < 0 && (errno == EAGAIN || errno == EINTR);
	if (size == 0 && lane->is_keyboard && !is_hung_up)
		bytes[size++] = lane->end_key;
	if (lane->discards) {
		lane->discards = size > 0 || is_empty;
		return;
	}
	if (size > 0) {
		link_send(link, (struct frame){ FRAME_DATA, lane->id, 0, bytes, (size_t)size });
		lane->credit -= (size_t)size;
	}
	if (lane->drain_bytes > 0) {
		lane->drain_bytes = size > 0 ? excess(lane->drain_bytes, (size_t)size) : 0;
		lane->discards = lane->drain_bytes == 0;
	}
	if (lane->discards || (size <= 0 && !is_empty))
		stop_reading(link, lane);
}

void link_drain(struct link *link, uint32_t id)
{
	struct lane *lane = find(link, id);
	if (lane && lane->reads)
		lane->drain_bytes = DRAIN_BYTES_MAX;
}

static void write_lane(struct link *link, struct lane *lane)
{
	struct text *held = &lane->held;
	ssize_t size = held->size > 0 ? write(lane->fd, held->data, held->size) : 0;
	if (size < 0 && errno != EAGAIN && errno != EINTR)
		stop_writing(link, lane);
	if (size > 0) {
		held->size -= (size_t)size;
		memmove(held->data, held->data + size, held->size);
		lane->owed += (size_t)size;
	}
	if (lane->owed >= LINK_WINDOW_BYTES / 4) {
		link_send(link, (struct frame){ FRAME_CREDIT, lane->id, (uint32_t)lane->owed });
		lane->owed = 0;
	}
	if (lane->has_end && held->size == 0) {
		stop_writing(link, lane);
		if (lane->id & LANE_CONNECTION)
			shutdown(lane->fd, SHUT_WR);
	}
}

static void hold(struct link *link, struct lane *lane, const char *bytes, size_t size)
{
	bool has_keys = link->takes_key && !(lane->id & LANE_CONNECTION) &&
			lane->id % LANES_OF_COMMAND == LANE_TERMINAL;
	for (size_t i = 0; has_keys && i < size; i++) {
		if (iscntrl((unsigned char)bytes[i]) &&
		    link->takes_key(link->context, lane->id / LANES_OF_COMMAND, bytes[i]))
			lane->owed++;
		else
			text_add(&lane->held, &bytes[i], 1);
	}
	if (!has_keys)
		text_add(&lane->held, bytes, size);
	link->out.failed |= lane->held.failed;
}

/* Returns false if the far end has broken the rules. A lane that we have closed may still be spoken
 * of. */
static bool hear_of_lane(struct link *link, const struct frame *frame)
{
	struct lane *lane = find(link, frame->id);
	if (lane && frame->kind == FRAME_CREDIT) {
		lane->credit += frame->value;
		return lane->credit <= LINK_WINDOW_BYTES;
	}
	struct winsize size;
	if (frame->kind == FRAME_RESIZE) {
		if (lane && link->is_guest && frame_take(frame, &size, sizeof(size)))
			ioctl(lane->fd, TIOCSWINSZ, &size);
		return link->is_guest;
	}
	if (lane && frame->kind == FRAME_REFUSE)
		lane->reads = false;
	if (!lane || !lane->writes || frame->kind == FRAME_REFUSE)
		return true;
	if (lane->has_end || lane->held.size + lane->owed + frame->size > LINK_WINDOW_BYTES)
		return false;
	lane->has_end = frame->kind == FRAME_END;
	hold(link, lane, frame->bytes, frame->size);
	write_lane(link, lane);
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
		if (frame.kind < FRAME_CONNECT && !hear_of_lane(link, &frame))
			return refuse(err, "the guest sent more than it may");
		if (frame.kind >= FRAME_CONNECT && link->hear(link->context, &frame, err) < 0)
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
		struct lane *lane = &link->lanes[i];
		if (!lane->reads && !lane->writes && !lane->discards)
			close_fd(&lane->fd);
		if (lane->fd < 0)
			continue;
		link->connection_count += (lane->id & LANE_CONNECTION) != 0;
		link->lanes[kept++] = *lane;
	}
	link->count = kept;
}

/* A pty that is no one's controlling terminal sends no signal when its size changes. */
static void check_size(struct link *link, struct lane *lane)
{
	struct winsize size;
	if (ioctl(lane->fd, TIOCGWINSZ, &size) < 0 || memcmp(&size, &lane->size, sizeof(size)) == 0)
		return;
	lane->size = size;
	link_send(link, (struct frame){ FRAME_RESIZE, lane->id, 0, &size, sizeof(size) });
}

static int wait_and_move(struct link *link, struct pollfd *waits, size_t count, int wait_ms)
{
	struct pollfd *of_lanes = waits + count;
	for (size_t i = 0; i < link->count; i++) {
		const struct lane *lane = &link->lanes[i];
		short events = (short)((may_read(link, lane) ? POLLIN : 0) |
				       (lane->held.size > 0 ? POLLOUT : 0));
		of_lanes[i] = (struct pollfd){ events ? lane->fd : -1, events };
		wait_ms = lane->drain_bytes > 0 && (events & POLLIN) ? 0 : wait_ms;
	}
	if (poll(waits, count + link->count, wait_ms) < 0)
		return errno == EINTR ? 0 : -errno;
	for (size_t i = 0; i < link->count; i++) {
		struct lane *lane = &link->lanes[i];
		short events = of_lanes[i].revents;
		if (lane->is_keyboard)
			check_size(link, lane);
		if ((events & ~POLLIN) && lane->held.size > 0)
			write_lane(link, lane);
		if (((events & ~POLLOUT) || lane->drain_bytes > 0) && may_read(link, lane))
			read_lane(link, lane, events & POLLHUP);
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
		close_lane(link, &link->lanes[i]);
	free(link->lanes);
	text_free(&link->in);
	text_free(&link->out);
}
