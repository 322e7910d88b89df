/*
 * Connects to an allowed host: looks it up, checks each address, and dials only those that passed,
 * or asks the launcher's proxy. A second attempt races the first, so that a host's broken IPv6
 * costs little.
 */
#include "net/broker/connection.h"

#include <netinet/tcp.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/fd.h"
#include "net/namespace.h"
#include "net/rules/vpn.h"
#include "net/wire/socks.h"

#define DIAL_MS 30000
#define HEAD_START_MS 250

/* While other addresses remain, an attempt has this long. */
#define ATTEMPT_MS 4000

/* Behind a proxy, outside names often have no answer. The proxy is then left to look them up. */
#define PROXIED_LOOKUP_MS 2000

struct dial {
	enum {
		DIAL_FINDING_HOST,
		DIAL_FINDING_PROXY,
		DIAL_CONNECTING,
		DIAL_SECURING, /* TLS to the proxy */
		DIAL_TUNNELLING,
		DIAL_SPEAKING_SOCKS,
	} state;
	uint64_t deadline_ms;
	const struct proxy *proxy;
	struct lookup *lookup, *probe;
	struct address addresses[RESOLVER_ADDRESSES_MAX];
	size_t count, next;
	int error;

	/* The first is the connection's own `server`. */
	struct attempt {
		struct stream *stream;
		struct address address;
		uint64_t started_ms;
	} attempts[2];
	struct stream second;
	size_t scanned;
	struct socks socks;
};

void dial_free(struct connection *connection)
{
	struct dial *dial = connection->dial;
	if (!dial)
		return;
	resolver_release(dial->lookup);
	resolver_release(dial->probe);
	stream_close(&dial->second, false);
	free(dial);
	connection->dial = NULL;
}

/* Stores them in `addresses`, unless that is NULL. */
static size_t find_pinned_addresses(const struct connection *connection, struct address *addresses)
{
	const struct network_policy *network = &connection->broker->settings.policy.network;
	size_t count = 0;
	for (size_t i = 0; i < network->pin_count && count < RESOLVER_ADDRESSES_MAX; i++) {
		if (!same(network->pins[i].host.name, connection->route.target.host.name))
			continue;
		if (addresses)
			addresses[count] = network->pins[i].address;
		count++;
	}
	return count;
}

const struct proxy *dial_proxy(const struct connection *connection, bool is_plain_http)
{
	const struct proxy *proxy = settings_proxy(&connection->broker->settings,
						   &connection->route.target, is_plain_http);
	return proxy && !connection->is_local && find_pinned_addresses(connection, NULL) == 0
		       ? proxy
		       : NULL;
}

bool dial_needs_protocol(const struct connection *connection)
{
	const struct proxy *plain = dial_proxy(connection, true),
			   *other = dial_proxy(connection, false);
	if (!plain || !other)
		return plain != other;
	const struct broker_config *config = &connection->broker->settings.config;
	return !proxy_is_socks(plain) || !same(broker_config_first(config, BROKER_HTTP_PROXY),
					       broker_config_first(config, BROKER_HTTPS_PROXY));
}

void dial_authorise_proxy(struct pool *pool, const struct proxy *proxy, struct fields *fields)
{
	fields_remove(fields, "proxy-authorization");
	if (!proxy->credentials)
		return;
	AUTO_TEXT struct text value = { 0 };
	text_put(&value, "Basic ");
	base64_encode(proxy->credentials, strlen(proxy->credentials), &value);
	fields_add(pool, fields, "Proxy-Authorization", pool_text(pool, &value));
}

static bool give_up(struct connection *connection, const char *what, const char *why)
{
	const struct dial *dial = connection->dial;
	bool is_proxy = dial->proxy && dial->state != DIAL_FINDING_HOST;
	return connection_refuse(connection, refusal_new(REASON_UNREACHABLE, "%s%s: %s",
							 is_proxy ? "the proxy: " : "", what, why));
}

/* Returns 1 with the addresses, 0 while it waits, and -1 with `*problem`. */
static int find(struct connection *connection, const struct host *host, const char **problem)
{
	struct dial *dial = connection->dial;
	if (host->is_address) {
		dial->addresses[0] = host->address;
		return (int)(dial->count = 1);
	}
	if (!dial->lookup && !(dial->lookup = resolver_hold(&connection->broker->resolver, host))) {
		*problem = "too many lookups are under way";
		return -1;
	}
	if (!dial->lookup->is_done)
		return 0;
	*problem = dial->lookup->problem;
	dial->count = dial->lookup->count;
	memcpy(dial->addresses, dial->lookup->addresses, sizeof(dial->addresses));
	return dial->count > 0 ? 1 : -1;
}

/* The second address should be of the other family than the first, if there is one. */
static bool start_connecting(struct dial *dial)
{
	struct address *addresses = dial->addresses;
	for (size_t i = 1; i < dial->count; i++) {
		if (address_is_v4(&addresses[i]) == address_is_v4(&addresses[0]))
			continue;
		struct address other = addresses[i];
		memmove(addresses + 2, addresses + 1, (i - 1) * sizeof(*addresses));
		addresses[1] = other;
		break;
	}
	dial->state = DIAL_CONNECTING;
	return true;
}

/* Whether it is known if the resolver makes addresses up, as far as that matters here. */
static bool has_probed(struct connection *connection)
{
	struct dial *dial = connection->dial;
	for (size_t i = 0; !dial->proxy && !dial->probe && i < dial->count; i++)
		if (vpn_fake_ip_range(&dial->addresses[i]))
			dial->probe = resolver_hold(&connection->broker->resolver,
						    &(struct host){ VPN_PROBE_NAME });
	return !dial->probe || dial->probe->is_done;
}

/* The range, if the resolver makes up addresses in the one that holds this; or NULL. */
static const char *find_fake_ip_range(const struct dial *dial, const struct address *address)
{
	const char *range = vpn_fake_ip_range(address);
	for (size_t i = 0; range && dial->probe && i < dial->probe->count; i++)
		if (vpn_fake_ip_range(&dial->probe->addresses[i]) == range)
			return range;
	return NULL;
}

/* A VPN's device has an address in its range. Connecting a UDP socket sends nothing. */
static bool leads_off_this_machine(const struct address *address)
{
	union socket_address end;
	socklen_t size = address_to_socket(address, PORT_HTTPS, &end);
	AUTO_CLOSE int fd = socket(end.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, &end.any, size) < 0 || getsockname(fd, &end.any, &size) < 0)
		return false;
	struct address source = address_from_socket(&end, &(uint16_t){ 0 });
	return memcmp(&source, address, sizeof(source)) != 0;
}

/* Whether an address that is not public is a VPN's own answer for the name. */
static bool is_from_vpn(const struct connection *connection, const struct address *address)
{
	const struct network_policy *network = &connection->broker->settings.policy.network;
	const struct target *target = &connection->route.target;
	return vpn_is_tailnet_peer(network, target, address) ||
	       (find_fake_ip_range(connection->dial, address) && vpn_is_named(network, target) &&
		leads_off_this_machine(address));
}

static bool refuse_address(struct connection *connection, const struct address *address,
			   struct decision decision)
{
	const struct target *target = &connection->route.target;
	const char *range = find_fake_ip_range(connection->dial, address);
	if (decision.ruling == RULING_DENIED || !range ||
	    vpn_is_named(&connection->broker->settings.policy.network, target))
		return connection_refuse(connection, refusal_for_address(address, decision));
	return connection_refuse(
		connection,
		refusal_new(
			REASON_ADDRESS,
			"a fake-IP resolver hides where it leads, so a rule must give the name in full: --allow %s",
			target_as_rule(target).text));
}

/* The target as a SOCKS proxy is told it. One that has no IPv6 is more common than the reverse. */
static struct target choose_socks_target(const struct dial *dial, struct target target)
{
	for (size_t i = 0; dial->proxy->wants_address && i < dial->count; i++)
		if (address_is_v4(&dial->addresses[i]))
			return (struct target){ host_from_address(&dial->addresses[i]),
						target.port };
	if (dial->proxy->wants_address && dial->proxy->kind == PROXY_SOCKS5 && dial->count > 0)
		target.host = host_from_address(&dial->addresses[0]);
	return target;
}

/* A proxy may pick any of the addresses, so then all must pass. To it, a fake one is no answer. */
static bool check_addresses(struct connection *connection, bool is_pinned)
{
	struct dial *dial = connection->dial;
	size_t kept = 0;
	for (size_t i = 0; i < dial->count; i++) {
		struct address address = dial->addresses[i];
		struct decision decision =
			decide_address(&connection->broker->settings.policy.network, &address,
				       connection->route.target.port, is_pinned);
		bool is_uncovered = decision.ruling == RULING_UNCOVERED;
		if (is_uncovered && dial->proxy && vpn_fake_ip_range(&address))
			continue;
		if (decision.ruling == RULING_ALLOWED ||
		    (is_uncovered && is_from_vpn(connection, &address)))
			dial->addresses[kept++] = address;
		else if (dial->proxy || (kept == 0 && i + 1 == dial->count))
			return refuse_address(connection, &address, decision);
	}
	dial->count = kept;
	if (dial->proxy)
		dial->socks = (struct socks){ dial->proxy,
					      choose_socks_target(dial, connection->route.target) };
	resolver_release(dial->lookup);
	dial->lookup = NULL;
	dial->state = DIAL_FINDING_PROXY;
	return dial->proxy || start_connecting(dial);
}

static bool find_host(struct connection *connection)
{
	struct dial *dial = connection->dial;
	const struct host *host = &connection->route.target.host;
	if (connection->is_local) {
		dial->addresses[dial->count++] = address_from_v4(INADDR_LOOPBACK);
		dial->addresses[dial->count++] = ADDRESS_LOOPBACK_V6;
		return start_connecting(dial);
	}
	if ((dial->count = find_pinned_addresses(connection, dial->addresses)) > 0)
		return check_addresses(connection, true);

	const char *problem = NULL;
	int status = find(connection, host, &problem);
	if (status == 0 &&
	    !(dial->proxy &&
	      connection_is_due(connection, dial->lookup->started_ms + PROXIED_LOOKUP_MS)))
		return false;
	if (status < 0 && (!dial->proxy || !dial->lookup))
		return give_up(connection, "its name was not found", problem);
	return (host->is_address || has_probed(connection)) &&
	       check_addresses(connection, host->is_address);
}

static bool find_proxy(struct connection *connection)
{
	const char *problem = NULL;
	int status = find(connection, &connection->dial->proxy->target.host, &problem);
	if (status < 0)
		return give_up(connection, "its name was not found", problem);
	return status > 0 && start_connecting(connection->dial);
}

static bool succeed(struct connection *connection)
{
	struct broker *broker = connection->broker;
	const struct dial *dial = connection->dial;
	struct address_text address = address_format(&dial->attempts[0].address);
	if (!broker->is_inside)
		audit_allow(&broker->audit,
			    &(struct audit_entry){ &connection->route.target,
						   route_rule(&connection->route),
						   dial->proxy ? "proxy" : address.text });
	dial_free(connection);
	return connection->is_connected = true;
}

static bool ask_for_tunnel(struct connection *connection)
{
	if (connection->plain_proxy)
		return succeed(connection);
	AUTO_POOL struct pool pool = { 0 };
	struct target_text target = target_format(&connection->route.target);
	struct head head = { .method = "CONNECT", .target = target.text, .minor_version = 1 };
	fields_add(&pool, &head.fields, "Host", target.text);
	dial_authorise_proxy(&pool, connection->dial->proxy, &head.fields);
	http_write_request(&head, &connection->server.out.text);
	connection->dial->state = DIAL_TUNNELLING;
	return true;
}

static bool tunnel(struct connection *connection)
{
	struct stream *server = &connection->server;
	bool progress = stream_flush(server);
	progress |= stream_fill(server, HTTP_HEAD_BYTES_MAX);
	struct cursor bytes = buffer_view(&server->in);
	size_t size = http_block_size(bytes, &connection->dial->scanned);
	if (size == 0 && !server->at_end && bytes.left < HTTP_HEAD_BYTES_MAX)
		return progress;

	AUTO_POOL struct pool pool = { 0 };
	struct head head;
	if (http_read_response(&pool, cursor_over(bytes.at, size), true, &head))
		return give_up(connection, "CONNECT failed", "its reply is not HTTP");
	if (head.status / 100 != 2)
		return give_up(connection, "CONNECT failed",
			       pool_printf(&pool, "status %d%s", head.status,
					   head.status == 401 || head.status == 407
						   ? ". Check the user and password in HTTPS_PROXY"
						   : ""));
	buffer_drop(&server->in, size);
	return succeed(connection);
}

static bool secure(struct connection *connection)
{
	struct stream *server = &connection->server;
	int status = stream_handshake(server);
	if (status >= 0)
		return status > 0 && ask_for_tunnel(connection);
	if (SSL_get_verify_result(server->tls) == X509_V_OK)
		return give_up(connection, "its TLS handshake failed", tls_problem(server->tls));
	return connection_refuse(
		connection,
		refusal_new(
			REASON_UNTRUSTED,
			"the proxy: its certificate can't be verified (%s). If it has an authority of its own, start hutch with that in SSL_CERT_FILE",
			tls_problem(server->tls)));
}

static bool speak_socks(struct connection *connection)
{
	struct stream *server = &connection->server;
	struct socks *socks = &connection->dial->socks;
	bool progress = stream_flush(server);
	progress |= stream_fill(server, SOCKS_REPLY_BYTES_MAX);
	struct cursor rest = buffer_view(&server->in);
	const char *problem = socks_read(socks, &rest, &server->out.text);
	progress |= buffer_drop_before(&server->in, rest);
	if (problem || (!progress && server->at_end))
		return give_up(connection, "SOCKS failed", problem ?: "it closed the connection");
	return socks->state == SOCKS_CONNECTED ? succeed(connection) : progress;
}

static bool greet_proxy(struct connection *connection)
{
	struct broker *broker = connection->broker;
	struct dial *dial = connection->dial;
	if (dial->proxy->kind == PROXY_HTTP)
		return ask_for_tunnel(connection);
	if (proxy_is_socks(dial->proxy)) {
		socks_begin(&dial->socks, &connection->server.out.text);
		dial->state = DIAL_SPEAKING_SOCKS;
		return true;
	}
	dial->state = DIAL_SECURING;
	return stream_start_tls(&connection->server,
				tls_toward_proxy(&broker->tls, &dial->proxy->target.host)) ||
	       give_up(connection, "its TLS handshake failed", tls_problem(NULL));
}

static void start_attempt(struct connection *connection, struct attempt *attempt)
{
	struct dial *dial = connection->dial;
	attempt->address = dial->addresses[dial->next++];
	attempt->started_ms = connection->now_ms;
	union socket_address address;
	socklen_t size = address_to_socket(
		&attempt->address,
		(dial->proxy ? &dial->proxy->target : &connection->route.target)->port, &address);
	int fd = network_tcp_socket(address.any.sa_family);
	if (fd >= 0 && (connect(fd, &address.any, size) == 0 || errno == EINPROGRESS)) {
		if (!stream_open(attempt->stream, &connection->owner, fd))
			dial->error = -ENOMEM;
		return;
	}

	/* That a family is missing here says less than what the other one met with. */
	if (dial->error == 0)
		dial->error = fd < 0 ? fd : -errno;
	if (fd >= 0)
		close(fd);
}

static bool win(struct connection *connection, struct attempt *attempt)
{
	struct dial *dial = connection->dial;
	if (attempt->stream != &connection->server) {
		stream_close(&connection->server, false);
		dial->attempts[0].address = attempt->address;
		if (!stream_open(&connection->server, &connection->owner,
				 stream_take_socket(attempt->stream)))
			return give_up(connection, "connecting failed", error_reason(-ENOMEM));
	}
	stream_close(&dial->second, false);
	return dial->proxy ? greet_proxy(connection) : succeed(connection);
}

/* Returns whether the attempt has connected. Ends it if it has failed. */
static bool check_attempt(struct connection *connection, struct attempt *attempt)
{
	struct dial *dial = connection->dial;
	int error = ETIMEDOUT;
	if (attempt->stream->can_write)
		getsockopt(attempt->stream->fd, SOL_SOCKET, SO_ERROR, &error,
			   &(socklen_t){ sizeof(error) });
	else if (dial->next == dial->count ||
		 !connection_is_due(connection, attempt->started_ms + ATTEMPT_MS))
		return false;

	/* A server may have answered and hung up before we looked. */
	if (error == 0 || error == ECONNRESET || error == EPIPE)
		return true;
	dial->error = -error;
	stream_close(attempt->stream, false);
	return false;
}

static bool try_addresses(struct connection *connection)
{
	struct dial *dial = connection->dial;
	struct attempt *idle = NULL, *busy = NULL;
	for (size_t i = COUNT_OF(dial->attempts); i-- > 0;) {
		struct attempt *attempt = &dial->attempts[i];
		if (attempt->stream->owner && check_attempt(connection, attempt))
			return win(connection, attempt);
		*(attempt->stream->owner ? &busy : &idle) = attempt;
	}
	if (dial->next == dial->count)
		return !busy && give_up(connection, "connecting failed", error_reason(dial->error));
	if (!idle || (busy && !connection_is_due(connection, busy->started_ms + HEAD_START_MS)))
		return false;
	start_attempt(connection, idle);
	return true;
}

bool dial_step(struct connection *connection)
{
	if (!connection->dial) {
		if (!(connection->dial = malloc(sizeof(*connection->dial))))
			return connection_close(connection, true);
		bool is_plain_http =
			connection->protocol == PROTOCOL_HTTP1 && !connection->client.tls;
		const struct proxy *proxy = dial_proxy(connection, is_plain_http);
		*connection->dial = (struct dial){
			.deadline_ms = connection->now_ms + DIAL_MS,
			.proxy = proxy,
			.attempts = { { &connection->server }, { &connection->dial->second } },
		};
		connection->plain_proxy =
			is_plain_http && proxy && !proxy_is_socks(proxy) ? proxy : NULL;
	}
	if (connection_is_due(connection, connection->dial->deadline_ms))
		return give_up(connection, "connecting failed", error_reason(-ETIMEDOUT));

	static bool (*const STATES[])(struct connection *) = {
		[DIAL_FINDING_HOST] = find_host,   [DIAL_FINDING_PROXY] = find_proxy,
		[DIAL_CONNECTING] = try_addresses, [DIAL_SECURING] = secure,
		[DIAL_TUNNELLING] = tunnel,        [DIAL_SPEAKING_SOCKS] = speak_socks,
	};
	return STATES[connection->dial->state](connection);
}
