#include "unit.h"

#include "policy/envfile.h"
#include "policy/options.h"

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

TEST(units_are_read_as_people_type_them)
{
	static const struct {
		enum unit unit;
		const char *text;
		uint64_t value; /* 0: refused */
	} CASES[] = {
		{ UNIT_BYTES, "512M", 512 * MIB },
		{ UNIT_BYTES, "512mb", 512 * MIB },
		{ UNIT_BYTES, "1.5 GiB", 1536 * MIB },
		{ UNIT_BYTES, "4096", 4096 },
		{ UNIT_BYTES, "1,5G", 0 },
		{ UNIT_BYTES, "-1", 0 },
		{ UNIT_BYTES, "0", 0 },
		{ UNIT_BYTES, "5X", 0 },
		{ UNIT_BYTES, "1.", 0 },
		{ UNIT_BYTES, "1M/s", 0 },
		{ UNIT_BYTES, "99999999999999999999999T", 0 },
		{ UNIT_RATE, "50MB/s", 50 * MIB },
		{ UNIT_MILLISECONDS, "60", 60000 },
		{ UNIT_MILLISECONDS, "1h30m", 5400000 },
		{ UNIT_MILLISECONDS, ".25s", 250 },
		{ UNIT_MILLISECONDS, "1h30", 0 },
		{ UNIT_COUNT, "1.5", 0 },
		{ UNIT_THOUSANDTHS, "1.5", 1500 },
	};
	for (size_t i = 0; i < COUNT_OF(CASES); i++) {
		uint64_t value = 0;
		struct error err;
		int status = units_parse(CASES[i].unit, CASES[i].text, &value, &err);
		assert_int_equal(value, CASES[i].value);
		assert_int_equal(status < 0, CASES[i].value == 0);
	}
}

TEST(units_are_printed_briefly)
{
	assert_string_equal(units_format(UNIT_BYTES, 1536 * MIB).text, "1.5G");
	assert_string_equal(units_format(UNIT_MILLISECONDS, 90000).text, "90s");
	assert_string_equal(units_format(UNIT_MILLISECONDS, 1500).text, "1500ms");
	assert_string_equal(units_format(UNIT_THOUSANDTHS, 250).text, "0.25");
}

TEST(options_end_at_the_command)
{
	struct policy policy = { 0 };
	struct error err;
	assert_int_equal(options_parse(&policy,
				       WORDS("--read", "a:b:/in", "--memory=none", "--pids", "9",
					     "ls", "--pids"),
				       &(struct front_switches){ 0 }, &err),
			 0);
	assert_string_equal(policy.grants[0].source, "a:b");
	assert_string_equal(policy.grants[0].dest, "/in");
	assert_true(policy.limits[LIMIT_MEMORY] == LIMIT_NONE && policy.limits[LIMIT_PIDS] == 9);
	assert_int_equal(policy.command.count, 2);
	policy_free(&policy);
}

static void assert_refused(const char *const *words, const char *part)
{
	struct policy policy = { 0 };
	struct error err;
	assert_true(options_parse(&policy, words, &(struct front_switches){ 0 }, &err) < 0);
	assert_mentions(err.text, part);
	policy_free(&policy);
}

TEST(bad_options_name_their_cause)
{
	assert_refused(WORDS("--memroy", "1G"), "Did you mean --memory?");
	assert_refused(WORDS("-timeout", "1"), "Did you mean --timeout?");
	assert_refused(WORDS("--mem=1G"), "Did you mean --memory?");
	assert_refused(WORDS("--json"), "unknown option");
	assert_refused(WORDS("--read", "--", "ls"), "needs a value");
	assert_refused(WORDS("--read", "a:/b:ro"), "ends in a mode");
	assert_refused(WORDS("--memory", "512"), "too small");
	assert_refused(WORDS("--no-workspace=1"), "takes no value");
	assert_refused(WORDS("--workspace", ".", "--no-workspace"), "not both");
	assert_refused(WORDS("--env", "=x"), "not a variable name");
}

TEST(env_files_are_read_as_saved)
{
	static const char TEXT[] = "\xef\xbb\xbf# note\r\nexport A = 1 # one\r\n\nB=\"x\\n#\n\"\n"
				   "C='\\n$D'\rE=a#b  \nF=";
	static const char *const EXPECTED[] = { "A=1", "B=x\n#\n", "C=\\n$D", "E=a#b", "F=" };
	AUTO_POOL struct pool pool = { 0 };
	struct strings settings = { 0 };
	struct error err;
	assert_int_equal(envfile_parse(&pool, TEXT, strlen(TEXT), &settings, &err), 0);
	assert_int_equal(settings.count, COUNT_OF(EXPECTED));
	for (size_t i = 0; i < COUNT_OF(EXPECTED); i++)
		assert_string_equal(settings.items[i], EXPECTED[i]);
}

TEST(env_file_errors_give_the_line_and_no_value)
{
	static const char *const BAD[] = { "A=1\nhunter2", "A=1\nB='hunter2", "A=1\n9=hunter2",
					   "A=1\nB='x' hunter2" };
	for (size_t i = 0; i < COUNT_OF(BAD); i++) {
		AUTO_POOL struct pool pool = { 0 };
		struct error err;
		assert_true(envfile_parse(&pool, BAD[i], strlen(BAD[i]), &(struct strings){ 0 },
					  &err) < 0);
		assert_mentions(err.text, "line 2");
		assert_null(strstr(err.text, "hunter2"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(units_are_read_as_people_type_them),
		cmocka_unit_test(units_are_printed_briefly),
		cmocka_unit_test(options_end_at_the_command),
		cmocka_unit_test(bad_options_name_their_cause),
		cmocka_unit_test(env_files_are_read_as_saved),
		cmocka_unit_test(env_file_errors_give_the_line_and_no_value),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
