#include "fuzz.h"
#include "rootfs/image/document.h"
#include "store/image_name.h"

static void check_blob(const struct blob *blob, uint64_t most)
{
	REQUIRE(digest_is_valid(blob->digest) && blob->size > 0 && blob->size <= most);
	REQUIRE(ends_with(blob->path, digest_digits(blob->digest)));
}

static void read_as_each(const json_t *document, const struct image_selector *selector)
{
	AUTO_POOL struct pool pool = { 0 };
	struct description image = { 0 };
	struct error err;
	if (document_choose(&pool, document, selector, &image.config, &image.own_name, &err) == 0)
		check_blob(&image.config, DOCUMENT_BYTES_MAX);
	if (document_read_manifest(&pool, document, &image, &err) == 0) {
		check_blob(&image.config, DOCUMENT_BYTES_MAX);
		for (size_t i = 0; i < image.layer_count; i++)
			check_blob(&image.layers[i], DOCUMENT_LAYERS_BYTES_MAX);
	}
	if (document_read_saved(&pool, document, selector, &image, &err) == 0)
		REQUIRE(image.config.path && image.layers[image.layer_count - 1].path);

	image.layer_count = 1;
	if (document_read_config(&pool, document, selector, &image, &err) < 0)
		return;
	REQUIRE(image.diff_ids.count == 1 && digest_is_valid(image.diff_ids.items[0]));
	for (size_t i = 0; i < image.env.count; i++)
		REQUIRE(image.env.items[i][0] != '=' && strchr(image.env.items[i], '='));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct text text = { 0 };
	text_add(&text, (const char *)data, size);
	struct error err;
	AUTO_JSON json_t *document = document_parse(&text, &err);
	if (document) {
		read_as_each(document, &(struct image_selector){ "linux/amd64", "" });
		read_as_each(document, &(struct image_selector){ "linux/amd64/v2", "1" });
	}
	return 0;
}
