#include "front/serve/ceiling.h"
#include "fuzz.h"
#include "policy/options.h"

static const char *const CEILING[] = {
	"--allow=*.example.org",
	"--allow=GET docs.example.com/v1/*",
	"--allow=10.0.0.0/8:5432",
	"--deny=bad.example.org",
	NULL,
};

static bool stays_within(const struct rule *rule, const struct rules *ceiling)
{
	struct host host;
	AUTO_POOL struct pool pool = { 0 };
	const char *name =
		pool_printf(&pool, "%s%s", rule->kind == RULE_WILDCARD ? "a." : "", rule->name);
	if (!host_parse(name, strlen(name), &host))
		return rule->kind == RULE_WILDCARD && ends_with(name, ".example.org");
	for (const struct rule *one = ceiling->items; one < ceiling->items + ceiling->count; one++)
		if (rule_names(one, &host) && rule->cidr.bits >= one->cidr.bits &&
		    rule->ports == one->ports && rule->port == one->port &&
		    rule->methods.count == one->methods.count &&
		    same(rule->path.exact ?: "", one->path.exact ?: ""))
			return true;
	return false;
}

/* Whatever a client asks, it gets no rule that the server lacks, and loses no denial. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct policy ceiling = { 0 }, narrowed = { 0 };
	struct error err = { 0 };
	struct strings words = { 0 };
	REQUIRE(options_parse(&ceiling, CEILING, &(struct front_switches){ 0 }, &err) == 0);
	json_t *config = json_loadb((const char *)data, size, 0, NULL);
	if (ceiling_narrow(&ceiling.pool, &ceiling, config, &words, &err) < 0) {
		REQUIRE(err.text[0]);
	} else {
		REQUIRE(strings_have(&words, CEILING[3]));
		if (options_parse(&narrowed, words.items, &(struct front_switches){ 0 }, &err) == 0)
			for (size_t i = 0; i < narrowed.network.allow.count; i++)
				REQUIRE(stays_within(&narrowed.network.allow.items[i],
						     &ceiling.network.allow));
	}
	json_decref(config);
	policy_free(&narrowed);
	policy_free(&ceiling);
	return 0;
}
