#include "net/offline.h"

#include <sys/socket.h>

#include "net/broker/refusal.h"
#include "net/wire/dns.h"

/* A query names no port, so the advice is for the usual one. */
static const char *describe(const struct host *host, struct pool *pool)
{
	struct refusal refusal = refusal_for_connection(&(struct target){ *host, PORT_HTTPS },
							(struct decision){ 0 });
	AUTO_TEXT struct text line = { 0 };
	refusal_describe(&refusal, &(struct target){ *host }, 1, &line);
	return pool_text(pool, &line);
}

/* Returns whether it is new. */
static bool remember(struct offline *offline, const struct host *host)
{
	for (size_t i = 0; i < offline->count; i++)
		if (same(offline->wanted[i].name, host->name))
			return false;
	offline->has_more = offline->count == OFFLINE_NAMES_MAX;
	if (!offline->has_more)
		offline->wanted[offline->count++] = *host;
	return !offline->has_more;
}

const char *offline_answer(struct offline *offline, int dns_fd, struct pool *pool)
{
	unsigned char packet[DNS_PACKET_BYTES_MAX + 1], reply[DNS_PACKET_BYTES_MAX];
	union socket_address peer;
	socklen_t peer_size = sizeof(peer);
	ssize_t size =
		recvfrom(dns_fd, packet, sizeof(packet), MSG_DONTWAIT, &peer.any, &peer_size);
	struct dns_query query;
	enum dns_code code = size < 0 ? DNS_IGNORE : dns_read(packet, (size_t)size, &query);
	if (code == DNS_IGNORE)
		return NULL;
	sendto(dns_fd, reply,
	       dns_reply(&query, code == DNS_OK ? DNS_NO_SUCH_NAME : code, NULL, reply),
	       MSG_DONTWAIT, &peer.any, peer_size);

	/* A query for IPv6 alone may be about a name that /etc/hosts has for IPv4. */
	bool wants_host = code == DNS_OK && query.type == DNS_TYPE_A && !query.host.is_address &&
			  !host_is_localhost(&query.host);
	return wants_host && remember(offline, &query.host) ? describe(&query.host, pool) : NULL;
}

void offline_report(struct offline *offline, struct result *result)
{
	for (size_t i = 0; i < offline->count; i++)
		result_deny(result, ACTION_BLOCKED, offline->wanted[i].name, "%s",
			    describe(&offline->wanted[i], &result->pool));
	if (offline->has_more)
		result_deny(result, ACTION_BLOCKED, "", "more names were refused");
	offline->count = 0;
	offline->has_more = false;
}
