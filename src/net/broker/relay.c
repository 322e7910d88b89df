/* The phases in which no protocol is followed: passing bytes on, refusing, and closing. */
#include "net/broker/connection.h"

/* A refused client has this long to show its protocol, so that it can be told why. */
#define REFUSAL_WAIT_MS 500

/* Closing a socket that has unread input would destroy the last of its output. */
#define LINGER_MS 2000

static bool pass_frames(struct connection *connection)
{
	struct stream *server = &connection->server, *client = &connection->client;
	if (stream_backlog(client) >= STREAM_BACKLOG_BYTES)
		return false;
	bool progress = stream_fill(server, STREAM_BACKLOG_BYTES);
	struct cursor rest = buffer_view(&server->in);
	if (!websocket_redact(&connection->websocket, &connection->redactor, &rest,
			      &client->out.text))
		server->at_end = server->was_aborted = true;
	if (server->at_end)
		rest.left = 0;
	return buffer_drop_before(&server->in, rest) || progress;
}

static bool pass_on(struct stream *from, struct stream *to)
{
	return !to->is_shut && stream_pass(from, to, &(uint64_t){ UINT64_MAX });
}

bool relay_step(struct connection *connection)
{
	struct stream *client = &connection->client, *server = &connection->server;
	if (!connection->is_connected)
		return dial_step(connection) || stream_fill(client, STREAM_BACKLOG_BYTES);
	connection->is_established = true;

	bool has_frames = connection->http1 && connection->redactor.needles;
	bool progress = pass_on(client, server);
	progress |= stream_flush(server);
	progress |= has_frames ? pass_frames(connection) : pass_on(server, client);
	progress |= stream_flush(client);

	bool client_is_done = stream_is_drained(client) && stream_backlog(server) == 0;
	if ((client_is_done && (client->was_aborted || client->write_failed)) ||
	    (client->write_failed && server->write_failed))
		return connection->ends_badly = connection_enter(connection, PHASE_OVER);
	if (stream_is_drained(server) &&
	    (server->was_aborted || server->write_failed || client_is_done))
		return connection_close(connection, server->was_aborted);
	progress |= client_is_done && stream_shut(server);
	progress |= stream_is_drained(server) && stream_shut(client);
	return progress;
}

bool relay_refuse_step(struct connection *connection)
{
	struct stream *client = &connection->client;
	bool progress = stream_fill(client, HTTP_HEAD_BYTES_MAX);
	struct cursor bytes = buffer_view(&client->in);
	if (!protocol_is_known(connection->protocol))
		connection->protocol = sniff_protocol(bytes.at, bytes.left);
	if (connection->protocol == PROTOCOL_HTTP2)
		return http2_step(connection) || progress;
	if (!protocol_is_known(connection->protocol) && !client->at_end &&
	    !connection_is_due(connection, connection->since_ms + REFUSAL_WAIT_MS))
		return progress;

	size_t before = stream_backlog(client);
	refusal_write(connection->refusal, &connection->route.target, connection->protocol,
		      &client->out.text);
	return connection_close(connection, stream_backlog(client) == before);
}

bool relay_close_step(struct connection *connection)
{
	struct stream *client = &connection->client;
	bool progress = stream_flush(client);
	if (progress)
		connection->since_ms = connection->now_ms;
	progress |= stream_fill(client, STREAM_BACKLOG_BYTES);
	buffer_free(&client->in);
	if (stream_backlog(client) > 0)
		return progress;

	/* Under TLS, a bare close tells of the fault, and loses no output as a reset can. */
	if (connection->ends_badly && !client->tls)
		return connection_enter(connection, PHASE_OVER);
	client->was_aborted |= connection->ends_badly;
	connection->ends_badly = false;
	connection->is_established = false;
	if (!client->at_end || client->tls)
		progress |= stream_shut(client);
	if (client->at_end || connection_is_due(connection, connection->since_ms + LINGER_MS))
		return connection_enter(connection, PHASE_OVER);
	return progress;
}
