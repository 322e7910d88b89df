/*
 * One connection, from the command to a host. It passes through phases. Each has a step function,
 * which does what it can without waiting, and says whether that was anything.
 */
#pragma once

#include "net/broker/broker.h"
#include "net/broker/route.h"
#include "net/wire/syn.h"
#include "net/wire/websocket.h"

/* For a ClientHello, a TLS handshake or the head of a request, from its first byte. */
#define CONNECTION_HANDSHAKE_MS 10000

enum phase {
	PHASE_ASKING,      /* it waits for a person */
	PHASE_DETECTING,   /* it is allowed, and its protocol is not yet known */
	PHASE_HANDSHAKING, /* TLS is being set up toward each side */
	PHASE_HTTP1,
	PHASE_HTTP2,
	PHASE_RELAYING, /* bytes pass unread */
	PHASE_REFUSING,
	PHASE_CLOSING, /* the client is given what is left */
	PHASE_OVER,
};

struct connection {
	struct stream_owner owner;
	TAILQ_ENTRY(connection) link;
	struct broker *broker;
	struct stream client, server;
	struct route route;
	bool is_local; /* it joins two loopbacks, and has no rules */

	enum phase phase;
	uint64_t since_ms; /* when the phase began */
	enum application_protocol protocol;
	bool is_established; /* it is in use, and can't be dropped to make room */
	struct refusal *refusal;
	bool ends_badly;

	struct event timer;
	uint64_t now_ms, wake_at_ms, armed_for_ms;

	struct hold {
		enum {
			HOLD_NONE,
			HOLD_WAITING,
			HOLD_RELEASED
		} state; /* the phases wait for HOLD_NONE */
		struct syn syn;
		uint64_t released_ms;
		TAILQ_ENTRY(connection) link;
	} hold;
	size_t question;
	struct detection {
		uint64_t first_byte_ms, last_byte_ms;
		size_t passed; /* bytes that were sent on before they showed a protocol */
		struct hello hello;
	} detection;
	struct dial *dial;
	bool is_connected;
	const struct proxy *plain_proxy; /* the one that requests are addressed to, or NULL */
	struct http1 *http1;
	struct http2 *http2;
	struct redactor redactor; /* of what the server sends, if it has needles */
	struct websocket websocket;
};

/* Returns NULL if there is no room. */
struct connection *connection_new(struct broker *broker, const struct target *target,
				  bool is_local);

/* Takes a socket that was accepted, for a connection that is new or held. */
void connection_start(struct connection *connection, int fd);

/* Starts a connection from its SYN. With no `target`, it refuses that. */
void hold_start(struct broker *broker, const struct syn *syn, const struct target *target);

/* The held connection that an accepted socket belongs to, or NULL. */
struct connection *hold_find(struct broker *broker, const struct address *address, uint16_t port,
			     uint16_t source_port);

void hold_end(struct connection *connection);

void connection_free(struct connection *connection);

/* Takes new rules from that config, and ends the connections that they forbid. */
int reload_rules(struct broker *broker, int config_fd, struct error *err);

/* Wakes those that wait for a lookup, an answer or a secret. */
void connections_wake_waiting(struct broker *broker);

/* Whether any still has something to deliver that came from the sandbox. */
bool connections_owe_anything(const struct broker *broker);

/* The rest is for the phases. Those that return a bool return true, for a step to pass on. */

bool connection_enter(struct connection *connection, enum phase phase);

/* Logs the refusal, lets go of the server, and tells the client if its protocol has a way. */
bool connection_refuse(struct connection *connection, struct refusal refusal);

/* Lets go of the server, and ends the client's side after what is queued for it. */
bool connection_close(struct connection *connection, bool badly);

/* Whether that time has come. If not, the connection will be woken then. */
bool connection_is_due(struct connection *connection, uint64_t at_ms);

bool hold_step(struct connection *connection);
bool admit_ask_step(struct connection *connection);
bool detect_step(struct connection *connection);
bool terminate_step(struct connection *connection);
bool http1_step(struct connection *connection);
bool http2_step(struct connection *connection);
bool relay_step(struct connection *connection);
bool relay_refuse_step(struct connection *connection);
bool relay_close_step(struct connection *connection);

/* Decides on a new connection, and gives it its first phase. */
bool admit_connection(struct connection *connection);

/* Connects to the server, by and by. On success it sets `is_connected`; else it refuses. */
bool dial_step(struct connection *connection);
void dial_free(struct connection *connection);

/* The proxy that this connection would go through, or NULL. */
const struct proxy *dial_proxy(const struct connection *connection, bool is_plain_http);

/* Whether plain HTTP would take another way to the server than the other protocols. */
bool dial_needs_protocol(const struct connection *connection);

void dial_authorise_proxy(struct pool *pool, const struct proxy *proxy, struct fields *fields);

void http1_free(struct http1 *http1);
void http2_free(struct http2 *http2);
