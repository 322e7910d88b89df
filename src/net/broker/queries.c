#include "net/broker/queries.h"

#include <stdlib.h>
#include <sys/socket.h>

#define QUERIES_AT_ONCE 32
#define WAITING_MAX 64

/*
 * A rule for a host also covers this service of it, whose clients can't do without. Others are left
 * out: apt, for one, would leave the allowed host for the one that a record names.
 */
#define IMPLIED_SERVICE "_mongodb._tcp."

struct query {
	struct query *next;
	int fd;
	union socket_address peer;
	socklen_t peer_size;
	unsigned char packet[DNS_PACKET_BYTES_MAX + 1];
	size_t size;
	struct lookup *lookup;
};

static void send_reply(const struct query *query, const unsigned char *reply, size_t size)
{
	sendto(query->fd, reply, size, 0, &query->peer.any, query->peer_size);
}

/* The host that an SRV query is about, or else the name that is asked for. */
static struct host find_owner(const struct dns_query *asked)
{
	const char *name = after_prefix(asked->host.name, IMPLIED_SERVICE);
	struct host host;
	return asked->type == DNS_TYPE_SRV && name && host_parse(name, strlen(name), &host)
		       ? host
		       : asked->host;
}

/* A wildcard doesn't count, since the command would choose the labels beneath it. */
static bool is_written_out(const struct network_policy *network, const struct host *host)
{
	for (size_t i = 0; i < network->allow.count; i++) {
		const struct rule *rule = &network->allow.items[i];
		struct target target = { *host,
					 rule->ports == RULE_PORTS_ONE ? rule->port : PORT_HTTPS };
		if (rule->kind == RULE_NAME && rule_names(rule, host) &&
		    decide_connection(network, &target).ruling == RULING_ALLOWED)
			return true;
	}
	return false;
}

static bool may_look_up(struct broker *broker, const struct dns_query *asked)
{
	const struct network_policy *network = &broker->settings.policy.network;
	if (asked->type != DNS_TYPE_SRV && asked->type != DNS_TYPE_TXT)
		return false;
	struct host owner = find_owner(asked);
	if (is_written_out(network, &owner) || is_written_out(network, &asked->host))
		return true;
	if (same(owner.name, asked->host.name))
		return false;
	struct refusal refusal = refusal_new(
		REASON_NO_RULE,
		"its SRV records are looked up only if a rule has its whole name. To allow it: --allow %s",
		owner.name);
	audit_refuse(&broker->audit, &(struct target){ owner, PORT_DNS }, &refusal);
	return false;
}

static bool start_lookup(struct broker *broker, const struct query *query,
			 const struct dns_query *asked)
{
	size_t count = 0;
	for (const struct query *at = broker->queries; at; at = at->next)
		count++;
	struct query *kept = count < WAITING_MAX ? malloc(sizeof(*kept)) : NULL;
	if (!kept)
		return false;
	*kept = *query;
	kept->lookup = resolver_hold_records(&broker->resolver, &asked->host, asked->type);
	if (!kept->lookup) {
		free(kept);
		return false;
	}
	kept->next = broker->queries;
	broker->queries = kept;
	queries_resume(broker);
	return true;
}

/* Other types get an empty answer, so every client uses IPv4, whatever the host has. */
static void answer(struct broker *broker, const struct query *query)
{
	struct dns_query asked;
	enum dns_code code = dns_read(query->packet, query->size, &asked);
	if (code == DNS_IGNORE)
		return;
	if (code == DNS_OK && may_look_up(broker, &asked)) {
		if (start_lookup(broker, query, &asked))
			return;
		code = DNS_SERVER_FAILED;
	}
	struct address address;
	bool has_address =
		code == DNS_OK && asked.type == DNS_TYPE_A &&
		names_give(&broker->names, &broker->settings.policy.network, &asked.host, &address);
	unsigned char reply[DNS_PACKET_BYTES_MAX];
	send_reply(query, reply, dns_reply(&asked, code, has_address ? &address : NULL, reply));
}

void queries_serve(struct broker *broker, int fd)
{
	for (int i = 0; i < QUERIES_AT_ONCE; i++) {
		struct query query = { .fd = fd, .peer_size = sizeof(query.peer) };
		ssize_t size = recvfrom(fd, query.packet, sizeof(query.packet), 0, &query.peer.any,
					&query.peer_size);
		if (size < 0)
			return;
		query.size = (size_t)size;
		answer(broker, &query);
	}
}

void queries_resume(struct broker *broker)
{
	for (struct query **link = &broker->queries, *query; (query = *link);) {
		struct lookup *lookup = query->lookup;
		if (!lookup->is_done) {
			link = &query->next;
			continue;
		}
		struct dns_query asked;
		unsigned char reply[DNS_REPLY_BYTES_MAX];
		dns_read(query->packet, query->size, &asked);
		send_reply(query, reply,
			   dns_relay(&asked, lookup->reply, lookup->reply_size, reply));
		*link = query->next;
		resolver_release(lookup);
		free(query);
	}
}
