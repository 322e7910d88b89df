#include "fuzz.h"
#include "policy/definition/merge.h"
#include "policy/definition/parse.h"

/* What needs no trust must leave the policy with nothing that a bare one lacks. */
static void check_grants_nothing(const struct policy *policy)
{
	REQUIRE(!policy->workspace && !policy->name && !policy->image && !policy->sudo);
	REQUIRE(!policy->result_path && !network_is_used(&policy->network));
	REQUIRE(policy->grant_count + policy->keeps.count + policy->setup.count == 0);
	REQUIRE(policy->env.count + policy->env_files.count + policy->network.pin_count == 0);
	REQUIRE(policy->limits[LIMIT_PIDS] <= 4096 && policy->limits[LIMIT_MEMORY] != LIMIT_NONE);
}

static void check_words_suffice(const struct policy *policy)
{
	struct policy again = { 0 };
	REQUIRE(options_parse(&again, policy->words.items, &(struct front_switches){ 0 },
			      &(struct error){ 0 }) == 0);
	REQUIRE(again.command.count == 0 && again.words.count == policy->words.count);
	for (size_t i = 0; i < again.words.count; i++)
		REQUIRE(same(again.words.items[i], policy->words.items[i]));
	policy_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct policy policy = { 0 };
	struct setting_list read = { 0 }, merged = { 0 };
	struct error err = { 0 };
	int status = definition_parse(&policy.pool, "file", (const char *)data, size, &read, &err);
	REQUIRE((status < 0) == (after_prefix(err.text, "file") != NULL));
	REQUIRE(read.count <= DEFINITION_SETTINGS_MAX);

	bool loosens = false;
	merge_settings(&policy.pool, &merged, &read);
	for (size_t i = 0; status == 0 && i < merged.count; i++) {
		const struct setting *setting = &merged.items[i];
		REQUIRE(!setting->is_off && !strchr(setting->value, '\033'));
		loosens |= merge_loosens(setting, &(struct setting_list){ 0 });
		if (!same(setting->option->name, "profile"))
			status = options_apply(&policy, setting, &err);
	}
	if (status == 0 && policy.words.count > 0 && options_finish(&policy, &err) == 0) {
		check_words_suffice(&policy);
		if (!loosens)
			check_grants_nothing(&policy);
	}
	policy_free(&policy);
	return 0;
}
