#include "net/broker/listener.h"

#include <unistd.h>

#include "base/fd.h"
#include "net/broker/connection.h"
#include "net/namespace.h"
#include "net/redirect.h"

#define ACCEPTS_IN_A_TURN 64
#define SOCKET_ORIGINAL_DESTINATION 80 /* SO_ORIGINAL_DST, and its IPv6 twin */

/* Without a descriptor or memory to accept with, trying again at once would only spin. */
#define REST_US 50000

struct listener {
	struct listener *next;
	struct broker *broker;
	struct event event, rest;
	int fd;
	int role; /* a port on the far loopback, LISTEN_DNS or LISTEN_REDIRECTED */
};

static bool find_target(const struct listener *listener, int fd, sa_family_t family,
			struct target *target)
{
	if (listener->role != LISTEN_REDIRECTED) {
		*target = (struct target){ .host.name = "localhost",
					   .port = (uint16_t)listener->role };
		return true;
	}
	union socket_address original;
	if (getsockopt(fd, family == AF_INET ? SOL_IP : SOL_IPV6, SOCKET_ORIGINAL_DESTINATION,
		       &original, &(socklen_t){ sizeof(original) }) < 0)
		return false;
	struct address address = address_from_socket(&original, &target->port);
	target->host = names_find(&listener->broker->names,
				  &listener->broker->settings.policy.network, &address);
	return target->port > 0 && !redirect_is_self(&address);
}

/* Returns a negative errno if there was none to take. */
static int accept_one(const struct listener *listener)
{
	union socket_address peer = { 0 };
	AUTO_CLOSE int fd = accept4(listener->fd, &peer.any, &(socklen_t){ sizeof(peer) },
				    SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0)
		return -errno;
	struct target target;
	if (find_target(listener, fd, peer.any.sa_family, &target))
		connection_start(listener->broker, take_fd(&fd), &target,
				 listener->role != LISTEN_REDIRECTED);
	return 0;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	(void)what;
	struct listener *listener = context;
	struct broker *broker = listener->broker;
	if (listener->role == LISTEN_DNS) {
		names_serve(&broker->names, &broker->settings.policy.network, fd);
		return;
	}

	/* The busier a turn is, the more have gathered. When idle, a second try would find none. */
	int status = 0;
	for (size_t most = min_u64(broker->connection_count / 2 + 1, ACCEPTS_IN_A_TURN);
	     status == 0 && most > 0; most--)
		status = accept_one(listener);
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
		for (size_t i = 0;
		     !broker->is_inside && at->role != LISTEN_DNS && i < BROKER_CONNECTIONS_MAX;
		     i++)
			if (accept_one(at) < 0)
				break;
	}
}
