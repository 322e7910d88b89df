/*
 * Finds out what an allowed connection speaks. On ports 80 and 443, where one server answers for
 * many names, and wherever requests have rules, only protocols that can be checked get through. The
 * server may speak first, so it is dialled at once and heard meanwhile.
 */
#include "net/broker/connection.h"

/* How long the client has to speak first, or to finish a line, before we suppose that it won't. */
#define SILENCE_MS 250

static bool is_strict(const struct connection *connection)
{
	return connection->route.decision.by_request || port_is_web(connection->route.target.port);
}

static bool refuse_protocol(struct connection *connection)
{
	return connection_refuse(connection, route_refuse_protocol(&connection->route));
}

static bool refuse_slow(struct connection *connection)
{
	return connection_refuse(connection,
				 refusal_new(REASON_SLOW, "its first message came too slowly"));
}

static bool wait_for_rest(struct connection *connection)
{
	if (connection->client.at_end)
		return connection_refuse(
			connection, refusal_new(REASON_MALFORMED, "its first message broke off"));
	return connection_is_due(connection,
				 connection->detection.first_byte_ms + CONNECTION_HANDSHAKE_MS) &&
	       refuse_slow(connection);
}

static bool accept_tls(struct connection *connection)
{
	const struct route *route = &connection->route;
	struct hello *hello = &connection->detection.hello;
	struct cursor bytes = buffer_view(&connection->client.in);
	enum hello_status status = hello_read(bytes.at, bytes.left, hello);
	if (status == HELLO_INCOMPLETE)
		return wait_for_rest(connection);
	if (status == HELLO_MALFORMED)
		return connection_refuse(
			connection, refusal_new(REASON_MALFORMED,
						"its TLS ClientHello is malformed or too large"));
	if (hello->has_name &&
	    !route_answers_to(route, &connection->broker->settings.policy.network, &hello->name))
		return connection_refuse(
			connection,
			refusal_new(
				REASON_MISMATCH,
				"its TLS handshake names %s. Connect to that host by its own name",
				hello->name.name));

	bool is_http = !hello->has_protocols || hello->offers_http1 || hello->offers_http2;
	if (is_http && route_is_inspected(route))
		return connection_enter(connection, PHASE_HANDSHAKING);
	if (route_is_inspected(route))
		return refuse_protocol(connection);

	/* Some honest clients leave out a name that has no dot, and some do on other ports. */
	const struct host *host = &route->target.host;
	if (!hello->has_name && is_strict(connection) && !host->is_address &&
	    strchr(host->name, '.'))
		return connection_refuse(
			connection,
			refusal_new(REASON_MISMATCH, "its TLS handshake names no host"));
	return connection_enter(connection, PHASE_RELAYING);
}

static bool accept_protocol(struct connection *connection)
{
	enum application_protocol protocol = connection->protocol;
	if ((protocol == PROTOCOL_OTHER && is_strict(connection)) ||
	    (protocol == PROTOCOL_SSH && connection->route.decision.by_request))
		return refuse_protocol(connection);
	if (protocol == PROTOCOL_OTHER || protocol == PROTOCOL_SSH) {
		buffer_drop(&connection->client.in, connection->detection.passed);
		return connection_enter(connection, PHASE_RELAYING);
	}

	/* Its start has gone unchecked, so the rest must not follow. */
	if (connection->detection.passed > 0)
		return refuse_slow(connection);
	if (protocol == PROTOCOL_TLS)
		return accept_tls(connection);
	return connection_enter(connection, protocol == PROTOCOL_HTTP1 ? PHASE_HTTP1 : PHASE_HTTP2);
}

/* The protocol picks the proxy, and decides whether a failure can be told in words. */
static bool should_dial(struct connection *connection)
{
	bool needs_protocol = dial_needs_protocol(connection);
	if (connection->route.decision.by_request ||
	    (needs_protocol && connection->route.target.port == PORT_HTTP))
		return false;
	return (!connection->route.has_secret && !needs_protocol) ||
	       connection_is_due(connection, connection->since_ms + SILENCE_MS);
}

/* A line that never ends may be all that some protocol has to say. We go on watching it. */
static bool pass_unfinished_line(struct connection *connection)
{
	struct detection *detection = &connection->detection;
	struct cursor bytes = buffer_view(&connection->client.in);
	cursor_take(&bytes, detection->passed);
	if (bytes.left == 0 ||
	    (detection->passed == 0 &&
	     !connection_is_due(connection, detection->last_byte_ms + SILENCE_MS)))
		return false;
	text_add(&connection->server.out.text, (const char *)bytes.at, bytes.left);
	detection->passed += bytes.left;
	return true;
}

/* A client of HTTP/2 never waits for the server's SETTINGS, and will get ours in their place. */
static bool should_hold_greeting(const struct connection *connection)
{
	struct cursor bytes = buffer_view(&connection->server.in);
	return !connection->is_established && !connection->server.at_end &&
	       (bytes.left == 0 || sniff_is_http2_greeting(bytes.at, bytes.left));
}

static bool relay_from_server(struct connection *connection)
{
	struct stream *client = &connection->client, *server = &connection->server;
	uint64_t most = UINT64_MAX;
	bool progress = !connection->is_established && stream_fill(server, STREAM_BACKLOG_BYTES);
	progress |= !should_hold_greeting(connection) && stream_pass(server, client, &most);
	progress |= stream_flush(client);
	progress |= stream_flush(server);
	connection->is_established |= most < UINT64_MAX;
	if (stream_is_drained(server) && server->was_aborted)
		return connection_close(connection, true);
	return (stream_is_drained(server) && stream_shut(client)) || progress;
}

bool detect_step(struct connection *connection)
{
	struct stream *client = &connection->client;
	struct detection *detection = &connection->detection;
	bool progress = stream_fill(client, HTTP_HEAD_BYTES_MAX);
	struct cursor bytes = buffer_view(&client->in);
	if (progress && bytes.left > 0) {
		detection->last_byte_ms = connection->now_ms;
		detection->first_byte_ms = detection->first_byte_ms ?: connection->now_ms;
		connection->protocol = sniff_protocol(bytes.at, bytes.left);
	}
	if (client->at_end && connection->protocol == PROTOCOL_UNSURE) {
		if (bytes.left == 0 && is_strict(connection) && !connection->is_established)
			return connection_close(connection, false);
		if (bytes.left == 0)
			return connection_enter(connection, PHASE_RELAYING);
		connection->protocol = PROTOCOL_OTHER;
	}
	if (protocol_is_known(connection->protocol))
		return accept_protocol(connection) || progress;

	bool must_go_on = connection->protocol == PROTOCOL_AWAITED ||
			  (bytes.left > 0 && is_strict(connection));
	if (must_go_on && wait_for_rest(connection))
		return true;
	if (!should_dial(connection))
		return progress; /* nor is a server heard that hold.c has dialled */
	if (!connection->is_connected)
		return dial_step(connection) || progress;
	progress |= !must_go_on && pass_unfinished_line(connection);
	return relay_from_server(connection) || progress;
}
