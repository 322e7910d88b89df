/* The input is a profile's secret, and on a second line the value of the base URL, $U. */
#include <strings.h>

#include "fuzz.h"
#include "policy/definition/variables.h"

#define ORIGIN "profile"

/* The key's host must be the one that any client would read from the URL. */
static void check_host(struct pool *pool, const char *host, const char *url)
{
	REQUIRE(strncasecmp(url, "https://", strlen("https://")) == 0 && !strpbrk(url, "@\\\"# "));
	url += strlen("https://");
	size_t size = strcspn(host, ":");
	const char *rest = pool_copy(pool, url, strcspn(url, ":/?"));
	REQUIRE(size > 0 && strncasecmp(rest, host, size) == 0);
	REQUIRE(!rest[size] || same(rest + size, "."));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *text = pool_copy(&pool, (const char *)data, size);
	size_t first = strcspn(text, "\n");
	const char *secret = pool_printf(&pool, "K@%.*s", (int)first, text);
	const char *url = text + first + (text[first] == '\n');
	const struct setting given[] = {
		{ option_find("secret"), secret, ORIGIN, .source = SETTING_FROM_PROFILE },
		{ option_find("env"), "K=made-up-key" },
		{ option_find("env"), pool_printf(&pool, "U=%s", url) },
	};
	struct setting_list all = { 0 };
	for (size_t i = 0; i < COUNT_OF(given); i++)
		setting_list_add(&pool, &all, given[i]);

	struct error err;
	if (variables_resolve(&pool, &(struct policy){ 0 }, ORIGIN, &all, &err) < 0)
		return 0;
	bool follows = url[0] && (same(secret, "K@${U}") || after_prefix(secret, "K@${U:-"));
	for (size_t i = 0; follows && i < all.count; i++)
		if (same(all.items[i].option->name, "secret"))
			check_host(&pool, all.items[i].value + strlen("K@"), url);
	return 0;
}
