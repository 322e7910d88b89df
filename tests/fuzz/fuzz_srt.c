#include "fuzz.h"
#include "policy/definition/parse.h"
#include "policy/definition/srt/parse.h"

/* A name of srt's must never turn into a preset, a range, or a rule with a path. */
static void check_rule(const struct setting *setting)
{
	struct policy policy = { 0 };
	REQUIRE(options_apply(&policy, setting, &(struct error){ 0 }) == 0);
	const struct network_policy *network = &policy.network;
	REQUIRE(network->allow.count + network->deny.count == 1);
	const struct rule *rule = network->allow.count ? network->allow.items : network->deny.items;
	REQUIRE(!rule->path.exact);
	if (network->allow.count > 0) {
		REQUIRE(rule->ports != RULE_PORTS_UNSAID && strchr(setting->value, ':'));
		REQUIRE(rule->kind != RULE_CIDR || rule->cidr.bits == ADDRESS_BITS);
		REQUIRE(rule->kind != RULE_WILDCARD || strchr(rule->name, '.'));
	}
	policy_free(&policy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const OF_FILES[] = { "read", "write", "hide", "protect", NULL };
	AUTO_POOL struct pool pool = { 0 };
	struct setting_list settings = { 0 };
	struct srt_extras extras = { 0 };
	struct error err = { 0 };
	int status = srt_parse(&pool, "file", (const char *)data, size, &settings, &extras, &err);
	REQUIRE((status < 0) == (after_prefix(err.text, "file") != NULL));
	REQUIRE(settings.count + extras.denied_ports.count <= DEFINITION_SETTINGS_MAX);
	REQUIRE(status < 0 ||
		(extras.search_depth > 0 && extras.search_depth <= SRT_SEARCH_DEPTH_MAX));

	for (size_t i = 0; i < settings.count; i++) {
		const struct setting *setting = &settings.items[i];
		REQUIRE(after_prefix(setting->origin, "file:"));
		REQUIRE(setting->source == SETTING_FROM_SRT ||
			(setting->source == SETTING_FROM_SRT_CREDENTIALS &&
			 same(setting->option->name, "hide")));
		REQUIRE(setting->value[0] && !strpbrk(setting->value, "\n\033"));
		if (!listed(OF_FILES, setting->option->name))
			check_rule(setting);
	}
	return 0;
}
