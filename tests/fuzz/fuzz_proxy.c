#include "fuzz.h"
#include "net/rules/proxy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *text = pool_copy(&pool, (const char *)data, size);
	struct proxy proxy;
	struct error err = { 0 };
	int status = proxy_parse(&pool, text, &proxy, &err);
	REQUIRE(status < 0 ? err.text[0] != '\0' : proxy.target.port > 0);

	const struct target target = { .host.name = "a.example", .port = PORT_HTTPS };
	REQUIRE(!proxy_is_bypassed(text, &target) || strchr(text, '*') ||
		strcasestr(text, "example"));
	return 0;
}
