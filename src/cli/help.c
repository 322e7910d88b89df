#include <stdio.h>

#include "cli/cli.h"
#include "policy/options.h"

static const char OVERVIEW[] =
	"hutch runs a command that you don't trust. It sees your project and your\n"
	"toolchains, but not your keys, your other files or the network.\n"
	"\n"
	"Usage:\n"
	"  hutch run [OPTIONS] [--] COMMAND [ARG...]   run a command in a sandbox\n"
	"  hutch explain [OPTIONS] [--json]            show what a run would be allowed\n"
	"  hutch approve [ID|HOST ANSWER]              answer a run that has --ask\n"
	"  hutch log [RUN] [--json]                    show what a run reached, or was refused\n"
	"  hutch doctor [--json]                       check what this host can enforce\n"
	"  hutch help COMMAND | --version\n"
	"\n"
	"Start with:  hutch run -- make test\n";

static const char RUN[] =
	"Usage: hutch run [OPTIONS] [--] COMMAND [ARG...]\n"
	"\n"
	"Runs COMMAND in a sandbox. It can change the workspace, apart from git hooks and\n"
	"settings that your machine would run. It can read system folders and the\n"
	"toolchains on PATH. It has an empty home, and no network but what you allow.\n"
	"Untracked .env files at the top of the workspace are hidden.\n";

static const char RUN_END[] =
	"\n"
	"Limits apply to all of the run's processes together. Each also takes 'none'.\n"
	"\n"
	"Exit status:\n"
	"  the command's own, or 128+N if signal N ended it\n"
	"  124  a time limit        125  hutch failed or refused\n"
	"  126  not executable      127  not found\n"
	"  137  the memory or disk limit\n"
	"\n"
	"Examples:\n"
	"  hutch run -- make test\n"
	"  hutch run --allow @npm -- npm ci\n"
	"  hutch run --secret GITHUB_TOKEN@api.github.com --publish 3000 -- ./agent\n"
	"  hutch run --hide '**/*.pem' --timeout 10m -- ./agent\n"
	"  hutch run --no-workspace --read job.py:/in/job.py --write out:/out \\\n"
	"      --memory 512M -- python3 /in/job.py\n";

static const char EXPLAIN[] =
	"Usage: hutch explain [OPTIONS] [--json]\n"
	"\n"
	"Shows what 'hutch run' would allow with the same options, where each grant comes\n"
	"from, and what this host can't enforce. It runs no command.\n";

static const char DOCTOR[] =
	"Usage: hutch doctor [--json]\n"
	"\n"
	"Tries each step of making a sandbox, and names the fix for any that fails.\n"
	"Exits 0 if 'hutch run' works here, even with gaps, and 1 if it doesn't.\n";

static const char APPROVE[] =
	"Usage: hutch approve                    wait for questions, and answer each\n"
	"       hutch approve ID|HOST ANSWER     answer one\n"
	"       hutch approve --list | --json    show open questions and lasting approvals\n"
	"       hutch approve --forget HOST      take back an 'always'\n"
	"\n"
	"With 'hutch run --ask', a connection that no rule covers waits for an answer:\n"
	"  once    the connections that wait now\n"
	"  run     that host, on any port, until the run ends\n"
	"  always  the same, in every run of that project that has --ask\n"
	"  no      refuse it until the run ends, as happens if no one answers\n";

static const char LOG[] =
	"Usage: hutch log [RUN] [--list] [--json]\n"
	"\n"
	"Shows the network decisions of a run: by default the last one of this project,\n"
	"or else the last of all. --list names the runs. --json prints JSON lines.\n";

static void print_options(void)
{
	const char *group = "";
	for (const struct option_spec *option = OPTIONS; option->name; option++) {
		if (!same(group, option->group))
			printf("\n%s:\n", group = option->group);
		char usage[64];
		snprintf(usage, sizeof(usage), "--%s %s", option->name,
			 option->argument ? option->argument : "");
		printf(strlen(usage) > 21 ? "  %s\n                        %s\n" : "  %-21s %s\n",
		       usage, option->help);
	}
}

int cli_help(const char *subcommand)
{
	if (subcommand && same(subcommand, "run")) {
		fputs(RUN, stdout);
		print_options();
		fputs(RUN_END, stdout);
	} else if (subcommand && same(subcommand, "explain")) {
		fputs(EXPLAIN, stdout);
		print_options();
	} else if (subcommand && same(subcommand, "approve")) {
		fputs(APPROVE, stdout);
	} else if (subcommand && same(subcommand, "log")) {
		fputs(LOG, stdout);
	} else {
		fputs(subcommand && same(subcommand, "doctor") ? DOCTOR : OVERVIEW, stdout);
	}
	return cli_finish_output(0);
}
