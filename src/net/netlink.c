#include "net/netlink.h"

#include <arpa/inet.h>
#include <errno.h>
#include <sys/socket.h>

#include "base/fd.h"

static void append(struct netlink_batch *batch, const void *bytes, size_t size)
{
	batch->is_full |= NLMSG_ALIGN(size) > sizeof(batch->bytes) - batch->size;
	if (batch->is_full)
		return;
	memcpy(batch->bytes + batch->size, bytes, size);
	batch->size += NLMSG_ALIGN(size);
	uint32_t length = (uint32_t)(batch->size - batch->request_at);
	memcpy(batch->bytes + batch->request_at, &length, sizeof(length));
}

void netlink_request(struct netlink_batch *batch, uint16_t type, uint16_t flags, const void *header,
		     size_t size)
{
	struct nlmsghdr request = { .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags };
	batch->request_at = batch->size;
	append(batch, &request, sizeof(request));
	append(batch, header, size);
}

void netlink_put(struct netlink_batch *batch, uint16_t type, const void *value, size_t size)
{
	struct nlattr attribute = { (uint16_t)(sizeof(attribute) + size), type };
	append(batch, &attribute, sizeof(attribute));
	append(batch, value, size);
}

void netlink_put_string(struct netlink_batch *batch, uint16_t type, const char *value)
{
	netlink_put(batch, type, value, strlen(value) + 1);
}

void netlink_put_be32(struct netlink_batch *batch, uint16_t type, uint32_t value)
{
	netlink_put(batch, type, &(uint32_t){ htonl(value) }, sizeof(value));
}

size_t netlink_nest(struct netlink_batch *batch, uint16_t type)
{
	size_t nest = batch->size;
	netlink_put(batch, type | NLA_F_NESTED, "", 0);
	return nest;
}

void netlink_end_nest(struct netlink_batch *batch, size_t nest)
{
	if (!batch->is_full)
		memcpy(batch->bytes + nest, &(uint16_t){ (uint16_t)(batch->size - nest) },
		       sizeof(uint16_t));
}

int netlink_open(const struct netlink_batch *batch, int protocol)
{
	if (batch->is_full)
		return -EMSGSIZE;
	AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
	if (fd < 0 || send(fd, batch->bytes, batch->size, 0) < 0)
		return -errno;

	/* The kernel has acted by the time that send() returns, and it replies only with errors. */
	struct {
		struct nlmsghdr header;
		struct nlmsgerr failure;
	} reply = { 0 };
	if (recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) < 0)
		return errno == EAGAIN ? take_fd(&fd) : -errno;
	return reply.header.nlmsg_type == NLMSG_ERROR && reply.failure.error < 0
		       ? reply.failure.error
		       : -EPROTO;
}

int netlink_send(const struct netlink_batch *batch, int protocol)
{
	AUTO_CLOSE int fd = netlink_open(batch, protocol);
	return fd < 0 ? fd : 0;
}
