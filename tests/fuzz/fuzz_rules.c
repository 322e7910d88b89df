#include <ctype.h>

#include "fuzz.h"
#include "workspace/git_files.h"
#include "workspace/rules.h"

/* Letter case changes no verdict, and a host-run path stays one in an ordinary folder. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *path = pool_copy(&pool, (const char *)data, size);
	char *upper = (char *)pool_string(&pool, path);
	for (char *at = upper; *at; at++)
		*at = (char)toupper((unsigned char)*at);

	REQUIRE(rules_secret(path).traits == rules_secret(upper).traits);
	for (int is_link = 0; is_link <= 1; is_link++) {
		struct rule_match match = rules_host_run(path, is_link);
		REQUIRE(match.traits == rules_host_run(upper, is_link).traits);
		REQUIRE(match.traits ==
			rules_host_run(pool_printf(&pool, "src/%s", path), is_link).traits);
		REQUIRE(!match.traits || (match.what && ends_with(path, match.suffix)));
		REQUIRE(git_file_role(path, is_link) == git_file_role(upper, is_link));
	}
	return 0;
}
