#include "fuzz.h"
#include "net/wire/graphql.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings names = { 0 }, around = { 0 };
	graphql_find_mutations(&pool, cursor_over(data, size), &names);
	for (size_t i = 0; i < names.count; i++)
		REQUIRE(names.items[i][0] && !strpbrk(names.items[i], " \"(){}:"));

	/* No text in a string hides the mutation that follows. */
	const char *text = pool_copy(&pool, (const char *)data, size);
	const char *body = pool_printf(&pool, "{\"query\":\"mutation{a(b:\\\"%.*s\\\") last}\"}",
				       (int)strcspn(text, "\"\\"), text);
	REQUIRE(graphql_find_mutations(&pool, cursor_over(body, strlen(body)), &around) ||
		(around.count == 2 && same(around.items[1], "last")));
	return 0;
}
