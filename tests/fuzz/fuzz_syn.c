#include "fuzz.h"
#include "net/wire/syn.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct syn syn, again;
	if (!syn_read_logged(data, size, &syn))
		return 0;

	/* What is sent on leads where the broker decided that it may. */
	unsigned char packet[SYN_PACKET_BYTES_MAX];
	REQUIRE(syn_read(packet, syn_write(&syn, packet), &again));
	REQUIRE(memcmp(&again.destination, &syn.destination, sizeof(syn.destination)) == 0);
	REQUIRE(again.port == syn.port && again.source_port == syn.source_port);
	REQUIRE(!syn_read(packet, syn_write_reset(&syn, packet), &again));
	return 0;
}
