#include "fuzz.h"
#include "net/wire/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct dns_query query;
	enum dns_code code = dns_read(data, size, &query);
	if (code == DNS_IGNORE)
		return 0;
	struct address answer = address_from_v4(INADDR_LOOPBACK);
	unsigned char reply[DNS_PACKET_BYTES_MAX];
	size_t reply_size = dns_reply(&query, code, code == DNS_OK ? &answer : NULL, reply);
	REQUIRE(reply_size <= sizeof(reply) && memcmp(reply, data, sizeof(query.id)) == 0);
	REQUIRE(code != DNS_OK ||
		(query.host.name[0] && strlen(query.host.name) <= HOST_NAME_BYTES_MAX));

	/* The rest of the input stands for a name server's reply. */
	if (code == DNS_OK) {
		const uint8_t *outer = query.question + query.question_size;
		unsigned char relayed[DNS_REPLY_BYTES_MAX];
		size_t relayed_size =
			dns_relay(&query, outer, size - (size_t)(outer - data), relayed);
		REQUIRE(relayed_size <= query.room && memcmp(relayed, data, sizeof(query.id)) == 0);
	}

	/* Otherwise the stub could be made to talk to itself for ever. */
	REQUIRE(dns_read(reply, reply_size, &query) == DNS_IGNORE);
	return 0;
}
