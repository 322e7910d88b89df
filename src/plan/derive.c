/* The plan for one command in a lasting sandbox. */
#include "net/plan.h"
#include "plan/parts.h"
#include "plan/renewal.h"

static bool is_set_by_option(const struct plan *plan, const char *setting)
{
	for (size_t i = 0; i < plan->given.count; i++)
		if (strncmp(plan->given.items[i], setting, strcspn(setting, "=") + 1) == 0)
			return true;
	return plan->policy->image && after_prefix(setting, "LANG=");
}

int plan_derive(struct plan *plan, const struct live_guards *sandbox, const struct strings *command,
		const struct strings *variables, const struct strings *ambient, const char *cwd,
		const char *typed_cwd, struct error *err)
{
	*plan = *sandbox->plan;
	plan->root.copy_count = 0;
	plan->pool = (struct pool){ 0 };
	plan->command = plan->env = plan->notices = (struct strings){ 0 };
	for (size_t i = 0; i < command->count; i++)
		strings_add(&plan->pool, &plan->command, command->items[i]);
	for (size_t i = 0; i < sandbox->plan->env.count; i++)
		strings_add(&plan->pool, &plan->env, sandbox->plan->env.items[i]);

	if (plan->workspace)
		plan->directory = cwd && path_within(cwd, plan->workspace) ? cwd : plan->workspace;
	plan_choose_directory(plan, &sandbox->layout, typed_cwd);
	plan_set_variable(plan, "PWD", plan->directory);
	for (size_t i = 0; i < ambient->count; i++)
		if (!is_set_by_option(plan, ambient->items[i]))
			plan_set_given(plan, &(struct strings){ &ambient->items[i], 1 });
	plan_set_given(plan, variables);
	if (pool_check(&plan->pool, err) < 0 || plan_hide_secrets(plan, err) < 0)
		return err->code;
	return pool_check(&plan->pool, err);
}
