/* Sends any bytes, with descriptors, to a receiver of each protocol in each phase. */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "fuzz.h"
#include "init/messages.h"
#include "lasting/messages.h"
#include "net/broker_messages.h"
#include "net/source_messages.h"
#include "workspace/watcher_messages.h"

#define FDS_SENT_MAX 4
#define BODY_OFFSET 8

static const struct protocol *const PROTOCOLS[] = { &INIT_PROTOCOL, &BROKER_PROTOCOL,
						    &WATCHER_PROTOCOL, &SERVER_PROTOCOL,
						    &SOURCE_PROTOCOL };

static void send_raw(int fd, const void *bytes, size_t size, size_t fd_count)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(FDS_SENT_MAX * sizeof(int))] = { 0 };
	struct msghdr header = { .msg_iov = &(struct iovec){ (void *)bytes, size },
				 .msg_iovlen = 1 };
	if (fd_count > 0) {
		header.msg_control = control;
		header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
		struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
		*rights = (struct cmsghdr){ CMSG_LEN(fd_count * sizeof(int)), SOL_SOCKET,
					    SCM_RIGHTS };
		for (size_t i = 0; i < fd_count; i++)
			memcpy(CMSG_DATA(rights) + i * sizeof(int), &(int){ STDERR_FILENO },
			       sizeof(int));
	}
	REQUIRE(sendmsg(fd, &header, 0) == (ssize_t)size);
}

static void check(const struct protocol *protocol, unsigned phase, const char *message,
		  int first_new_fd)
{
	unsigned kind;
	memcpy(&kind, message, sizeof(kind));
	REQUIRE(kind < protocol->rule_count);
	const struct message_rule *rule = &protocol->rules[kind];
	REQUIRE(rule->phases & phase);
	REQUIRE(rule->text_end == 0 || message[BODY_OFFSET + rule->text_end - 1] == '\0');

	/* A sender can't name one of the receiver's own descriptors. */
	for (size_t i = 0; i < rule->fd_count; i++) {
		int fd;
		memcpy(&fd, message + BODY_OFFSET + i * sizeof(fd), sizeof(fd));
		REQUIRE(fd < 0 || fd >= first_new_fd);
	}
}

/* The first bytes choose the protocol, the phase, the count of descriptors, and the kind. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static _Alignas(8) char sent[16 * KIB], received[16 * KIB];
	if (size < 5 || size > sizeof(sent) - BODY_OFFSET)
		return 0;
	const struct protocol *protocol = PROTOCOLS[data[0] % COUNT_OF(PROTOCOLS)];
	unsigned phase = 1U << data[1] % 16, kind = data[3] % (unsigned)(protocol->rule_count + 1);
	REQUIRE(protocol->message_size <= sizeof(received));

	/* Most messages get the size that their kind has, so that they reach the later checks. */
	bool is_exact = data[4] % 4 > 0 && kind < protocol->rule_count;
	memset(sent, data[4] & 0x80 ? 0xff : 0, sizeof(sent));
	memset(sent, 0, BODY_OFFSET);
	memcpy(sent, &kind, sizeof(kind));
	memcpy(sent + BODY_OFFSET, data + 5, size - 5);

	int ends[2];
	REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
	int first_new_fd = fcntl(ends[0], F_DUPFD_CLOEXEC, 0);
	close(first_new_fd);
	send_raw(ends[0], sent, is_exact ? BODY_OFFSET + protocol->rules[kind].size : size - 4,
		 data[2] % (FDS_SENT_MAX + 1));
	if (channel_receive(ends[1], protocol, phase, received) == 0) {
		check(protocol, phase, received, first_new_fd);
		channel_close_fds(protocol, received);
	}

	/* Nothing is left open, whether it was taken or refused. */
	for (int fd = first_new_fd; fd < first_new_fd + FDS_SENT_MAX; fd++)
		REQUIRE(fcntl(fd, F_GETFD) < 0);
	close(ends[0]);
	close(ends[1]);
	return 0;
}
