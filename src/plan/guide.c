/* The text at /run/hutch/README, which tells an agent what it may do and what to ask for. */
#include "plan/parts.h"
#include "policy/options.h"

#define PATHS_LISTED_MAX 20

static bool is_writable(const struct step *step)
{
	return step_is_writable_share(step);
}

static bool is_read_only_grant(const struct step *step)
{
	return step->kind == STEP_SHARE && step->requested && !step->writable;
}

static bool is_protected(const struct step *step)
{
	return step->kind == STEP_PROTECT;
}

static bool is_hidden(const struct step *step)
{
	return step->kind == STEP_BLANK || step->kind == STEP_DENY;
}

static void list_paths(struct text *text, const struct plan *plan, const char *heading,
		       bool (*belongs)(const struct step *))
{
	size_t count = 0;
	for (size_t i = 0; i < plan->layout.count; i++) {
		if (!belongs(&plan->layout.steps[i]))
			continue;
		if (count++ == 0)
			text_printf(text, "\n%s\n", heading);
		if (count <= PATHS_LISTED_MAX) {
			text_put(text, "  ");
			text_put_printable(text, plan->layout.steps[i].path);
			text_put(text, "\n");
		}
	}
	if (count > PATHS_LISTED_MAX)
		text_printf(text, "  and %zu more\n", count - PATHS_LISTED_MAX);
}

static void list_limits(struct text *text, const struct policy *policy)
{
	const char *lead = "\nLimits on all processes together:\n";
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		if (!policy_limits(policy, limit))
			continue;
		const struct option_spec *option = option_for_limit(limit);
		text_printf(text, "%s  --%s %s\n", lead, option->name,
			    units_format(option->unit, policy->limits[limit]).text);
		lead = "";
	}
}

void plan_guide(struct plan *plan)
{
	AUTO_TEXT struct text text = { 0 };
	text_put(&text,
		 "You are in a hutch sandbox. You can run the system's programs and the user's\n"
		 "toolchains. There is no network beyond this sandbox's own localhost, no sudo,\n"
		 "and no credentials. Home, /tmp, /var/tmp, /run and /dev/shm are private, and\n"
		 "are thrown away at the end, when all your processes are stopped too.\n");
	list_paths(&text, plan, "You can change these, and the changes are real:", is_writable);
	list_paths(&text, plan, "You can read these:", is_read_only_grant);
	list_paths(&text, plan, "These are read-only, and can't be moved:", is_protected);
	list_paths(&text, plan, "These are hidden:", is_hidden);
	if (plan->copy_count > 0)
		text_put(
			&text,
			"\nGit works. Of changes to its config, only safe ones (new remotes, tracking\n"
			"branches, identity) are kept. New hooks are disarmed when the run ends.\n"
			"Put new worktrees inside the workspace, or their files are lost.\n");
	list_limits(&text, plan->policy);
	text_put(&text,
		 "\nThese rules can't be changed from here. If you need more, ask the user to run\n"
		 "hutch again with --read PATH, --write PATH, --env NAME or a higher limit.\n");
	plan_set_file(plan, PLAN_GUIDE_FOLDER "/README", pool_text(&plan->pool, &text));
}
