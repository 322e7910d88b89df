/* DNS queries from the sandbox, and the stub's replies. No byte of a query is ever sent on. */
#pragma once

#include "net/rules/host.h"

#define DNS_PACKET_BYTES_MAX 512
#define DNS_REPLY_BYTES_MAX 4096 /* for a client that has EDNS */
#define DNS_TYPE_A 1
#define DNS_TYPE_TXT 16
#define DNS_TYPE_SRV 33

enum dns_code {
	DNS_IGNORE = -1, /* not even a query, so it gets no reply */
	DNS_OK = 0,
	DNS_MALFORMED = 1,
	DNS_SERVER_FAILED = 2,
	DNS_NO_SUCH_NAME = 3,
	DNS_NOT_IMPLEMENTED = 4,
};

struct dns_query {
	uint16_t id, flags, type;
	const unsigned char *question; /* within the packet; NULL if it could not be read */
	size_t question_size;
	size_t room;      /* for a reply */
	struct host host; /* with DNS_OK */
};

enum dns_code dns_read(const void *packet, size_t size, struct dns_query *query);

/* `answer` is an IPv4 address, or NULL. Returns the size of the reply. */
size_t dns_reply(const struct dns_query *query, enum dns_code code, const struct address *answer,
		 unsigned char reply[DNS_PACKET_BYTES_MAX]);

/* Replies with the answers in `outer`, a name server's reply to the same question. */
size_t dns_relay(const struct dns_query *query, const void *outer, size_t outer_size,
		 unsigned char reply[DNS_REPLY_BYTES_MAX]);
