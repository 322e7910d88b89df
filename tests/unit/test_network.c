/* The network's decisions, as pure functions: no test here sends a packet. */
#include "unit.h"

#include "net/rules/decide.h"
#include "net/rules/presets.h"
#include "net/rules/proxy.h"
#include "net/rules/vpn.h"
#include "net/wire/redact.h"
#include "policy/options.h"

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define AUTO_POLICY __attribute__((cleanup(policy_free)))

static struct policy policy_of(const char *const *words)
{
	struct policy policy = { 0 };
	assert_int_equal(
		options_parse(&policy, words, &(struct front_switches){ 0 }, &(struct error){ 0 }),
		0);
	return policy;
}

static struct target target_of(const char *text)
{
	struct target target;
	assert_true(target_parse(text, strlen(text), &target));
	return target;
}

static enum ruling rule_on_address(const struct policy *policy, const char *text, bool is_pinned)
{
	struct target target = target_of(text);
	return decide_address(&policy->network, &target.host.address, target.port, is_pinned)
		.ruling;
}

static enum ruling rule_on(const struct policy *policy, const char *text)
{
	struct target target = target_of(text);
	return decide_connection(&policy->network, &target).ruling;
}

TEST(addresses_are_classed_in_every_spelling)
{
	static const char *const CASES[][2] = {
		{ "127.0.0.1", "loopback" },
		{ "127.255.255.254", "loopback" },
		{ "0.0.0.0", "loopback" },
		{ "::1", "loopback" },
		{ "::", "loopback" },
		{ "::ffff:127.0.0.1", "loopback" },
		{ "0:0:0:0:0:FFFF:7f00:1", "loopback" },
		{ "64:ff9b::7f00:1", "loopback" },
		{ "2002:7f00:1::", "loopback" },
		{ "169.254.169.254", "metadata" },
		{ "::ffff:a9fe:a9fe", "metadata" },
		{ "64:ff9b::169.254.169.254", "metadata" },
		{ "2002:a9fe:a9fe::1", "metadata" },
		{ "fd00:ec2::254", "metadata" },
		{ "168.63.129.16", "metadata" },
		{ "100.100.100.200", "metadata" },
		{ "100.100.100.100", "metadata" },
		{ "169.254.170.2", "link-local" },
		{ "fe80::1", "link-local" },
		{ "10.0.0.1", "private" },
		{ "172.16.0.0", "private" },
		{ "172.31.255.255", "private" },
		{ "192.168.1.1", "private" },
		{ "100.64.0.1", "private" },
		{ "fc00::1", "private" },
		{ "::ffff:10.0.0.1", "private" },
		{ "::127.0.0.1", "reserved" },
		{ "64:ff9b:1::a00:1", "reserved" },
		{ "2001::1", "reserved" },
		{ "192.0.0.192", "reserved" },
		{ "198.19.0.1", "reserved" },
		{ "224.0.0.1", "reserved" },
		{ "255.255.255.255", "reserved" },
		{ "ff02::1", "reserved" },
		{ "172.15.255.255", "public" },
		{ "172.32.0.0", "public" },
		{ "100.128.0.0", "public" },
		{ "203.0.113.7", "public" },
		{ "64:ff9b::203.0.113.7", "public" },
		{ "2001:db8::1", "public" },
	};
	AUTO_POLICY struct policy policy = policy_of(WORDS("--allow=a.test"));
	for (size_t i = 0; i < COUNT_OF(CASES); i++) {
		struct target target = target_of(CASES[i][0]);
		assert_string_equal(address_restriction(&target.host.address) ?: "public",
				    CASES[i][1]);
		assert_int_equal(rule_on_address(&policy, CASES[i][0], false),
				 same(CASES[i][1], "public") ? RULING_ALLOWED : RULING_UNCOVERED);
		assert_int_equal(rule_on_address(&policy, CASES[i][0], true), RULING_ALLOWED);
	}
}

TEST(numbers_in_disguise_are_not_names)
{
	static const char *const CASES[] = { "2130706433", "0x7f000001", "0177.0.0.1", "127.1",
					     "0x7f.1",     "127.0.0.1.", "1.2.3.4.5",  "a..b",
					     ".",          "",           "a b",        "fe80::1%1",
					     "[127.0.0.1]" };
	for (size_t i = 0; i < COUNT_OF(CASES); i++)
		assert_false(host_parse(CASES[i], strlen(CASES[i]), &(struct host){ 0 }));
}

TEST(ranges_lift_and_impose_the_check_on_addresses)
{
	AUTO_POLICY struct policy policy =
		policy_of(WORDS("--allow=10.1.0.0/16", "--allow=10.2.0.0/16:5432", "--allow=::/0",
				"--deny=10.1.2.3", "--deny=203.0.113.0/24"));
	assert_int_equal(rule_on_address(&policy, "10.1.0.1:5432", false), RULING_ALLOWED);
	assert_int_equal(rule_on_address(&policy, "10.2.0.1:5432", false), RULING_ALLOWED);
	assert_int_equal(rule_on_address(&policy, "10.2.0.1:443", false), RULING_UNCOVERED);
	assert_int_equal(rule_on_address(&policy, "[::ffff:169.254.169.254]:80", false),
			 RULING_UNCOVERED);
	assert_int_equal(rule_on_address(&policy, "10.1.2.3:80", true), RULING_DENIED);
	assert_int_equal(rule_on_address(&policy, "[64:ff9b::203.0.113.7]:80", false),
			 RULING_DENIED);
	assert_int_equal(rule_on(&policy, "10.1.0.1:443"), RULING_ALLOWED);
	assert_int_equal(rule_on(&policy, "10.1.0.1:22"), RULING_UNCOVERED);
	assert_int_equal(rule_on(&policy, "10.1.0.1.test:443"), RULING_UNCOVERED);
}

TEST(rules_are_read_as_people_type_them)
{
	static const char *const CASES[][2] = {
		{ "Example.ORG.", "example.org" },
		{ "*.Example.org:8443", "*.example.org:8443" },
		{ "https://example.org/", "example.org:443" },
		{ "HTTPS://u:p@example.org:8443/a/./b?q#f", "example.org:8443/a/b/*" },
		{ "ssh://git@example.org", "example.org:22" },
		{ "postgres://example.org:5432", "example.org:5432" },
		{ "get, post  example.org/a/*", "GET,POST example.org/a/*" },
		{ "GET example.org", "GET example.org/*" },
		{ "10.0.0.0/8:*", "10.0.0.0/8:*" },
		{ "2001:DB8::1", "[2001:db8::1]" },
		{ "[2001:db8::]/32:22", "2001:db8::/32:22" },
		{ "example.org\r\n", "example.org" },
		{ "git@example.org:a/b.git", NULL },
		{ "example.org/a?b", NULL },
		{ "a.*.org", NULL },
		{ "10.0.0.0/33", NULL },
		{ "a.test b.test", NULL },
		{ "b\303\274cher.test", NULL },
	};
	for (size_t i = 0; i < COUNT_OF(CASES); i++) {
		AUTO_POOL struct pool pool = { 0 };
		struct rule rule;
		int status = rule_parse(&pool, CASES[i][0], &rule, &(struct error){ 0 });
		assert_string_equal(status == 0 ? rule.text : "refused", CASES[i][1] ?: "refused");
	}
}

TEST(presets_name_the_hosts_that_their_tools_use)
{
	static const char *const CASES[][2] = {
		{ "@npm", "registry.npmjs.org:443" },
		{ "@PyPI", "files.pythonhosted.org:443" },
		{ "@crates", "index.crates.io:443" },
		{ "@go", "proxy.golang.org:443" },
		{ "@maven", "repo.maven.apache.org:443" },
		{ "@debian", "deb.debian.org:80" },
		{ "@github", "codeload.github.com:443" },
		{ "@anthropic", "api.anthropic.com:443" },
		{ "@openai", "api.openai.com:443" },
	};
	for (size_t i = 0; i < COUNT_OF(CASES); i++) {
		AUTO_POLICY struct policy allows = policy_of(WORDS("--allow", CASES[i][0]));
		AUTO_POLICY struct policy denies =
			policy_of(WORDS("--deny", CASES[i][0], "--allow", CASES[i][1]));
		assert_int_equal(rule_on(&allows, CASES[i][1]), RULING_ALLOWED);
		assert_int_equal(rule_on(&allows, "example.org:443"), RULING_UNCOVERED);
		assert_int_equal(rule_on(&denies, CASES[i][1]), RULING_DENIED);
	}
	AUTO_POOL struct pool pool = { 0 };
	assert_int_equal(presets_expand_all(&pool, &(struct rules){ 0 }, &(struct error){ 0 }), 0);
}

TEST(requests_must_match_in_every_reading)
{
	static const struct {
		const char *method, *path;
		enum ruling ruling;
	} CASES[] = {
		{ "GET", "/docs", RULING_ALLOWED },
		{ "PUT", "/docs/a/b", RULING_ALLOWED },
		{ "GET", "/docs/@scope%2fname", RULING_ALLOWED },
		{ "GET", "/docsx", RULING_UNCOVERED },
		{ "GET", "/DOCS/a", RULING_UNCOVERED },
		{ "GET", "/docs%2fa", RULING_UNCOVERED },
		{ "HEAD", "/a/x.txt", RULING_ALLOWED },
		{ "GET", "/a/x;.txt", RULING_UNCOVERED },
		{ "GET", "/a/x%3f.txt", RULING_UNCOVERED },
		{ "PUT", "/a/x.txt", RULING_UNCOVERED },
		{ "GET", "/docs/keys", RULING_DENIED },
		{ "GET", "/docs/Keys/", RULING_DENIED },
		{ "GET", "/docs//keys;x", RULING_DENIED },
		{ "GET", "/docs/%256beys", RULING_DENIED },
		{ "DELETE", "/docs/a", RULING_DENIED },
		{ "GET", "/docs/x%3F/inner//key", RULING_DENIED },
		{ "GET", "/docs/keys%23x", RULING_DENIED },
	};
	AUTO_POLICY struct policy policy = policy_of(WORDS(
		"--allow=https://a.test/docs", "--allow=GET a.test/*.txt",
		"--deny=a.test/docs/keys", "--deny=DELETE a.test", "--deny=a.test/*/inner/key"));
	struct target target = target_of("a.test:443");
	assert_true(decide_connection(&policy.network, &target).by_request);
	for (size_t i = 0; i < COUNT_OF(CASES); i++) {
		struct urlpath path;
		assert_true(
			urlpath_read(&policy.pool, CASES[i].path, strlen(CASES[i].path), &path));
		assert_int_equal(decide_request(&policy.pool, &policy.network, &target,
						CASES[i].method, &path)
					 .ruling,
				 CASES[i].ruling);
	}
}

TEST(no_proxy_is_read_as_curl_reads_it)
{
	static const char LIST[] = ".corp.test, a.test:8443 10.0.0.0/8,<local>";
	static const char *const BYPASSED[] = { "corp.test:443", "x.corp.test:22", "x.a.test:8443",
						"10.1.1.1:443" };
	static const char *const PROXIED[] = { "xcorp.test:443", "a.test:443", "203.0.113.7:443" };
	for (size_t i = 0; i < COUNT_OF(BYPASSED); i++)
		assert_true(proxy_is_bypassed(LIST, (struct target[]){ target_of(BYPASSED[i]) }));
	for (size_t i = 0; i < COUNT_OF(PROXIED); i++)
		assert_false(proxy_is_bypassed(LIST, (struct target[]){ target_of(PROXIED[i]) }));
}

TEST(proxies_are_read_as_people_write_them)
{
	static const struct {
		const char *url;
		enum proxy_kind kind;
		const char *target, *user, *password;
	} CASES[] = {
		{ "p.test:3128", PROXY_HTTP, "p.test:3128" },
		{ " HTTPS://me@p.test/\r\n", PROXY_HTTPS, "p.test:443", "me", "" },
		{ "socks://[2001:db8::1]\n", PROXY_SOCKS5, "[2001:db8::1]:1080" },
		{ "socks5h://a%3Ab:c:d@e@p.test:9", PROXY_SOCKS5, "p.test:9", "a:b", "c:d@e" },
		{ "socks4a://p.test", PROXY_SOCKS4, "p.test:1080" },
	};
	for (size_t i = 0; i < COUNT_OF(CASES); i++) {
		AUTO_POOL struct pool pool = { 0 };
		struct proxy proxy;
		assert_int_equal(proxy_parse(&pool, CASES[i].url, &proxy, &(struct error){ 0 }), 0);
		assert_int_equal(proxy.kind, CASES[i].kind);
		assert_string_equal(target_format(&proxy.target).text, CASES[i].target);
		assert_string_equal(proxy.user ?: "none", CASES[i].user ?: "none");
		assert_string_equal(proxy.password ?: "none", CASES[i].password ?: "none");
	}
}

TEST(no_outsiders_name_leads_into_a_tailnet)
{
	static const struct {
		const char *target, *address;
		bool passes;
	} CASES[] = {
		{ "db.tail1.ts.net:443", "100.64.0.7", true },
		{ "web.tail2.ts.net:443", "100.127.255.1", true },
		{ "db:5432", "100.101.102.103", true },
		{ "db:22", "100.101.102.103", false },
		{ "other:443", "100.64.0.7", false },
		{ "db.tail3.ts.net:443", "100.64.0.7", false },
		{ "a.test:443", "100.64.0.7", false },
		{ "a.pets.net:443", "100.64.0.7", false },
		{ "db.ts.net.test:443", "100.64.0.7", false },
		{ "db.tail1.ts.net:443", "100.100.100.100", false },
		{ "db.tail1.ts.net:443", "100.100.100.200", false },
		{ "db.tail1.ts.net:443", "64:ff9b::100.64.0.7", false },
		{ "db.tail1.ts.net:443", "127.0.0.1", false },
		{ "db:5432", "192.168.1.1", false },
	};
	AUTO_POLICY struct policy policy = policy_of(
		WORDS("--allow=*.tail1.ts.net", "--allow=web.tail2.ts.net", "--allow=db:5432",
		      "--allow=*.ts.net", "--allow=a.test", "--allow=a.pets.net",
		      "--allow=db.ts.net.test", "--allow=203.0.113.0/24"));
	for (size_t i = 0; i < COUNT_OF(CASES); i++) {
		struct target target = target_of(CASES[i].target), to = target_of(CASES[i].address);
		assert_int_equal(vpn_is_tailnet_peer(&policy.network, &target, &to.host.address),
				 CASES[i].passes);
	}
}

TEST(fake_ip_ranges_hold_no_real_network)
{
	static const char *const CASES[][2] = {
		{ "198.19.255.1", "198.18.0.0/15" },
		{ "240.0.0.9", "240.0.0.0/4" },
		{ "fc00::9", "fc00::/18" },
		{ "fdfe:dcba:9876::9", "fdfe:dcba:9876::/48" },
		{ "64:ff9b::198.18.0.9" },
		{ "fd00:ec2::254" },
		{ "fd7a:115c:a1e0::1" },
		{ "100.64.0.7" },
		{ "10.0.0.1" },
		{ "127.0.0.1" },
	};
	for (size_t i = 0; i < COUNT_OF(CASES); i++) {
		struct target target = target_of(CASES[i][0]);
		assert_string_equal(vpn_fake_ip_range(&target.host.address) ?: "none",
				    CASES[i][1] ?: "none");
	}
}

/* What a pause lets through of one unfinished line. */
static size_t passed_after_pause(const struct needles *needles, const char *line,
				 size_t *hint_count)
{
	AUTO_TEXT struct text out = { 0 };
	struct redactor redactor = { needles };
	redactor_feed(&redactor, cursor_over(line, strlen(line)), &out);
	redactor_pause(&redactor, false, hint_count, &out);
	redactor_pause(&redactor, true, hint_count, &out);
	redactor_free(&redactor);
	return out.size;
}

TEST(pauses_confirm_only_a_few_guesses)
{
	AUTO_POOL struct pool pool = { 0 };
	struct needles needles = { 0 };
	needles_add_secret(&pool, &needles, "made-up-secret");
	size_t hint_count = 0;
	for (int i = 0; i < REDACT_HINTS_MAX; i++) {
		assert_int_equal(passed_after_pause(&needles, "<made-x", &hint_count), 7);
		assert_int_equal(passed_after_pause(&needles, "<made-u", &hint_count), 1);
	}
	assert_int_equal(passed_after_pause(&needles, "<made-x", &hint_count), 0);
	assert_int_equal(passed_after_pause(&needles, "<made-u", &hint_count), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(addresses_are_classed_in_every_spelling),
		cmocka_unit_test(numbers_in_disguise_are_not_names),
		cmocka_unit_test(ranges_lift_and_impose_the_check_on_addresses),
		cmocka_unit_test(rules_are_read_as_people_type_them),
		cmocka_unit_test(presets_name_the_hosts_that_their_tools_use),
		cmocka_unit_test(requests_must_match_in_every_reading),
		cmocka_unit_test(no_proxy_is_read_as_curl_reads_it),
		cmocka_unit_test(proxies_are_read_as_people_write_them),
		cmocka_unit_test(no_outsiders_name_leads_into_a_tailnet),
		cmocka_unit_test(fake_ip_ranges_hold_no_real_network),
		cmocka_unit_test(pauses_confirm_only_a_few_guesses),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
