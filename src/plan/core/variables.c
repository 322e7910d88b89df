/* Sets and looks up the command's variables. */
#include "plan/core/builder.h"

/* The place of the variable that `name` begins with, which may go on with "=VALUE"; or NULL. */
static const char **find(const struct plan *plan, const char *name)
{
	size_t size = strcspn(name, "=");
	for (size_t i = 0; i < plan->env.count; i++)
		if (strncmp(plan->env.items[i], name, size) == 0 && plan->env.items[i][size] == '=')
			return &plan->env.items[i];
	return NULL;
}

/* `setting` is NAME=VALUE, and takes the place of an earlier one. */
static void set(struct plan *plan, const char *setting)
{
	const char **earlier = find(plan, setting);
	if (earlier)
		*earlier = setting;
	else
		strings_add(&plan->pool, &plan->env, setting);
}

void plan_set_variable(struct plan *plan, const char *name, const char *value)
{
	if (value)
		set(plan, pool_printf(&plan->pool, "%s=%s", name, value));
}

const char *plan_variable(const struct plan *plan, const char *name)
{
	const char **setting = find(plan, name);
	return setting ? *setting + strlen(name) + 1 : NULL;
}

void plan_set_defaults(struct plan *plan, const struct strings *settings)
{
	for (size_t i = 0; i < settings->count; i++)
		if (!find(plan, settings->items[i]))
			set(plan, settings->items[i]);
}

/* The user's options for Java go after ours, and so win without undoing the rest. */
void plan_set_given(struct plan *plan, const struct strings *given)
{
	const char *ours = plan_variable(plan, PLAN_JAVA_OPTIONS);
	for (size_t i = 0; i < given->count; i++)
		set(plan, given->items[i]);
	const char *theirs = plan_variable(plan, PLAN_JAVA_OPTIONS);
	if (ours && ours != theirs)
		plan_set_variable(plan, PLAN_JAVA_OPTIONS,
				  pool_printf(&plan->pool, "%s %s", ours, theirs));
}
