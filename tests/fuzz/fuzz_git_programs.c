#include "fuzz.h"
#include "workspace/git_files.h"

/* What is left of a new config names no program, and has nothing left to take out. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct gitconfig none = { 0 }, config = { 0 };
	struct strings programs = { 0 };
	if (gitconfig_parse(&pool, pool_copy(&pool, (const char *)data, size), size, &config,
			    &(struct error){ 0 }) < 0)
		return 0;
	for (size_t i = 0; i < config.count; i++) {
		size_t count = programs.count;
		git_key_programs(&pool, &config.entries[i], &programs);
		REQUIRE(programs.count == count || git_key_runs(&config.entries[i]));
	}
	for (int is_strict = 0; is_strict <= 1; is_strict++) {
		struct gitconfig kept = { 0 }, again = { 0 };
		git_config_sift(&pool, &none, &config, is_strict, false, &kept);
		for (size_t i = 0; i < kept.count; i++)
			REQUIRE(!git_key_runs(&kept.entries[i]));
		REQUIRE(!git_config_sift(&pool, &none, &kept, is_strict, false, &again));
	}
	return 0;
}
