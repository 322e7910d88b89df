#include "fuzz.h"
#include "net/nss.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct text database = { 0 };
	if (nss_write_database(cursor_over(data, size), &database))
		REQUIRE(database.size == 8 * KIB &&
			memmem(database.data, database.size, data, size));
	else
		REQUIRE(database.size == 0);
	return 0;
}
