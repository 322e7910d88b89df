#include "fuzz.h"
#include "net/rules/urlpath.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct urlpath path, again;
	if (!urlpath_read(&pool, (const char *)data, size, &path))
		return 0;
	REQUIRE(urlpath_read(&pool, path.exact, strlen(path.exact), &again));
	REQUIRE(same(again.exact, path.exact) && same(again.loose, path.loose));
	REQUIRE(path.exact[0] == '/' && !strpbrk(path.exact, " \t\r\n\\?#"));

	const char *both = pool_printf(&pool, "%s/ %s/", path.exact, path.loose);
	REQUIRE(!strstr(both, "/../") && !strstr(both, "/./"));
	REQUIRE(urlpath_surely_matches(&path, &path) && urlpath_may_match(&pool, &path, &path));
	return 0;
}
