/* What changes in the plan of a lasting sandbox while it runs. */
#include "plan/core/builder.h"

static bool is_set_by_option(const struct plan *plan, const char *setting)
{
	for (size_t i = 0; i < plan->given.count; i++)
		if (strncmp(plan->given.items[i], setting, strcspn(setting, "=") + 1) == 0)
			return true;
	return plan->policy->image && after_prefix(setting, "LANG=");
}

int plan_derive(struct plan *plan, const struct plan *sandbox, const struct strings *command,
		const struct strings *variables, const struct strings *ambient, const char *cwd,
		struct error *err)
{
	*plan = *sandbox;
	plan->pool = (struct pool){ 0 };
	plan->command = plan->env = plan->notices = (struct strings){ 0 };
	for (size_t i = 0; i < command->count; i++)
		strings_add(&plan->pool, &plan->command, command->items[i]);
	for (size_t i = 0; i < sandbox->env.count; i++)
		strings_add(&plan->pool, &plan->env, sandbox->env.items[i]);

	plan->directory = plan->workspace && cwd && path_within(cwd, plan->workspace) ? cwd : plan->workspace ?: plan->directory;
	plan_check_directory(plan);
	plan_set_variable(plan, "PWD", plan->directory);
	for (size_t i = 0; i < ambient->count; i++)
		if (!is_set_by_option(plan, ambient->items[i]))
			plan_set_given(plan, &(struct strings){ &ambient->items[i], 1 });
	plan_set_given(plan, variables);
	return pool_check(&plan->pool, err) ?: plan_hide_secrets(plan, err) ?: pool_check(&plan->pool, err);
}

int plan_change_network(struct plan *plan, struct error *err)
{
	plan->broker.lists[BROKER_FLAG] = plan->policy->network.flags;
	return plan_hide_secrets(plan, err) ?: pool_check(&plan->pool, err);
}
