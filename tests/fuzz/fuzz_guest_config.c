#include "fuzz.h"
#include "tiers/guest/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text text = { 0 }, packed = { 0 };
	struct guest_config config, again;
	text_add(&text, (const char *)data, size);
	if (!guest_config_unpack(&pool, &text, &config))
		return 0;
	guest_config_pack(&config, &packed);
	REQUIRE(guest_config_unpack(&pool, &packed, &again));
	REQUIRE(memcmp(config.numbers, again.numbers, sizeof(config.numbers)) == 0);
	for (size_t i = 0; i < GUEST_LIST_COUNT; i++)
		REQUIRE(config.lists[i].count == again.lists[i].count);
	return 0;
}
