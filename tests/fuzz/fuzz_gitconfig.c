#include "fuzz.h"
#include "workspace/git/keys.h"

#define COMPARED_MAX 200

static struct gitconfig parse_again(struct pool *pool, const struct text *text)
{
	struct gitconfig config = { 0 };
	struct error err;
	REQUIRE(gitconfig_parse(pool, text_string(text), text->size, &config, &err) == 0);
	return config;
}

/* Writing keeps every value, and an edit changes the keys that it is given and no others. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	struct gitconfig config = { 0 }, shown = { 0 }, removed = { 0 }, added = { 0 };
	struct error err;
	if (gitconfig_parse(&pool, (const char *)data, size, &config, &err) < 0 ||
	    config.count > COMPARED_MAX)
		return 0;
	gitkeys_show(&pool, &config, &shown);
	for (size_t i = 0; i < shown.count; i++)
		REQUIRE(!same(shown.entries[i].section, "credential"));

	struct gitconfig_entry extra = {
		.section = "new", .subsection = "\"", .name = "key", .value = " #\n"
	};
	gitconfig_add(&pool, &added, &extra);
	gitconfig_add(&pool, &removed, &extra);
	for (size_t i = size % 3; i < config.count; i += 3)
		if (config.entries[i].name)
			gitconfig_add(&pool, &removed, &config.entries[i]);

	AUTO_TEXT struct text original = { 0 };
	AUTO_TEXT struct text written = { 0 };
	AUTO_TEXT struct text edited = { 0 };
	text_add(&original, (const char *)data, size);
	gitconfig_write(&config, &written);
	gitconfig_edit(&original, &config, &removed, &added, &edited);
	struct gitconfig rewritten = parse_again(&pool, &written),
			 result = parse_again(&pool, &edited);

	REQUIRE(gitconfig_agree(&added, &result, &extra));
	for (size_t i = 0; i < config.count; i++) {
		const struct gitconfig_entry *key = &config.entries[i];
		if (!key->name)
			continue;
		gitkeys_is_safe(key, &config);
		REQUIRE(gitconfig_agree(&config, &rewritten, key));
		REQUIRE(gitconfig_agree(gitconfig_has_key(&removed, key) ? &added : &config,
					&result, key));
	}
	for (size_t i = 0; i < result.count; i++)
		REQUIRE(!result.entries[i].name || gitconfig_has_key(&config, &result.entries[i]) ||
			gitconfig_same_key(&result.entries[i], &extra));
	return 0;
}
