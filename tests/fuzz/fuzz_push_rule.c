#include "fuzz.h"
#include "net/rules/push.h"
#include "net/rules/rule.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct push_rules rules = { 0 };
	struct error err;
	if (push_rules_add(&pool, &rules, pool_copy(&pool, (const char *)data, size), &err) < 0)
		return 0;
	struct push_rule rule = rules.items[0];
	REQUIRE(after_prefix(rule.refs, "refs/") && push_rules_hold(&rules, rule.target.host.name));

	struct push_rules own = push_rules_for(&pool, &rules, &rule.target, rule.repository.exact);
	REQUIRE(push_rules_allow(&own, rule.refs, false));
	REQUIRE(push_rules_allow(&own, rule.refs, true) == rule.may_delete);
	if (strlen(rule.text) > RULE_BYTES_MAX)
		return 0;
	REQUIRE(push_rules_add(&pool, &rules, rule.text, &err) == 0);
	REQUIRE(same(rules.items[1].text, rule.text) && same(rules.items[1].refs, rule.refs));
	return 0;
}
