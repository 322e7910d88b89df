#include "base/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/fd.h"

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int) * CHANNEL_FDS_MAX)];
};

struct message message_new(enum message_kind kind, int value)
{
	struct message message = { .kind = kind, .value = value };
	for (size_t i = 0; i < CHANNEL_FDS_MAX; i++)
		message.fds[i] = -1;
	return message;
}

void message_close_fds(struct message *message)
{
	for (size_t i = 0; i < CHANNEL_FDS_MAX; i++)
		close_fd(&message->fds[i]);
}

int channel_send(int channel_fd, const struct message *message)
{
	int fds[CHANNEL_FDS_MAX];
	size_t count = 0;
	for (size_t i = 0; i < CHANNEL_FDS_MAX; i++)
		if (message->fds[i] >= 0)
			fds[count++] = message->fds[i];

	union control control = { .bytes = { 0 } };
	struct iovec data = { .iov_base = (void *)message, .iov_len = sizeof(*message) };
	struct msghdr packet = { .msg_iov = &data, .msg_iovlen = 1 };
	if (count > 0) {
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(sizeof(int) * count);
		memcpy(CMSG_DATA(&control.header), fds, sizeof(int) * count);
		packet.msg_control = &control;
		packet.msg_controllen = CMSG_SPACE(sizeof(int) * count);
	}

	/* Neither side may be held up by the other's not reading. */
	return sendmsg(channel_fd, &packet, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -errno : 0;
}

int channel_send_within(int channel_fd, const struct message *message, int timeout_ms)
{
	int status;
	while ((status = channel_send(channel_fd, message)) == -EAGAIN &&
	       poll(&(struct pollfd){ channel_fd, POLLOUT }, 1, timeout_ms) > 0)
		continue;
	return status;
}

int channel_tell(int channel_fd, enum message_kind kind, int value)
{
	struct message message = message_new(kind, value);
	return channel_send(channel_fd, &message);
}

int channel_receive(int channel_fd, struct message *message)
{
	union control control;
	struct iovec data = { .iov_base = message, .iov_len = sizeof(*message) };
	struct msghdr packet = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	/* A peer that left our messages unread causes one ECONNRESET, ahead of its own last words.
	 */
	ssize_t size;
	while ((size = recvmsg(channel_fd, &packet, MSG_CMSG_CLOEXEC)) < 0)
		if (errno != EINTR && errno != ECONNRESET)
			return -errno;
	if (size != sizeof(*message))
		return -EPIPE;

	int fds[CHANNEL_FDS_MAX];
	size_t count = 0, used = 0;
	if (packet.msg_controllen >= sizeof(control.header)) {
		count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(fds, CMSG_DATA(&control.header), sizeof(int) * count);
	}
	for (size_t i = 0; i < CHANNEL_FDS_MAX; i++)
		message->fds[i] = message->fds[i] >= 0 && used < count ? fds[used++] : -1;
	message->error.text[sizeof(message->error.text) - 1] = '\0';
	if (!(packet.msg_flags & MSG_CTRUNC))
		return 0;
	message_close_fds(message);
	return -EMFILE;
}
