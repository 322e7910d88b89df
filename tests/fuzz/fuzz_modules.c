#include "fuzz.h"
#include "tiers/vm/modules.h"

/* The first line is the name to look for. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *list = pool_copy(&pool, (const char *)data, size),
		   *name = pool_copy(&pool, list, strcspn(list, "\n"));
	struct strings files = { 0 }, names = { 0 };
	REQUIRE(modules_find(&pool, list, name, &files) == (files.count > 0));
	size_t count = files.count;
	modules_find(&pool, list, name, &files);
	REQUIRE(files.count == count);
	modules_find_aliases(&pool, list, name, &names);
	for (size_t i = 0; i < names.count; i++)
		REQUIRE(strstr(list, names.items[i]) && !strchr(names.items[i], '\n'));
	return 0;
}
