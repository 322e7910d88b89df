#include "base/path.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *path = path_join(&pool, "/", pool_copy(&pool, (const char *)data, size));
	const char *clean = path_clean(&pool, path), *parent = path_parent(&pool, clean);
	REQUIRE(path_is_clean(clean) && path_is_clean(path) == same(path, clean));
	REQUIRE(path_compare(parent, clean) <= 0);
	REQUIRE(same(path_join(&pool, parent, path_below(clean, parent)), clean));

	AUTO_TEXT struct text shown = { 0 };
	text_put_printable(&shown, path);
	for (size_t i = 0; i < shown.size; i++)
		REQUIRE((unsigned char)shown.data[i] >= ' ' && shown.data[i] != 0x7f);
	return 0;
}
