#include "base/path.h"
#include "fuzz.h"
#include "rootfs/system_copy/settings.h"

static void check_sources(struct pool *pool, const char *text, bool has_paragraphs)
{
	struct strings lists = { 0 }, again = { 0 };
	const char *kept = system_text_sources(pool, text, has_paragraphs, &lists);
	REQUIRE(!strchr(kept, '@'));
	system_text_sources(pool, kept, has_paragraphs, &again);
	REQUIRE(again.count == lists.count);
	for (size_t i = 0; i < lists.count; i++)
		REQUIRE(same(lists.items[i], again.items[i]) && !strchr(lists.items[i], '/'));
}

static void check_accounts(const char *file, const char *password, bool has_ids)
{
	for (const char *line = file; *line; line = strchr(line, '\n') + 1) {
		const char *rest = after_prefix(strchr(line, ':'), password);
		REQUIRE(rest && (!has_ids || is_system_id(strtoull(rest, NULL, 10))));
	}
}

/* The input is each of the host's files in turn. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *text = pool_copy(&pool, (const char *)data, size);

	struct strings paths = { 0 }, digests = { 0 };
	system_text_conffiles(&pool, text, &paths, &digests);
	REQUIRE(paths.count == digests.count);
	for (size_t i = 0; i < paths.count; i++)
		REQUIRE(path_is_clean(paths.items[i]) && strlen(digests.items[i]) == 32);

	const char *vetted = system_text_vet(&pool, text);
	REQUIRE(!vetted ||
		(!strcasestr(vetted, "password=") && same(system_text_vet(&pool, vetted), vetted)));

	check_sources(&pool, text, false);
	check_sources(&pool, text, true);

	struct system_accounts accounts = system_text_accounts(&pool, text, text);
	check_accounts(accounts.passwd, ":x:", true);
	check_accounts(accounts.group, ":x:", true);
	check_accounts(accounts.shadow, ":*:", false);
	check_accounts(accounts.gshadow, ":*:", false);
	return 0;
}
