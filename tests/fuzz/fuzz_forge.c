#include "fuzz.h"
#include "net/rules/forge.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *target = pool_copy(&pool, (const char *)data, size);
	struct forge_request request = forge_classify(&pool, "a.test", "POST", target);
	REQUIRE(!request.repository || after_prefix(target, request.repository));
	REQUIRE(request.action == FORGE_UNKNOWN || !strchr(target, '?'));
	REQUIRE(request.action == FORGE_UNKNOWN || request.action == FORGE_PUSH ||
		!ends_with(target, "/git-receive-pack"));
	REQUIRE(forge_classify(&pool, "a.test", "DELETE", target).action == FORGE_UNKNOWN);
	REQUIRE(!forge_classify(&pool, "api.a.test", "POST", target).repository);
	return 0;
}
