#include "fuzz.h"
#include "policy/envfile.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings settings = { 0 };
	struct error err;
	if (envfile_parse(&pool, (const char *)data, size, &settings, &err) < 0)
		REQUIRE(err.text[0]);

	/* A bare name would pull a variable in from the launcher. */
	for (size_t i = 0; i < settings.count; i++) {
		const char *equals = strchr(settings.items[i], '=');
		REQUIRE(equals &&
			env_name_is_valid(settings.items[i], (size_t)(equals - settings.items[i])));
	}
	return 0;
}
