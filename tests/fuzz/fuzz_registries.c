/* A byte order mark makes no difference, and a line of npm's or pip's never yields two. */
#include "fuzz.h"
#include "policy/registries/syntax.h"

int fuzz_rounds_per_seed = 500;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	syntax_reader *const readers[] = { syntax_read_npmrc, syntax_read_pip, syntax_read_toml,
					   syntax_read_netrc };
	AUTO_POOL struct pool pool = { 0 };
	const char *text = pool_printf(&pool, "\n%s", pool_copy(&pool, (const char *)data, size));
	for (size_t i = 0; i < COUNT_OF(readers); i++) {
		struct entries plain = { 0 }, marked = { 0 };
		readers[i](&pool, text, &plain);
		readers[i](&pool, pool_printf(&pool, "\xef\xbb\xbf%s", text), &marked);
		REQUIRE(plain.count == marked.count && plain.count <= SYNTAX_ENTRIES_MAX);
		for (size_t j = 0; j < plain.count; j++) {
			const struct entry *entry = &plain.items[j];
			REQUIRE(same(entry->value, marked.items[j].value));
			REQUIRE(entries_find(&marked, entry->section, entry->key));
			REQUIRE(i > 1 || !strpbrk(entry->value, "\r\n"));
		}
	}
	return 0;
}
