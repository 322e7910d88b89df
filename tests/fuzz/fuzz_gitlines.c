#include "fuzz.h"
#include "git/config.h"
#include "git/lines.h"

#define FOLDER "some/folder/"
#define RULES_BYTES_MAX KIB

/* Taking one ref out leaves each of the others as it was. */
static void check_packed(struct pool *pool, const char *text)
{
	AUTO_TEXT struct text whole = { 0 }, less = { 0 };
	json_t *all = gitlines_packed(pool, text), *gone = json_object(), *hash;
	REQUIRE(!gitlines_packed_without(text, gone, &whole) && same(text_string(&whole), text));
	const char *name;
	json_object_foreach (all, name, hash)
		REQUIRE(after_prefix(name, "refs/") && !strchr(name, '\n') &&
			gitlines_ref(pool, records_get(all, name)));
	name = json_object_iter_key(json_object_iter(all));
	if (name) {
		records_set(pool, gone, name, "");
		REQUIRE(gitlines_packed_without(text, gone, &less));
		json_t *rest = gitlines_packed(pool, text_string(&less));
		REQUIRE(json_object_del(all, name) == 0 && json_equal(all, rest));
		json_decref(rest);
	}
	json_decref(all);
	json_decref(gone);
}

/* No rule leaves its folder, and only a pattern with a star can stand for all that is in it. */
static void check_ignore_rules(const char *text)
{
	AUTO_TEXT struct text rules = { 0 };
	gitlines_ignore_rules(text, FOLDER, RULES_BYTES_MAX, &rules);
	REQUIRE(rules.size <= RULES_BYTES_MAX + strlen(text) + sizeof("/" FOLDER "**/"));
	for (char *rest = rules.data, *rule; (rule = strsep(&rest, "\n")) && rest;) {
		const char *pattern = after_prefix(rule + (rule[0] == '!'), "/" FOLDER);
		REQUIRE(pattern && !strpbrk(pattern, "\t\r\v\f"));
		REQUIRE(!ends_with(pattern, " ") || ends_with(pattern, "\\ "));
		pattern = after_prefix(pattern, "**/") ?: pattern;
		REQUIRE(pattern[strspn(pattern, "/")] || strstr(text, "**"));
	}
}

static void check_log(struct pool *pool, const char *text)
{
	struct gitconfig config = { 0 };
	if (gitlines_is_ref_or_log(text) &&
	    gitconfig_parse(pool, text, strlen(text), &config, &(struct error){ 0 }) == 0)
		for (size_t i = 0; i < config.count; i++)
			REQUIRE(!config.entries[i].section || !config.entries[i].section[0]);
}

/* The input is each kind of file in turn. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text input = { 0 };
	text_add(&input, (const char *)data, size);
	const char *text = text_string(&input), *value = gitlines_ref(&pool, text);
	REQUIRE(!value || (after_prefix(text, value) && !strchr(value, '\n')));
	check_packed(&pool, text);
	check_ignore_rules(text);
	check_log(&pool, text);
	bool runs_commands = gitlines_todo_runs_commands(text);
	REQUIRE(runs_commands ? strchr(text, 'x') != NULL
			      : !strstr(text, "\nexec ") && !strstr(text, "\nx "));
	REQUIRE(gitlines_todo_runs_commands(pool_printf(&pool, "%s\n exec make\n", text)));
	return 0;
}
