#include "unit.h"

#include "plan/toolchains_filter.h"
#include "workspace/blank.h"

#define PLAIN "made-up-Word"
#define RANDOM "madeUp0123456789madeUp"
#define HASH "0123456789abcdef0123456789abcdef01234567"

/* Each "%" stands for the secret, which alone must go. */
static void check(bool (*blank)(const char *, size_t, struct text *), const char *secret,
		  const char *const *forms)
{
	for (; *forms; forms++) {
		AUTO_TEXT struct text text = { 0 }, wanted = { 0 }, rest = { 0 };
		text_put_replacing(&text, *forms, "%", secret, SIZE_MAX);
		text_put_replacing(&wanted, *forms, "%", "", SIZE_MAX);
		blank(text.data, text.size, &rest);
		assert_string_equal(text_string(&rest), text_string(&wanted));
	}
}

#define CHECK(blank, secret, ...) check(blank, secret, (const char *const[]){ __VA_ARGS__, NULL })

static bool blank_command(const char *text, size_t size __attribute__((unused)), struct text *out)
{
	return blank_setting(&(struct blank_place){ "command" }, text, out);
}

TEST(a_named_value_goes_in_each_syntax)
{
	CHECK(blank_settings, PLAIN,
	      "[install]\nregistry = { url = \"https://a.test\", token = \"%\" }\n",
	      "\"@a\" = { username = 'me', password = '%' }\n", "token = \"\"\"%\"\"\"\nnext = 1\n",
	      "args = [\n  \"--token\",\n  \"%\",\n  \"next\",\n]",
	      "  [env]\r\n  A = \"%\"\r\n\r\n  B=1\r\n", "env.A = '%'\n", "env.API_KEY_MS = '%'\n",
	      "// npm's\n_auth = %\n", "https://a.test/simple?token=%\n",
	      "{\"tokens\": [\"%\", \"%\"], \"licenseKey\": \"%\", \"hotkey\": \"ctrl+k\"}",
	      "{\"extraHeaders\": {\"X-Id\": \"%\"}, \"secrets\": {\"db\": \"%\"}}",
	      "{\"args\": [\"-e\", \"DB=%\", \"-e\", \"MODE=fast\", \"-u\", \"me:%\"]}",
	      "{\"args\": [\"--config\", \"{\\\"apiKey\\\":\\\"%\\\",\\\"a\\\":\\\"b\\\"}\"]}",
	      "{\"command\": \"API_TOKEN=\\\"%\\\" run\"}");
	CHECK(blank_settings, "\n" PLAIN "\n", "token = '''%'''\nnext = 1\n");
	CHECK(blank_settings, ">\n  " PLAIN, "npmAuthToken: %\nnext: 1\n");
	CHECK(blank_settings, "a\\\r\n" PLAIN, "password=%\r\nnext=1\r\n");
	CHECK(blank_settings, "me:" PLAIN "==@", "extra-index-url =\n  https://%a.test/\n",
	      "GOPROXY=https://%a.test,https://%b.test|https://%c.test,direct\n");
	CHECK(blank_settings, "me:word1/word@", "registry=https://%a.test/@scope/\n");
}

TEST(a_command_loses_its_secrets)
{
	CHECK(blank_command, PLAIN, "run --token '%' next", "DB_PASS=\"%\" run",
	      "curl -u me:% a.test", "X-Api-Key:%", "curl -H 'Authorization: %' a.test",
	      "!mysql -uroot -p% db", "!sshpass -p % ssh -p 22 a", "curl --user me:% a.test",
	      "docker login -p '%' a.test", "redis-cli -a % ping", "run ${TOKEN:-%}",
	      "Server=a;Pwd=%");
	CHECK(blank_command, RANDOM, "run % next", "run me:%", "curl https://a.test/hooks/%?id=%");
	CHECK(blank_command, "01234567-89ab-cdef-0123-456789abcdef", "https://a.test/%/mcp");
	CHECK(blank_command, "MADE-Up0123456_madeUP012345-MadeUp012345", "https://a.test/1/%");
}

TEST(what_is_no_secret_stays)
{
	CHECK(blank_command, "", "/nix/store/0123456789abcdfghijklmnpqrsvwxyz-a/bin/a",
	      ("uvx git+https://a.test/a@" HASH " image@sha256:" HASH),
	      "GH_TOKEN=$(gh auth token) gh --token \"$TOKEN\" ${TOKEN:?}",
	      "git push -u origin a:b; docker run -u 1000:1000; serve -u https://a.test",
	      "--model Meta-Llama-3-70B-Instruct-Turbo --tenant 01234567-89ab-cdef-0123-456789abcdef");
	CHECK(blank_settings, "", "@auth0:registry=https://a.test:8443/@auth0/\n",
	      "checksum: " HASH "\n",
	      "{\"allow\": [\"Bash(gh auth:*)\"], \"args\": [\"--token=\", \"b\"]}");
	CHECK(blank_command, "", "mysql -p db; git log -p a", "zip a b && git grep -P c");
	CHECK(blank_settings, "", "registry=https://a.test/_packaging/frontendpackages2024/npm/\n",
	      "[env]\nTZ=Europe/Paris\nMAX_THINKING_TOKENS=100000\n");
	CHECK(blank_urls, "", "pull https://a.test/" HASH ".git");
}

TEST(a_script_loses_only_tokens)
{
	CHECK(blank_text, RANDOM, "export API_KEY=%\r\n", "token = '%'\n", "$secret = \"%\";",
	      "curl https://hooks.a.test/services/T1/%\n", "-H \"Authorization: %\"");
	CHECK(blank_text, "ghp_" RANDOM, "Use % for that.");
	CHECK(blank_text, "", "token=$1; token = read()\n", "token = getOAuth2AccessToken()\n",
	      "git push https://me:${TOKEN}@a.test " HASH, "See https://a.test/commit/" HASH);
}

TEST(package_settings_lose_comments_and_whole_values)
{
	static const char *const CASES[][2] = {
		{ "a = \"b #c\" # was " PLAIN "\n", "a = \"b #c\"\n" },
		{ "token = \"\"\"\n" PLAIN "\n\"\"\"\na = 1\n", "a = 1\n" },
		{ "a=b\\\r\n\r\nout=" PLAIN "\r\n", "a=b\\\n\n" },
		{ "a=b\\\\\nout=" PLAIN "\n", "a=b\\\\\n" },
		{ "out=b\\\r\n" PLAIN "\r\na=b", "a=b\n" },
	};
	AUTO_POOL struct pool pool = { 0 };
	for (size_t i = 0; i < COUNT_OF(CASES); i++)
		assert_string_equal(toolchains_filter(&pool, CASES[i][0], "out token"),
				    CASES[i][1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_named_value_goes_in_each_syntax),
		cmocka_unit_test(a_command_loses_its_secrets),
		cmocka_unit_test(what_is_no_secret_stays),
		cmocka_unit_test(a_script_loses_only_tokens),
		cmocka_unit_test(package_settings_lose_comments_and_whole_values),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
