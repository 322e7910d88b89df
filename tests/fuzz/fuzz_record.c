#include "base/path.h"
#include "fuzz.h"
#include "workspace/record.h"

/* A record has only clean paths, and is taken only if all of it is there. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct text text = { 0 }, packed = { 0 };
	AUTO_RECORD struct record record = { 0 };
	text_add(&text, (const char *)data, size);
	compare_indexes(&text, &text, true);
	if (record_unpack(&record, &text) < 0)
		return 0;
	for (size_t i = 0; i < record.count; i++)
		REQUIRE(path_is_clean(record.changes[i].path));
	record_pack(&record, &packed);
	REQUIRE(packed.size == size);
	return 0;
}
