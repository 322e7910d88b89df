#include "fuzz.h"
#include "rootfs/image/challenge.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *text = pool_copy(&pool, (const char *)data, size);
	struct challenge challenge;
	if (challenge_parse(&pool, text, &challenge)) {
		REQUIRE(strcasestr(text, challenge.is_bearer ? "bearer" : "basic"));
		REQUIRE(!challenge.is_bearer || strlen(challenge.realm) < size);
	}
	REQUIRE(!challenge_is_token(text) || !strpbrk(text, "\r\n "));
	return 0;
}
