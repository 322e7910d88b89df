#include "fuzz.h"
#include "rootfs/sudo/owner.h"

/* The input is the attribute. What is accepted is two numbers in range, and nothing else. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct owner owner;
	if (!owner_parse((const char *)data, size, &owner))
		return 0;
	const char *text = pool_copy(&pool, (const char *)data, size);
	char *end;
	REQUIRE(owner.uid != ID_UNCHANGED && owner.gid != ID_UNCHANGED);
	REQUIRE(strtoul(text, &end, 10) == owner.uid && *end == ':');
	REQUIRE(strtoul(end + 1, &end, 10) == owner.gid && end == text + size);
	return 0;
}
