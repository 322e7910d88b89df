/*
 * Terminates TLS. The host's handshake goes first, so that the command is offered just the protocol
 * that the host chose, and nothing need be translated. An HTTP/1.1 request that is sent again comes
 * back here for a new connection to the host.
 */
#include "net/broker/connection.h"

#include "net/redirect.h"

static bool refuse_busy(struct connection *connection)
{
	return connection_refuse(connection,
				 refusal_new(REASON_BUSY, "the broker is out of memory"));
}

static bool start_toward_server(struct connection *connection)
{
	struct stream *server = &connection->server;
	SSL *tunnel = server->tls;
	connection->since_ms = connection->now_ms;
	bool is_started = stream_start_tls(server, tls_toward_host(&connection->broker->tls,
								   &connection->route.target.host,
								   &connection->detection.hello));
	return (!tunnel || tls_nest(server->tls, tunnel)) && is_started;
}

static bool handshake_with_server(struct connection *connection)
{
	struct stream *server = &connection->server;
	const struct hello *hello = &connection->detection.hello;
	if ((!server->tls || tls_is_toward_proxy(server->tls)) && !start_toward_server(connection))
		return refuse_busy(connection);

	int status = stream_handshake(server);
	if (status == 0)
		return connection_is_due(connection,
					 connection->since_ms + CONNECTION_HANDSHAKE_MS) &&
		       connection_refuse(connection, refusal_new(REASON_UNREACHABLE,
								 "its TLS handshake timed out"));
	if (status < 0 && SSL_get_verify_result(server->tls) != X509_V_OK)
		return connection_refuse(
			connection,
			refusal_new(
				REASON_UNTRUSTED, "its certificate can't be verified (%s)%s",
				tls_problem(server->tls),
				SSL_get_verify_result(server->tls) == X509_V_ERR_HOSTNAME_MISMATCH
					? ""
					: ". If it has an authority of its own, start hutch with that in SSL_CERT_FILE"));
	if (status < 0)
		return connection_refuse(connection, refusal_new(REASON_UNREACHABLE,
								 "its TLS handshake failed (%s)",
								 tls_problem(server->tls)));
	if (hello->offers_http2 && !hello->offers_http1 && !tls_speaks_http2(server->tls))
		return connection_refuse(
			connection, refusal_new(REASON_UNREACHABLE, "it doesn't speak HTTP/2"));
	if (connection->client.tls && tls_speaks_http2(server->tls))
		return connection_refuse(
			connection,
			refusal_new(REASON_UNREACHABLE, "it has changed its version of HTTP"));
	return connection->route.is_verified = true;
}

static bool give_up_on_client(struct connection *connection, struct refusal refusal)
{
	connection_refuse(connection, refusal);
	return connection_enter(connection, PHASE_OVER);
}

static bool handshake_with_client(struct connection *connection)
{
	struct stream *client = &connection->client;
	const struct hello *hello = &connection->detection.hello;
	if (!client->tls) {
		connection->since_ms = connection->now_ms;
		bool speaks_http2 = connection->refusal
					    ? hello->offers_http2 && !hello->offers_http1
					    : tls_speaks_http2(connection->server.tls);
		if (!stream_start_tls(client, tls_toward_command(&connection->broker->tls,
								 &connection->route.target.host,
								 speaks_http2)))
			return give_up_on_client(
				connection,
				refusal_new(REASON_BUSY, "the broker is out of memory"));
	}

	int status = stream_handshake(client);
	if (status == 0)
		return connection_is_due(connection,
					 connection->since_ms + CONNECTION_HANDSHAKE_MS) &&
		       give_up_on_client(
			       connection,
			       refusal_new(REASON_SLOW, "its TLS handshake came too slowly"));
	if (status < 0)
		return give_up_on_client(
			connection,
			refusal_new(
				REASON_UNTRUSTED,
				"the command broke off the TLS handshake (%s). If it objects to the "
				"certificate, have it trust " REDIRECT_BUNDLE_PATH,
				tls_problem(NULL)));

	bool speaks_http2 = tls_speaks_http2(client->tls);
	connection->protocol = speaks_http2 ? PROTOCOL_HTTP2 : PROTOCOL_HTTP1;
	if (connection->refusal)
		return connection_enter(connection, PHASE_REFUSING);
	return connection_enter(connection, speaks_http2 ? PHASE_HTTP2 : PHASE_HTTP1);
}

bool terminate_step(struct connection *connection)
{
	if (connection->refusal || connection->route.is_verified)
		return handshake_with_client(connection);

	/* Reading on shows a client that has given up. */
	if (stream_fill(&connection->client, HTTP_HEAD_BYTES_MAX) && connection->client.at_end)
		return connection_enter(connection, PHASE_OVER);
	return connection->is_connected ? handshake_with_server(connection) : dial_step(connection);
}
