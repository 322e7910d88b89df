/* The table in docs/isolation.md says what policy/tier.c does. If it fails, it prints the right
 * one. */
#include <stdio.h>

#include "base/fd.h"
#include "policy/options.h"
#include "policy/tier.h"
#include "unit.h"

static const char *page_path;

static void write_table(struct text *table)
{
	text_put(table, "<!-- tiers -->\n| Tier | Refuses | Because |\n|---|---|---|\n");
	for (const struct tier_abilities *tier = TIERS; tier < TIERS + TIER_COUNT; tier++) {
		for (size_t i = 0; i < TIER_GAPS_MAX && tier->gaps[i].reason; i++) {
			text_printf(table, "| `%s` |", tier->name);
			for (const char *const *option = tier->gaps[i].options; *option; option++)
				text_printf(table, " `--%s`", *option);
			text_printf(table, " | %s |\n", tier->gaps[i].reason);
		}
		if (!tier->has_lasting)
			text_printf(table,
				    "| `%s` | `hutch create` | it has no lasting sandboxes |\n",
				    tier->name);
	}
	text_put(table, "<!-- end of tiers -->\n");
}

TEST(the_page_has_the_table)
{
	AUTO_TEXT struct text page = { 0 }, table = { 0 };
	assert_int_equal(read_trusted(page_path, MIB, &page), 0);
	write_table(&table);
	if (!strstr(text_string(&page), text_string(&table)))
		puts(text_string(&table));
	assert_mentions(text_string(&page), text_string(&table));
}

/* A misspelt name would let that option through, to be ignored. */
TEST(each_gap_names_an_option)
{
	for (const struct tier_abilities *tier = TIERS; tier < TIERS + TIER_COUNT; tier++)
		for (size_t i = 0; i < TIER_GAPS_MAX; i++)
			for (const char *const *option = tier->gaps[i].options; *option; option++)
				assert_non_null(option_find(*option));
}

int main(int argc, char **argv)
{
	page_path = argv[argc - 1];
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_page_has_the_table),
		cmocka_unit_test(each_gap_names_an_option),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
