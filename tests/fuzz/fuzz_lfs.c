#include "fuzz.h"
#include "net/wire/lfs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct target server = { { "a.test" }, PORT_HTTPS };
	AUTO_TEXT struct text once = { 0 }, twice = { 0 };
	if (!lfs_replace_authorization(cursor_over(data, size), &server, "ours", &once)) {
		REQUIRE(once.size == 0);
		return 0;
	}
	REQUIRE(strstr(once.data, "\"ours\""));
	REQUIRE(lfs_replace_authorization(cursor_over(once.data, once.size), &server, "ours",
					  &twice));
	REQUIRE(same(once.data, twice.data));
	return 0;
}
