#include "fuzz.h"
#include "plan/inherit/syntax.h"
#include "plan/inherit/tree.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (enum settings_format format = SETTINGS_JSON; format <= SETTINGS_TOML; format++) {
		AUTO_POOL struct pool pool = { 0 };
		AUTO_TEXT struct text text = { 0 };
		struct error err;
		json_t *settings =
			settings_parse(format, pool_copy(&pool, (const char *)data, size), &err);
		if (!settings)
			continue;

		/* Headers and inline tables may together be deeper than either alone may be. */
		settings_write(format, settings, &text);
		json_t *again = settings_parse(format, text_string(&text), &err);
		REQUIRE(again ? json_equal(again, settings)
			      : format == SETTINGS_TOML && size > SETTINGS_DEPTH_MAX);

		settings_filter(&(struct settings_filter){ &pool }, settings);
		settings_merge(&pool, again, settings);
		settings_unmerge(again, settings);
		json_decref(again);
		json_decref(settings);
	}
	return 0;
}
