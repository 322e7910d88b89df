/*
 * Keeps the command's SYN waiting while the server is dialled, so that connect() fails inside if it
 * fails outside. The kernel has dropped the SYN and shown us a copy. We answer that with a reset,
 * or send it again, and then join the socket that it makes to the connection that is waiting.
 */
#include "net/broker/connection.h"

/* A SYN that has been sent again makes a socket at once, unless the command has given up. */
#define ACCEPT_MS 5000

static void send_inside(const struct broker *broker, const struct address *to,
			const unsigned char *packet, size_t size)
{
	union socket_address place;
	socklen_t place_size = address_to_socket(to, 0, &place);
	sendto(address_is_v4(to) ? broker->holds.raw_v4_fd : broker->holds.raw_v6_fd, packet, size,
	       0, &place.any, place_size);
}

static void release(const struct broker *broker, const struct syn *syn)
{
	unsigned char packet[SYN_PACKET_BYTES_MAX];
	send_inside(broker, &syn->destination, packet, syn_write(syn, packet));
}

static void reset(const struct broker *broker, const struct syn *syn)
{
	unsigned char packet[SYN_PACKET_BYTES_MAX];
	send_inside(broker, &syn->source, packet, syn_write_reset(syn, packet));
}

static bool leads_to(const struct syn *syn, const struct address *address, uint16_t port)
{
	return syn->port == port && memcmp(&syn->destination, address, sizeof(*address)) == 0;
}

void hold_start(struct broker *broker, const struct syn *syn, const struct target *target)
{
	/* TCP repeats a SYN that has no answer. */
	for (struct connection *at = TAILQ_FIRST(&broker->holds.all); at;
	     at = TAILQ_NEXT(at, hold.link)) {
		if (at->hold.syn.source_port != syn->source_port ||
		    !leads_to(&at->hold.syn, &syn->destination, syn->port))
			continue;
		at->hold.syn = *syn;
		if (at->hold.state == HOLD_RELEASED)
			release(broker, syn);
		return;
	}

	struct connection *connection = target ? connection_new(broker, target, false) : NULL;
	if (!connection) {
		reset(broker, syn);
		return;
	}
	connection->hold = (struct hold){ HOLD_WAITING, *syn };
	TAILQ_INSERT_TAIL(&broker->holds.all, connection, hold.link);
	admit_connection(connection);
	connection->owner.wake(&connection->owner);
}

/* On the web's ports, a failure at the proxy is better told in words than by a reset. */
static bool should_dial(const struct connection *connection)
{
	return connection->phase == PHASE_DETECTING && !connection->is_connected &&
	       !dial_needs_protocol(connection) &&
	       !(dial_proxy(connection, false) && port_is_web(connection->route.target.port));
}

bool hold_step(struct connection *connection)
{
	struct hold *hold = &connection->hold;
	if (hold->state == HOLD_RELEASED)
		return connection_is_due(connection, hold->released_ms + ACCEPT_MS) &&
		       connection_enter(connection, PHASE_OVER);
	if (connection->phase == PHASE_ASKING && admit_ask_step(connection))
		return true;
	if (should_dial(connection))
		return dial_step(connection);
	if (connection->refusal && connection->refusal->reason == REASON_UNREACHABLE) {
		reset(connection->broker, &hold->syn);
		return connection_enter(connection, PHASE_OVER);
	}

	/* One that a rule refuses is let through too, so that it can be told why. */
	release(connection->broker, &hold->syn);
	hold->state = HOLD_RELEASED;
	hold->released_ms = connection->now_ms;
	return true;
}

struct connection *hold_find(struct broker *broker, const struct address *address, uint16_t port,
			     uint16_t source_port)
{
	/* NAT may have changed the source port. Then any that leads to the same place will do. */
	struct connection *found = NULL;
	for (struct connection *at = TAILQ_FIRST(&broker->holds.all); at;
	     at = TAILQ_NEXT(at, hold.link)) {
		if (at->hold.state != HOLD_RELEASED || !leads_to(&at->hold.syn, address, port))
			continue;
		if (at->hold.syn.source_port == source_port)
			return at;
		found = at;
	}
	return found;
}

void hold_end(struct connection *connection)
{
	if (connection->hold.state != HOLD_NONE)
		TAILQ_REMOVE(&connection->broker->holds.all, connection, hold.link);
	connection->hold.state = HOLD_NONE;
}
