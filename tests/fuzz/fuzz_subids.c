#include "base/ids.h"
#include "fuzz.h"

/* The input is /etc/subuid. A range never holds root, or the user. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *text = pool_copy(&pool, (const char *)data, size);
	uint64_t first = ids_parse(text, "me", 1000);
	REQUIRE(first == 0 || (first > 1000 && first + IDS_COUNT < UINT32_MAX &&
			       strstr(text, pool_printf(&pool, "%u:", (unsigned)first))));
	return 0;
}
