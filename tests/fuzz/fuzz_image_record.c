#include "base/path.h"
#include "fuzz.h"
#include "store/images.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text text = { 0 };
	text_add(&text, (const char *)data, size);
	struct image_record record;
	struct error err;
	if (images_parse(&pool, &text, &record, &err) < 0)
		return 0;
	REQUIRE(record.layers.count > 0 && record.id && record.stamp);
	for (size_t i = 0; i < record.layers.count; i++) {
		const char *path = pool_printf(&pool, "/layers/%s", record.layers.items[i]);
		REQUIRE(path_is_clean(path) && same(path_parent(&pool, path), "/layers"));
	}
	return 0;
}
