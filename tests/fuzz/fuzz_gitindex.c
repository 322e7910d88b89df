#include "fuzz.h"
#include "workspace/git/index.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const size_t HASH_SIZES[] = { GITINDEX_SHA1_BYTES, GITINDEX_SHA256_BYTES };
	for (size_t i = 0; i < COUNT_OF(HASH_SIZES); i++) {
		struct gitindex index;
		if (gitindex_start(&index, data, size, HASH_SIZES[i]) < 0)
			return 0;
		for (size_t left = index.in.left; gitindex_next(&index) > 0; left = index.in.left) {
			REQUIRE(index.in.left < left && strlen(index.path) == index.path_size);
			unsigned char hash[GITINDEX_SHA256_BYTES];
			gitindex_hash(index.path, index.path_size, index.hash_size, hash);
		}
		REQUIRE(gitindex_extension(&index, "TREE").left <= index.in.left);
	}
	return 0;
}
