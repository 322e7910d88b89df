#include "net/broker/names.h"

#include <search.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "net/redirect.h"
#include "net/wire/dns.h"

#define FIRST_ALLOWED (REDIRECT_SELF_V4 + 1)
#define FIRST_OTHER (REDIRECT_SELF_V4 + 0x10000)
#define QUERIES_AT_ONCE 32

struct named {
	const char *name;
	uint32_t number;
	char storage[];
};

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct named *)a)->name, ((const struct named *)b)->name);
}

static bool is_allowed(const struct network_policy *network, const struct host *host)
{
	for (size_t i = 0; i < network->allow.count; i++)
		if (rule_names(&network->allow.items[i], host))
			return true;
	return false;
}

/* Returns 0 if there is no memory. */
static uint32_t assign(struct names *names, const struct host *host, bool allowed)
{
	struct name_ring *ring = allowed ? &names->allowed : &names->other;
	size_t size = allowed ? NAMES_ALLOWED_MAX : NAMES_OTHER_MAX;
	if (!ring->slots && !(ring->slots = calloc(size, sizeof(struct named *))))
		return 0;
	struct named **slot = &ring->slots[ring->next];
	if (*slot)
		tdelete(*slot, &names->by_name, compare_names);
	free(*slot);

	size_t name_bytes = strlen(host->name) + 1;
	*slot = malloc(sizeof(**slot) + name_bytes);
	if (!*slot)
		return 0;
	(*slot)->name = memcpy((*slot)->storage, host->name, name_bytes);
	(*slot)->number = (allowed ? FIRST_ALLOWED : FIRST_OTHER) + (uint32_t)ring->next;
	ring->next = (ring->next + 1) % size;
	tsearch(*slot, &names->by_name, compare_names);
	return (*slot)->number;
}

/* Other types get an empty answer, so every client uses IPv4, whatever the host has. */
static bool find_answer(struct names *names, const struct network_policy *network,
			const struct dns_query *query, struct address *answer)
{
	if (query->type != DNS_TYPE_A)
		return false;
	uint32_t number = INADDR_LOOPBACK;
	if (query->host.is_address) {
		*answer = query->host.address;
		return address_is_v4(answer);
	}
	if (!host_is_localhost(&query->host)) {
		struct named **found =
			tfind(&(struct named){ query->host.name }, &names->by_name, compare_names);
		number = found ? (*found)->number
			       : assign(names, &query->host, is_allowed(network, &query->host));
	}
	*answer = address_from_v4(number);
	return number != 0;
}

void names_serve(struct names *names, const struct network_policy *network, int fd)
{
	for (int i = 0; i < QUERIES_AT_ONCE; i++) {
		unsigned char packet[DNS_PACKET_BYTES_MAX + 1], reply[DNS_PACKET_BYTES_MAX];
		union socket_address peer;
		socklen_t peer_size = sizeof(peer);
		ssize_t size = recvfrom(fd, packet, sizeof(packet), 0, &peer.any, &peer_size);
		if (size < 0)
			return;

		struct dns_query query;
		struct address answer;
		enum dns_code code = dns_read(packet, (size_t)size, &query);
		bool has_answer = code == DNS_OK && find_answer(names, network, &query, &answer);
		if (code != DNS_IGNORE)
			sendto(fd, reply,
			       dns_reply(&query, code, has_answer ? &answer : NULL, reply), 0,
			       &peer.any, peer_size);
	}
}

static const char *find_name(const struct names *names, const struct rules *rules, uint32_t number)
{
	const struct named *named = NULL;
	if (number - REDIRECT_FIRST_RULE_V4 < rules->count &&
	    rules->items[number - REDIRECT_FIRST_RULE_V4].kind == RULE_NAME)
		return rules->items[number - REDIRECT_FIRST_RULE_V4].name;
	if (names->allowed.slots && number - FIRST_ALLOWED < NAMES_ALLOWED_MAX)
		named = names->allowed.slots[number - FIRST_ALLOWED];
	else if (names->other.slots && number - FIRST_OTHER < NAMES_OTHER_MAX)
		named = names->other.slots[number - FIRST_OTHER];
	return named ? named->name : NULL;
}

struct host names_find(const struct names *names, const struct network_policy *network,
		       const struct address *address)
{
	const char *name = address_is_v4(address)
				   ? find_name(names, &network->allow, address_v4_number(address))
				   : NULL;
	struct host host;
	return name && host_parse(name, strlen(name), &host) ? host : host_from_address(address);
}
