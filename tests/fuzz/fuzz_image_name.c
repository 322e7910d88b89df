#include "fuzz.h"
#include "store/image_name.h"

#define SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

/* The parts go into URLs as they are. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct image_name name, again;
	struct error err;
	if (image_name_parse(&pool, pool_copy(&pool, (const char *)data, size), &name, &err) < 0)
		return 0;
	REQUIRE(!name.registry[strspn(name.registry, SAFE "[:]")]);
	REQUIRE(!name.repository[strspn(name.repository, SAFE "/")] &&
		!strstr(name.repository, ".."));
	REQUIRE(digest_is_valid(name.version) ||
		(!name.version[strspn(name.version, SAFE)] && name.version[0] != '.'));
	REQUIRE(image_name_parse(&pool, name.full, &again, &err) == 0);
	REQUIRE(same(again.full, name.full) && same(again.registry, name.registry));
	return 0;
}
