#include "base/units.h"
#include "fuzz.h"

/* What is accepted is in range, and is printed as something that reads back nearly the same. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *text = pool_copy(&pool, (const char *)data, size);
	for (enum unit unit = UNIT_BYTES; unit <= UNIT_THOUSANDTHS; unit++) {
		struct error err;
		uint64_t value, again;
		if (units_parse(unit, text, &value, &err) < 0) {
			REQUIRE(err.text[0]);
			continue;
		}
		REQUIRE(value > 0 && value <= UNITS_VALUE_MAX);
		if (value > UNITS_VALUE_MAX / 2)
			continue;
		REQUIRE(units_parse(unit, units_format(unit, value).text, &again, &err) == 0);
		REQUIRE(excess(again, value) + excess(value, again) <= value / 100);
	}
	return 0;
}
