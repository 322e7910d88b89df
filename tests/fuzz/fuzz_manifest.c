#include "base/path.h"
#include "fuzz.h"
#include "workspace/manifest.h"

/* No name in a manifest leads out of its root, and it is written as it was read. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_TEXT struct text text = { 0 }, first = { 0 }, second = { 0 };
	AUTO_MANIFEST struct manifest manifest = { 0 }, again = { 0 };
	text_add(&text, (const char *)data, size);
	if (manifest_parse(&manifest, &text) < 0)
		return 0;
	FOR_EACH_FOLDER (folder, &manifest) {
		REQUIRE(path_is_clean(folder->path) &&
			path_within(folder->path, folder->root->top->path));
		FOR_EACH_FILE (file, folder)
			REQUIRE(folder_file(folder, file->name) == file &&
				!strchr(file->name, '/'));
	}
	manifest_write(&manifest, &first);
	text_add(&text, first.data, first.size);
	REQUIRE(manifest_parse(&again, &text) == 0);
	manifest_write(&again, &second);
	REQUIRE(first.size == second.size && memcmp(first.data, second.data, first.size) == 0);
	return 0;
}
