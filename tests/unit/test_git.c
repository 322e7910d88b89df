#include "unit.h"

#include "workspace/git/keys.h"

static struct gitconfig parse(struct pool *pool, const char *text)
{
	struct gitconfig config = { 0 };
	struct error err;
	assert_int_equal(gitconfig_parse(pool, text, strlen(text), &config, &err), 0);
	return config;
}

TEST(config_is_read_as_git_reads_it)
{
	AUTO_POOL struct pool pool = { 0 };
	struct gitconfig config =
		parse(&pool, "[Core] HooksPath = a \\\r\n \"b;\" # c\n[a.B \"C\"]k");
	assert_string_equal(gitconfig_get(&config, "core", "hookspath"), "a  b;");
	assert_string_equal(gitconfig_key_text(&pool, &config.entries[3]), "a.b.C.k");
	assert_null(config.entries[3].value);
}

TEST(config_that_git_rejects_is_rejected)
{
	static const char *const BAD[] = {
		"[a", "[a \"b]", "[a]\nk = \"v", "[a]\nk = \\q", "[a]\n1k", "[a]\nk # c", "[]"
	};
	for (size_t i = 0; i < COUNT_OF(BAD); i++) {
		AUTO_POOL struct pool pool = { 0 };
		struct error err;
		assert_true(gitconfig_parse(&pool, BAD[i], strlen(BAD[i]), &(struct gitconfig){ 0 },
					    &err) < 0);
	}
}

TEST(edits_keep_the_rest_to_the_byte)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text text = { 0 };
	AUTO_TEXT struct text edited = { 0 };
	text_put(&text, "# mine\n[a]\n  k=1\n[b]\n\tk = 2\n  j=3 ; note");
	struct gitconfig parsed = parse(&pool, text.data), removed = parse(&pool, "[a]k\n[b]k");
	struct gitconfig added = parse(&pool, "[c \"d\"]k=4");
	gitconfig_edit(&text, &parsed, &removed, &added, &edited);
	assert_string_equal(edited.data, "# mine\n[b]\n  j=3 ; note\n[c \"d\"]\n\tk = 4\n");
}

TEST(urls_lose_their_credentials)
{
	static const char *const CASES[][2] = {
		{ "https://token@h.example/r", "https://h.example/r" },
		{ "https://u:p/w@x@h.example/r", "https://h.example/r" },
		{ "https://h.example/r?token=x", "https://h.example/r" },
		{ "ssh://u:p@h.example/r", "ssh://h.example/r" },
		{ "ssh://git@h.example:22/r", "ssh://git@h.example:22/r" },
		{ "git@h.example:r", "git@h.example:r" },
	};
	AUTO_POOL struct pool pool = { 0 };
	for (size_t i = 0; i < COUNT_OF(CASES); i++)
		assert_string_equal(giturl_without_credentials(&pool, CASES[i][0]), CASES[i][1]);
}

static bool is_safe(const char *line)
{
	AUTO_POOL struct pool pool = { 0 };
	struct gitconfig context = parse(&pool, "[remote \"up\"]url=https://h.example/r");
	return gitkeys_is_safe(&parse(&pool, line).entries[1], &context);
}

TEST(only_known_keys_are_safe)
{
	static const char *const SAFE[] = {
		"[user]name=A",
		"[remote \"x\"]url=git@h.example:a/b.git",
		"[remote \"up\"]fetch=+a:refs/remotes/up/a",
		"[branch \"b\"]remote=up",
		"[branch \"b\"]remote=.",
		"[branch \"b\"]merge=refs/heads/b",
	};
	static const char *const UNSAFE[] = {
		"[core]fsmonitor=x",
		"[core]hookspath=x",
		"[core]worktree=/",
		"[core]file=x",
		"[alias]st=!x",
		"[include]path=x",
		"[filter \"f\"]clean=x",
		"[credential]helper=x",
		"[remote \"x\"]url=ext::sh",
		"[remote \"x\"]url=./local",
		"[remote \"x\"]url=file:///r",
		"[remote \"x\"]url=ssh://-oProxyCommand=x",
		"[remote \"x\"]url=evil://h",
		"[remote \"up\"]uploadpack=x",
		"[remote \"x\"]prune=true",
		"[remote \"up\"]fetch=+a:refs/heads/a",
		"[branch \"b\"]remote=folder",
		"[submodule \"s\"]update=!x",
		"[user]name=a\\nb",
		"[remote \"-x\"]url=https://h.example",
	};
	for (size_t i = 0; i < COUNT_OF(SAFE); i++)
		assert_string_equal(is_safe(SAFE[i]) ? SAFE[i] : "unsafe", SAFE[i]);
	for (size_t i = 0; i < COUNT_OF(UNSAFE); i++)
		assert_string_equal(is_safe(UNSAFE[i]) ? "safe" : UNSAFE[i], UNSAFE[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(config_is_read_as_git_reads_it),
		cmocka_unit_test(config_that_git_rejects_is_rejected),
		cmocka_unit_test(edits_keep_the_rest_to_the_byte),
		cmocka_unit_test(urls_lose_their_credentials),
		cmocka_unit_test(only_known_keys_are_safe),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
