#include "base/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/fd.h"

/* A lasting sandbox's server may be from an earlier install. Raise this when a message changes. */
#define VERSION 2
#define BODY_AT 8

struct header {
	uint32_t kind, version;
};

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int) * CHANNEL_FDS_MAX)];
};

static uint32_t kind_of(const void *message)
{
	return *(const uint32_t *)message;
}

static void *body_of(const void *message)
{
	return (char *)message + BODY_AT;
}

void channel_close_fds(const struct protocol *protocol, void *message)
{
	int *fds = body_of(message);
	for (size_t i = 0; i < protocol->rules[kind_of(message)].fd_count; i++)
		close_fd(&fds[i]);
}

int channel_send(int channel_fd, const struct protocol *protocol, const void *message,
		 int timeout_ms)
{
	struct header header = { kind_of(message), VERSION };
	const struct message_rule *rule = &protocol->rules[header.kind];
	const int *slots = body_of(message);
	int fds[CHANNEL_FDS_MAX];
	size_t count = 0;
	for (size_t i = 0; i < rule->fd_count; i++)
		if (slots[i] >= 0)
			fds[count++] = slots[i];

	union control control = { .bytes = { 0 } };
	struct iovec parts[] = { { &header, sizeof(header) }, { body_of(message), rule->size } };
	struct msghdr packet = { .msg_iov = parts, .msg_iovlen = COUNT_OF(parts) };
	if (count > 0) {
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(sizeof(int) * count);
		memcpy(CMSG_DATA(&control.header), fds, sizeof(int) * count);
		packet.msg_control = &control;
		packet.msg_controllen = CMSG_SPACE(sizeof(int) * count);
	}

	while (sendmsg(channel_fd, &packet, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
		int status = -errno;
		if (status != -EAGAIN || timeout_ms == 0 ||
		    poll(&(struct pollfd){ channel_fd, POLLOUT }, 1, timeout_ms) <= 0)
			return status;
	}
	return 0;
}

/* Returns NULL unless a packet with this header and size may come in this phase. */
static const struct message_rule *find_rule(const struct protocol *protocol, unsigned phase,
					    struct header header, size_t size)
{
	if (size < sizeof(header) || header.version != VERSION ||
	    header.kind >= protocol->rule_count)
		return NULL;
	const struct message_rule *rule = &protocol->rules[header.kind];
	return (rule->phases & phase) && size - sizeof(header) == rule->size ? rule : NULL;
}

int channel_receive(int channel_fd, const struct protocol *protocol, unsigned phase, void *message)
{
	struct header header = { 0 };
	union control control;
	struct iovec parts[] = { { &header, sizeof(header) },
				 { body_of(message), protocol->message_size - BODY_AT } };
	struct msghdr packet = {
		.msg_iov = parts,
		.msg_iovlen = COUNT_OF(parts),
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	/* A peer that left our messages unread causes one ECONNRESET, ahead of its own last words.
	 */
	ssize_t size;
	while ((size = recvmsg(channel_fd, &packet, MSG_CMSG_CLOEXEC)) < 0)
		if (errno != EINTR && errno != ECONNRESET)
			return -errno;

	int fds[CHANNEL_FDS_MAX];
	size_t count = 0, used = 0;
	if (packet.msg_controllen >= sizeof(control.header)) {
		count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(fds, CMSG_DATA(&control.header), sizeof(int) * count);
	}

	const struct message_rule *rule = find_rule(protocol, phase, header, (size_t)size);
	int status = 0;
	if (size == 0)
		status = -EPIPE;
	else if (!rule || (packet.msg_flags & MSG_TRUNC))
		status = -EPROTO;
	else if (packet.msg_flags & MSG_CTRUNC)
		status = -EMFILE;

	if (status == 0) {
		int *slots = body_of(message);
		*(uint32_t *)message = header.kind;
		for (size_t i = 0; i < rule->fd_count; i++)
			slots[i] = slots[i] >= 0 && used < count ? fds[used++] : -1;
		if (rule->text_end > 0)
			((char *)body_of(message))[rule->text_end - 1] = '\0';
	}
	while (used < count)
		close_fd(&fds[used++]);
	return status;
}

struct passed_fds {
	int fds[CHANNEL_PASSED_FDS];
};

struct passing_message {
	uint32_t kind;
	MESSAGE_BODY struct passed_fds body;
};

static const struct message_rule PASSING_RULE = { 1, MESSAGE_OF(passed_fds, CHANNEL_PASSED_FDS) };
static const struct protocol PASSING = { &PASSING_RULE, 1, sizeof(struct passing_message) };

int channel_pass_fds(int channel_fd, const int fds[CHANNEL_PASSED_FDS])
{
	struct passing_message message;
	memset(&message, 0, sizeof(message));
	memcpy(message.body.fds, fds, sizeof(message.body.fds));
	return channel_send(channel_fd, &PASSING, &message, 0);
}

int channel_take_fds(int channel_fd, int fds[CHANNEL_PASSED_FDS])
{
	struct passing_message message = { 0 };
	int status = channel_receive(channel_fd, &PASSING, 1, &message);
	if (status == 0)
		memcpy(fds, message.body.fds, sizeof(message.body.fds));
	return status;
}
