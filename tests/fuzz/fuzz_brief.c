#include "fuzz.h"
#include "tiers/brief.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text text = { 0 }, packed = { 0 };
	struct brief brief, again;
	text_add(&text, (const char *)data, size);
	if (!brief_unpack(&pool, &text, &brief))
		return 0;
	brief_pack(&brief, &packed);
	REQUIRE(brief_unpack(&pool, &packed, &again));
	REQUIRE(memcmp(brief.numbers, again.numbers, sizeof(brief.numbers)) == 0);
	for (size_t i = 0; i < BRIEF_LIST_COUNT; i++)
		REQUIRE(brief.lists[i].count == again.lists[i].count);
	return 0;
}
