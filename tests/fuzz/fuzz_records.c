#include "base/records.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct text text = { 0 }, written = { 0 };
	text_add(&text, (const char *)data, size);
	struct error err = { 0 };
	json_t *records = records_parse(&text, &err);
	REQUIRE(!records == (err.text[0] != '\0'));
	if (!records)
		return 0;
	records_write(records, &written);
	json_t *again = records_parse(&written, &err);
	REQUIRE(json_equal(records, again) && written.size <= size);
	json_decref(records);
	json_decref(again);
	return 0;
}
