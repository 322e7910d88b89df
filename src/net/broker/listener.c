#include "net/broker/listener.h"

#include <unistd.h>

#include "base/fd.h"
#include "net/broker/connection.h"
#include "net/broker/queries.h"
#include "net/namespace.h"
#include "net/redirect.h"

#define ACCEPTS_IN_A_TURN 64
#define LOGGED_BYTES_MAX 1024          /* a SYN, and what netfilter says of it */
#define SOCKET_ORIGINAL_DESTINATION 80 /* SO_ORIGINAL_DST, and its IPv6 twin */

/* Without a descriptor or memory to accept with, trying again at once would only spin. */
#define REST_US 50000

struct listener {
	struct listener *next;
	struct broker *broker;
	struct event event, rest;
	int fd;
	int role; /* see namespace.h */
};

static bool find_target(struct broker *broker, const struct address *address, uint16_t port,
			struct target *target)
{
	target->port = port;
	if (names_find(&broker->names, &broker->settings.policy.network, address, &target->host))
		return port > 0 && !redirect_is_self(address);
	struct refusal refusal = refusal_new(
		REASON_ADDRESS,
		"this address stood for a name before a rule came to cover it. Look the name up again, or restart the sandbox to reach the real address");
	audit_refuse(&broker->audit, target, &refusal);
	return false;
}

static struct connection *find_connection(const struct listener *listener, int fd,
					  const union socket_address *peer)
{
	struct broker *broker = listener->broker;
	struct target target = { .host.name = "localhost", .port = (uint16_t)listener->role };
	if (listener->role != LISTEN_REDIRECTED)
		return connection_new(broker, &target, true);

	union socket_address original;
	if (getsockopt(fd, peer->any.sa_family == AF_INET ? SOL_IP : SOL_IPV6,
		       SOCKET_ORIGINAL_DESTINATION, &original,
		       &(socklen_t){ sizeof(original) }) < 0)
		return NULL;
	uint16_t port, source_port;
	struct address address = address_from_socket(&original, &port);
	address_from_socket(peer, &source_port);
	struct connection *held = hold_find(broker, &address, port, source_port);
	if (held || !find_target(broker, &address, port, &target))
		return held;
	return connection_new(broker, &target, false);
}

/* Returns a negative errno if there was none to take. */
static int accept_one(const struct listener *listener)
{
	union socket_address peer = { 0 };
	AUTO_CLOSE int fd = accept4(listener->fd, &peer.any, &(socklen_t){ sizeof(peer) },
				    SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0)
		return -errno;
	struct connection *connection = find_connection(listener, fd, &peer);
	if (connection)
		connection_start(connection, take_fd(&fd));
	return 0;
}

/* The same, for a SYN. One that was lost to a full buffer is repeated by TCP. */
static int hold_one(const struct listener *listener)
{
	unsigned char message[LOGGED_BYTES_MAX];
	ssize_t size = recv(listener->fd, message, sizeof(message), MSG_DONTWAIT);
	if (size < 0)
		return errno == ENOBUFS ? 0 : -errno;
	struct syn syn;
	struct target target;
	if (syn_read_logged(message, (size_t)size, &syn))
		hold_start(listener->broker, &syn,
			   find_target(listener->broker, &syn.destination, syn.port, &target)
				   ? &target
				   : NULL);
	return 0;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	(void)what;
	struct listener *listener = context;
	struct broker *broker = listener->broker;
	if (listener->role == LISTEN_DNS) {
		queries_serve(broker, fd);
		return;
	}

	/* The busier a turn is, the more have gathered. When idle, a second try would find none. */
	int status = 0;
	for (size_t most = min_u64(broker->connection_count / 2 + 1, ACCEPTS_IN_A_TURN);
	     status == 0 && most > 0; most--)
		status = listener->role == LISTEN_SYNS ? hold_one(listener) : accept_one(listener);
	if (status < 0 && status != -EAGAIN && status != -ECONNABORTED) {
		event_del(&listener->event);
		event_add(&listener->rest, &(struct timeval){ .tv_usec = REST_US });
	}
}

static void on_rested(evutil_socket_t fd, short what, void *context)
{
	(void)fd, (void)what;
	event_add(&((struct listener *)context)->event, NULL);
}

int listeners_add(struct broker *broker, struct broker_listen_message *message, struct error *err)
{
	if (message->role == LISTEN_RAW_V4 || message->role == LISTEN_RAW_V6) {
		*(message->role == LISTEN_RAW_V4 ? &broker->holds.raw_v4_fd
						 : &broker->holds.raw_v6_fd) =
			take_fd(&message->fd);
		return 0;
	}
	struct listener *listener = malloc(sizeof(*listener));
	if (!listener)
		return fail(err, -ENOMEM, "listen for the sandbox");
	*listener = (struct listener){ broker->listeners, broker, .fd = take_fd(&message->fd),
				       .role = message->role };
	event_assign(&listener->event, broker->base, listener->fd, EV_READ | EV_PERSIST,
		     on_readable, listener);
	evtimer_assign(&listener->rest, broker->base, on_rested, listener);
	broker->listeners = listener;
	return 0;
}

int listeners_start(struct broker *broker, struct error *err)
{
	for (struct listener *at = broker->listeners; at; at = at->next)
		if (event_add(&at->event, NULL) < 0)
			return fail(err, -errno, "listen for the sandbox");
	return 0;
}

void listeners_stop(struct broker *broker)
{
	for (struct listener *at = broker->listeners; at; at = at->next) {
		event_del(&at->event);
		event_del(&at->rest);
		bool accepts = at->role != LISTEN_DNS && at->role != LISTEN_SYNS;
		for (size_t i = 0; !broker->is_inside && accepts && i < BROKER_CONNECTIONS_MAX; i++)
			if (accept_one(at) < 0)
				break;
	}
}
