#include "net/broker/connection.h"

#include "base/clock.h"

/* Then the other connections get their turn. */
#define STEPS_IN_A_TURN 32

static bool (*const STEPS[])(struct connection *) = {
	[PHASE_ASKING] = admit_ask_step,      [PHASE_DETECTING] = detect_step,
	[PHASE_HANDSHAKING] = terminate_step, [PHASE_HTTP1] = http1_step,
	[PHASE_HTTP2] = http2_step,           [PHASE_RELAYING] = relay_step,
	[PHASE_REFUSING] = relay_refuse_step, [PHASE_CLOSING] = relay_close_step,
};

void connection_free(struct connection *connection)
{
	TAILQ_REMOVE(&connection->broker->connections, connection, link);
	connection->broker->connection_count--;
	event_del(&connection->timer);
	hold_end(connection);
	dial_free(connection);
	http1_free(connection->http1);
	http2_free(connection->http2);
	redactor_free(&connection->redactor);
	text_free(&connection->websocket.ready);
	stream_close(&connection->server, connection->ends_badly);
	stream_close(&connection->client, connection->ends_badly);
	free(connection->refusal);
	free(connection);
}

static void arm(struct connection *connection, uint64_t at_ms)
{
	if (at_ms == connection->armed_for_ms)
		return;
	connection->armed_for_ms = at_ms;
	uint64_t wait_ms = excess(at_ms, connection->now_ms);
	if (at_ms == UINT64_MAX)
		event_del(&connection->timer);
	else
		event_add(&connection->timer, &(struct timeval){ (time_t)(wait_ms / 1000),
								 (long)(wait_ms % 1000 * 1000) });
}

static void wake(struct stream_owner *owner)
{
	struct connection *connection = (struct connection *)owner;
	connection->now_ms = clock_now_ms();
	bool progress = true;
	for (int i = 0; progress && i < STEPS_IN_A_TURN && connection->phase != PHASE_OVER; i++) {
		connection->wake_at_ms = UINT64_MAX;
		progress = connection->hold.state != HOLD_NONE
				   ? hold_step(connection)
				   : STEPS[connection->phase](connection);
		if (stream_lacks_memory(&connection->client) ||
		    stream_lacks_memory(&connection->server))
			connection->ends_badly = connection_enter(connection, PHASE_OVER);
	}
	if (connection->phase == PHASE_OVER)
		connection_free(connection);
	else
		arm(connection, progress ? connection->now_ms : connection->wake_at_ms);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	(void)fd, (void)what;
	struct connection *connection = context;
	connection->armed_for_ms = UINT64_MAX;
	wake(&connection->owner);
}

/* Idle and slow ones give way, so that a flood of them doesn't shut honest connections out. */
static bool make_room(struct broker *broker, const struct target *target)
{
	if (broker->connection_count < broker->connection_max)
		return true;
	struct connection *oldest = TAILQ_FIRST(&broker->connections);
	while (oldest && oldest->is_established)
		oldest = TAILQ_NEXT(oldest, link);

	struct refusal busy = refusal_new(REASON_BUSY, "more than %zu connections are open at once",
					  broker->connection_max);
	if (!oldest || !oldest->refusal)
		audit_refuse(&broker->audit, oldest ? &oldest->route.target : target, &busy);
	if (!oldest)
		return false;
	oldest->ends_badly = true;
	connection_free(oldest);
	return true;
}

struct connection *connection_new(struct broker *broker, const struct target *target, bool is_local)
{
	struct connection *connection =
		make_room(broker, target) ? malloc(sizeof(*connection)) : NULL;
	if (!connection)
		return NULL;
	*connection = (struct connection){
		.owner = { broker->base, &broker->pipes, wake },
		.broker = broker,
		.route.target = *target,
		.is_local = is_local,
		.now_ms = clock_now_ms(),
		.armed_for_ms = UINT64_MAX,
	};
	evtimer_assign(&connection->timer, broker->base, on_timer, connection);
	TAILQ_INSERT_TAIL(&broker->connections, connection, link);
	broker->connection_count++;
	return connection;
}

void connection_start(struct connection *connection, int fd)
{
	bool is_admitted = connection->hold.state != HOLD_NONE;
	hold_end(connection);
	connection->since_ms = connection->now_ms = clock_now_ms();

	/* A new socket is writable, so its first event comes by itself. */
	if (!stream_open(&connection->client, &connection->owner, fd))
		connection_free(connection);
	else if (!is_admitted)
		admit_connection(connection);
}

void connections_wake_waiting(struct broker *broker)
{
	for (struct connection *at = TAILQ_FIRST(&broker->connections), *next; at; at = next) {
		next = TAILQ_NEXT(at, link);
		if (at->dial || at->phase == PHASE_ASKING || at->route.has_secret)
			wake(&at->owner);
	}
}

bool connections_owe_anything(const struct broker *broker)
{
	for (const struct connection *at = TAILQ_FIRST(&broker->connections); at;
	     at = TAILQ_NEXT(at, link)) {
		const struct stream *inner = broker->is_inside ? &at->server : &at->client;
		const struct stream *outer = broker->is_inside ? &at->client : &at->server;
		bool has_more = at->hold.state == HOLD_NONE && at->phase < PHASE_REFUSING &&
				!stream_is_drained(inner);
		if (!outer->is_shut && (has_more || stream_backlog(outer) > 0))
			return true;
	}
	return false;
}

bool connection_enter(struct connection *connection, enum phase phase)
{
	connection->phase = phase;
	connection->since_ms = connection->now_ms;
	return true;
}

bool connection_is_due(struct connection *connection, uint64_t at_ms)
{
	if (connection->now_ms < at_ms)
		connection->wake_at_ms = min_u64(connection->wake_at_ms, at_ms);
	return connection->now_ms >= at_ms;
}

bool connection_close(struct connection *connection, bool badly)
{
	/* The client waits for this, and no one waits for the rest. */
	if (!badly && !connection->client.tls)
		stream_finish(&connection->client);
	dial_free(connection);
	stream_close(&connection->server, false);
	connection->ends_badly = badly;
	return connection_enter(connection, PHASE_CLOSING);
}

bool connection_refuse(struct connection *connection, struct refusal refusal)
{
	struct broker *broker = connection->broker;
	if (!broker->is_inside && !connection->refusal)
		audit_refuse(&broker->audit, &connection->route.target, &refusal);

	/* Where we would have answered for the host anyway, the reason can be given in words. */
	bool can_speak_tls = connection->phase == PHASE_HANDSHAKING && !connection->client.tls &&
			     !connection->refusal;
	connection_close(connection, true);
	connection->is_established = false;
	if (connection->is_local ||
	    (!connection->refusal && !(connection->refusal = malloc(sizeof(refusal)))))
		return true;
	*connection->refusal = refusal;
	return connection_enter(connection, can_speak_tls ? PHASE_HANDSHAKING : PHASE_REFUSING);
}
