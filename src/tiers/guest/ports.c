#include "tiers/guest/ports.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/fd.h"

#define CONNECT_TIMEOUT_S 1

static const int FAMILIES[] = { AF_INET, AF_INET6 };

/* On a loopback, connecting waits only if the listener's queue is full. */
static int open_socket(int family, uint16_t port, bool listens)
{
	struct sockaddr_in v4 = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
	struct sockaddr_in6 v6 = { AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT };
	const struct sockaddr *place = family == AF_INET ? (void *)&v4 : (void *)&v6;
	socklen_t size = family == AF_INET ? sizeof(v4) : sizeof(v6);
	AUTO_CLOSE int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ listens }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ true }, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ CONNECT_TIMEOUT_S },
		   sizeof(struct timeval));
	if (listens ? bind(fd, place, size) < 0 || listen(fd, SOMAXCONN) < 0
		    : connect(fd, place, size) < 0)
		return -errno;
	return fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ? -errno : take_fd(&fd);
}

static bool has_port(const struct ports *ports, uint16_t port)
{
	for (size_t i = 0; i < ports->count; i++)
		if (ports->items[i].port == port)
			return true;
	return false;
}

int ports_listen(struct ports *ports, const struct strings *wanted, struct error *err)
{
	while (ports->count > 0)
		close_fd(&ports->items[--ports->count].fd);
	for (size_t i = 0; i < wanted->count && i < NETWORK_PORTS_MAX; i++) {
		uint16_t port = (uint16_t)strtoul(wanted->items[i], NULL, 10);
		bool is_new = !has_port(ports, port);
		for (size_t j = 0; is_new && j < COUNT_OF(FAMILIES); j++) {
			int fd = open_socket(FAMILIES[j], port, true);
			if (fd < 0 && FAMILIES[j] == AF_INET)
				return fail(err, fd, "listen on port %u inside", port);
			if (fd < 0)
				continue;
			ports->items[ports->count].fd = fd;
			ports->items[ports->count++].port = port;
		}
	}
	return 0;
}

void ports_accept(const struct ports *ports, size_t index, struct link *link, uint32_t side)
{
	AUTO_CLOSE int fd =
		accept4(ports->items[index].fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0 || !link)
		return;
	uint32_t id =
		LINK_STREAM_CONNECTION | side | ++link->last_connection % LINK_STREAM_FROM_GUEST;
	link_send(link, (struct frame){ FRAME_CONNECT, id, ports->items[index].port });
	link_open(link, (struct link_stream){ id, take_fd(&fd), .reads = true, .writes = true });
}

void ports_connect(struct link *link, uint32_t id, uint16_t port)
{
	int fd = -1;
	for (size_t i = 0; fd < 0 && i < COUNT_OF(FAMILIES); i++)
		fd = open_socket(FAMILIES[i], port, false);
	link_open(link, (struct link_stream){ id, fd, .reads = true, .writes = true });
}
