#include "base/lists.h"
#include "fuzz.h"
#include "result/result.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text text = { 0 }, packed = { 0 };
	struct strings lists[RESULT_PART_COUNT] = { 0 };
	text_add(&text, (const char *)data, size);
	if (!lists_unpack(&pool, &text, lists, COUNT_OF(lists)))
		return 0;
	lists_pack(lists, COUNT_OF(lists), &packed);
	REQUIRE(packed.size == size);

	struct result result = { 0 };
	if (result_unpack(&result, lists))
		REQUIRE(outcome_name(result.outcome) &&
			result.denial_count <= RESULT_DENIALS_MAX + 1);
	result_free(&result);
	return 0;
}
