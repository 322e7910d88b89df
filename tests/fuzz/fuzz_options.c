#include "fuzz.h"
#include "policy/options.h"

/* The input is a command line, with a word on each line. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings words = { 0 };
	char *rest = (char *)pool_copy(&pool, (const char *)data, size);
	for (const char *word; (word = strsep(&rest, "\n"));)
		strings_add(&pool, &words, word);

	struct policy policy = { 0 };
	struct error err = { 0 };
	int status = options_parse(&policy, words.items, &(struct front_switches){ 0 }, &err);
	REQUIRE((status < 0) == (err.text[0] != '\0'));
	REQUIRE(status < 0 || !(policy.workspace && policy.no_workspace));
	for (size_t i = 0; i < policy.grant_count; i++)
		REQUIRE(policy.grants[i].source[0] &&
			(!policy.grants[i].dest || policy.grants[i].dest[0] == '/'));
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		REQUIRE(!policy_limits(&policy, limit) ||
			(policy.limits[limit] >= option_for_limit(limit)->least &&
			 policy.limits[limit] <= option_for_limit(limit)->most));

	/* The command is the tail of the words, untouched. */
	for (size_t i = 0; i < policy.command.count; i++)
		REQUIRE(same(policy.command.items[i],
			     words.items[words.count - policy.command.count + i]));
	policy_free(&policy);
	return 0;
}
