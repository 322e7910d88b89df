#include "base/accounts.h"
#include "fuzz.h"

#define OURS "me:x:1000:1000::/home/me:/bin/sh\n"

/* Whatever an image's /etc/passwd says, the first line with our name or number is ours. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct text theirs = { 0 }, all = { 0 };
	text_add(&theirs, (const char *)data, size);
	accounts_add(theirs.data, OURS, 1000, &all);
	REQUIRE(all.size <= size + sizeof(OURS) && ends_with(all.data, "\n"));
	size_t ours = 0;
	for (const char *line = all.data; line[0]; line = strchr(line, '\n') + 1) {
		const char *id = strchr(strchr(line, ':') + 1, ':');
		REQUIRE(id && id < strchr(line, '\n'));
		ours += after_prefix(line, OURS) != NULL;
		REQUIRE(!after_prefix(line, "me:") || after_prefix(line, OURS));
		REQUIRE(ours > 0 || !after_prefix(id, ":1000:"));
	}
	REQUIRE(ours == 1);
	return 0;
}
