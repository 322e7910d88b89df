#include "fuzz.h"
#include "workspace/git/keys.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *text = pool_copy(&pool, (const char *)data, size);
	if (giturl_is_remote(text))
		REQUIRE(text[0] != '-' && text[0] != '/' && text[0] != '.' &&
			!strpbrk(text, " \n$`") && !after_prefix(text, "ext::") &&
			!after_prefix(text, "file://"));

	/* Whatever the password holds, none of it is left. */
	const char *url = pool_printf(&pool, "https://user:%s@host.example/path", text);
	REQUIRE(same(giturl_without_credentials(&pool, url), "https://host.example/path"));
	return 0;
}
