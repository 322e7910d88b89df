#include "base/base64.h"
#include "fuzz.h"
#include "net/pem.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct text encoded = { 0 }, decoded = { 0 }, written = { 0 }, keystore = { 0 };
	base64_encode(data, size, &encoded);
	REQUIRE(base64_decode(text_string(&encoded), encoded.size, &decoded));
	REQUIRE(decoded.size == size && memcmp(text_string(&decoded), data, size) == 0);

	AUTO_POOL struct pool pool = { 0 };
	struct strings certificates = { 0 }, again = { 0 };
	pem_read(&pool, pool_copy(&pool, (const char *)data, size), &certificates);
	pem_write(&certificates, 0, &written);
	pem_write_keystore(&certificates, &keystore);
	REQUIRE(pem_read(&pool, text_string(&written), &again) == certificates.count);
	REQUIRE(!strstr(text_string(&written), "PRIVATE KEY"));
	return 0;
}
