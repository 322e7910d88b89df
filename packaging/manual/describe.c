/* Runs at build time. It prints hutch's own tables and help texts, for generate.py. */
#include <stdio.h>

#include "front/cli/cli.h"
#include "policy/options.h"

static const struct {
	const char *name, *host, *use;
} PRESETS[] = {
#include "net/preset_rows.h"
};

static const struct {
	const char *name, *text;
} PROFILES[] = {
#include "policy/profile_rows.h"
};

static bool takes_path(const struct option_spec *option)
{
	return option->value == VALUE_PATH || option->value == VALUE_GRANT ||
	       option->value == VALUE_PATTERN || option->value == VALUE_IMAGE;
}

/* Each line is the name of a list, and an item of it. */
static int print_lists(void)
{
	for (const struct option_spec *option = OPTIONS; option->name; option++) {
		if (takes_path(option))
			printf("paths --%s\n", option->name);
		if (option->is_list)
			printf("repeatable --%s\n", option->name);
	}
	for (enum tier tier = 0; tier < TIER_COUNT; tier++)
		printf("tiers %s\n", TIERS[tier].name);
	for (size_t i = 0; i < COUNT_OF(PRESETS); i++)
		if (i == 0 || !same(PRESETS[i].name, PRESETS[i - 1].name))
			printf("presets @%s\n", PRESETS[i].name);
	for (size_t i = 0; i < COUNT_OF(PROFILES); i++)
		printf("profiles %s\n", PROFILES[i].name);
	return console_finish_output(0);
}

/* The word is "--lists", a subcommand, or none for the overview. */
int main(int argc, char **argv)
{
	const char *word = argc > 1 ? argv[1] : "";
	return same(word, "--lists") ? print_lists() : cli_help(word);
}
