/* Filtering never makes a text longer, but for a last newline, and no npm login survives it. */
#include "fuzz.h"
#include "plan/toolchains_filter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *text = pool_copy(&pool, (const char *)data, size);
	REQUIRE(strlen(toolchains_filter(&pool, text, "+id servers proxy //*")) <=
		strlen(text) + 1);

	const char *npmrc = pool_printf(&pool, "a=b\n%s\nc=d\n//a.test/:_authToken=canary\n", text);
	REQUIRE(strstr(text, "canary") ||
		!ends_with(toolchains_filter(&pool, npmrc, "//*"), "=canary\n"));
	return 0;
}
