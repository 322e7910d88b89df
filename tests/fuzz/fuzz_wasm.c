#include "fuzz.h"
#include "tiers/wasm/runtime/module.h"

/* A copy imports two of WASI's calls, so it is a module that can be rewritten in its turn. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct text once = { 0 }, twice = { 0 };
	struct error err = { 0 };
	if (wasm_module_rewrite(data, size, &once, &err) < 0) {
		REQUIRE(err.text[0]);
		return 0;
	}
	REQUIRE(memcmp(once.data, WASM_MAGIC, WASM_MAGIC_BYTES) == 0);
	REQUIRE(once.size <= 8 * size + 4 * KIB);
	REQUIRE(wasm_module_rewrite(once.data, once.size, &twice, &err) == 0);
	return 0;
}
