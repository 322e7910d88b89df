#include "fuzz.h"
#include "net/rules/rule.h"

/* A rule's plainest spelling reads back as the same rule. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct error err = { 0 };
	struct rule rule, again;
	int status = rule_parse(&pool, pool_copy(&pool, (const char *)data, size), &rule, &err);
	REQUIRE((status < 0) == (err.text[0] != '\0'));
	if (status < 0 || strlen(rule.text) > RULE_BYTES_MAX)
		return 0;
	REQUIRE(rule_parse(&pool, rule.text, &again, &err) == 0);
	REQUIRE(same(again.text, rule.text) && same(again.name, rule.name));
	REQUIRE(again.kind == rule.kind && again.cidr.bits == rule.cidr.bits);
	REQUIRE(again.ports == rule.ports && again.port == rule.port);
	REQUIRE(again.methods.count == rule.methods.count && !again.path.exact == !rule.path.exact);
	return 0;
}
