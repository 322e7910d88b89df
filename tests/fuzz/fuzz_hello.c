#include "fuzz.h"
#include "net/wire/hello.h"
#include "net/wire/sniff.h"

/* A verdict, once given, stands however the bytes go on. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct hello whole, part;
	enum hello_status status = hello_read(data, size, &whole);
	enum hello_status early = hello_read(data, size - size / 4, &part);
	REQUIRE(early == HELLO_INCOMPLETE || early == status);
	REQUIRE(early != HELLO_READ || same(part.name.name, whole.name.name));
	REQUIRE(status != HELLO_READ || sniff_protocol(data, size) == PROTOCOL_TLS);
	REQUIRE(status != HELLO_READ || whole.has_name == (whole.name.name[0] != '\0'));
	return 0;
}
