#include <arpa/inet.h>

#include "fuzz.h"
#include "net/rules/host.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct target target, again;
	if (!target_parse((const char *)data, size, &target))
		return 0;
	struct target_text text = target_format(&target);
	REQUIRE(target_parse(text.text, strlen(text.text), &again));
	REQUIRE(same(again.host.name, target.host.name) && again.port == target.port);

	/* What we take for a name, the resolver must not take for an address. */
	const char *name = target.host.name;
	REQUIRE(target.host.is_address || inet_aton(name, &(struct in_addr){ 0 }) == 0);
	REQUIRE(name[0] && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789.-_:")]);
	return 0;
}
