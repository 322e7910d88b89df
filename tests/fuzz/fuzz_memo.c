#include "base/memo.h"
#include "fuzz.h"

#define STAMP "hutch memo 1: 1 2 3 4.000000005\n"

/* A list is taken only if all of it is there. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text text = { 0 };
	text_add(&text, (const char *)data, size);
	struct strings names = { 0 };
	if (!memo_parse(&pool, &text, STAMP, &names))
		return 0;
	size_t counted = 2 * strlen(STAMP);
	for (size_t i = 0; i < names.count; i++)
		counted += strlen(names.items[i]) + 1;
	REQUIRE(counted == size);
	return 0;
}
