#include "fuzz.h"
#include "workspace/run.h"

/* A run can change nothing outside its writable folders, whatever else its file says. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct text text = { 0 };
	AUTO_RUN struct run run = RUN_CLOSED;
	text_add(&text, (const char *)data, size);
	if (run_parse(&run, &text) < 0)
		return 0;
	for (enum run_list list = 0; list < RUN_LIST_COUNT; list++)
		for (size_t i = 0; i < run.lists[list].count; i++)
			REQUIRE(!run_can_change(&run, run.lists[list].items[i]) ||
				run_holder(&run, RUN_WRITABLE, run.lists[list].items[i]));
	return 0;
}
