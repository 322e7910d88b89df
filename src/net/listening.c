#include "net/listening.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "net/netlink.h"

#define REPLY_BYTES 8192

bool port_set_has(const struct port_set *set, uint16_t port)
{
	for (size_t i = 0; i < set->count; i++)
		if (set->items[i] == port)
			return true;
	return false;
}

bool port_set_add(struct port_set *set, uint16_t port)
{
	if (set->count == PORT_SET_MAX || port_set_has(set, port))
		return false;
	set->items[set->count++] = port;
	return true;
}

static bool is_on_loopback(const struct inet_diag_msg *entry)
{
	struct in6_addr v6;
	memcpy(&v6, entry->id.idiag_src, sizeof(v6));
	if (entry->idiag_family == AF_INET6 && !IN6_IS_ADDR_V4MAPPED(&v6))
		return IN6_IS_ADDR_UNSPECIFIED(&v6) || IN6_IS_ADDR_LOOPBACK(&v6);
	uint32_t v4 = ntohl(entry->id.idiag_src[entry->idiag_family == AF_INET ? 0 : 3]);
	return v4 == INADDR_ANY || v4 == INADDR_LOOPBACK;
}

/* The older request covers both families. The kernel has a part ready whenever one is read. */
int listening_find(int diag_fd, struct port_set *ports)
{
	struct netlink_batch batch = { 0 };
	const struct inet_diag_req request = { .idiag_states = 1 << TCP_LISTEN };
	netlink_request(&batch, TCPDIAG_GETSOCK, NLM_F_DUMP, &request, sizeof(request));
	if (send(diag_fd, batch.bytes, batch.size, 0) < 0)
		return -errno;

	_Alignas(struct nlmsghdr) char reply[REPLY_BYTES];
	for (ssize_t size; (size = recv(diag_fd, reply, sizeof(reply), 0)) > 0;) {
		for (struct nlmsghdr *at = (void *)reply; NLMSG_OK(at, size);
		     at = NLMSG_NEXT(at, size)) {
			if (at->nlmsg_type == NLMSG_DONE || at->nlmsg_type == NLMSG_ERROR)
				return *(const int *)NLMSG_DATA(at);
			const struct inet_diag_msg *entry = NLMSG_DATA(at);
			if (is_on_loopback(entry))
				port_set_add(ports, ntohs(entry->id.idiag_sport));
		}
	}
	return -errno;
}
