/* Takes each secret out of all that the command is given, and leaves a placeholder in its stead. */
#include <stdlib.h>

#include "base/random.h"
#include "plan/parts.h"

#define SECRET_BYTES_MIN 4
#define SECRET_BYTES_MAX 8192
#define PLACEHOLDER_RANDOM_BYTES 16

/* A shorter one may turn up in a command by chance, and replacing it would change the meaning. */
#define SECRET_BYTES_TELLING 8

static int check_value(const char *value, struct error *err)
{
	if (!value || !value[0])
		return refuse(err, "that variable is %s. Export it, or set it in an --env-file",
			      value ? "empty" : "not set");
	if (strlen(value) < SECRET_BYTES_MIN || strlen(value) > SECRET_BYTES_MAX)
		return refuse(err, "a secret must have from %d to %d bytes", SECRET_BYTES_MIN,
			      SECRET_BYTES_MAX);
	for (const unsigned char *at = (const unsigned char *)value; *at; at++)
		if (*at < ' ' || *at == 0x7f)
			return refuse(err,
				      "its value has a line break or another control character, "
				      "which no HTTP header can carry");
	return 0;
}

/* Only the values of variables are looked at, and not their names. */
static int scrub(struct plan *plan, struct strings *list, const char *variable, const char *secret,
		 const char *placeholder, struct error *err)
{
	for (size_t i = 0; i < list->count; i++) {
		const char *item = list->items[i];
		int name_size = list == &plan->env ? (int)strcspn(item, "=") : 0;
		if (!strstr(item + name_size, secret))
			continue;
		const char *place = name_size > 0
					    ? pool_printf(&plan->pool, "$%.*s", name_size, item)
					    : "the command line";
		if (strlen(secret) < SECRET_BYTES_TELLING)
			return refuse(err,
				      "its value is also in %s, where the command would see it",
				      place);

		AUTO_TEXT struct text text = { 0 };
		text_add(&text, item, (size_t)name_size);
		text_put_replacing(&text, item + name_size, secret, placeholder, SIZE_MAX);
		list->items[i] = pool_text(&plan->pool, &text);
		plan_notice(
			plan,
			"--secret %s: its value was also in %s, so the placeholder stands there too",
			variable, place);
	}
	return 0;
}

/* The first --secret that has this variable, or this value, names the placeholder for all. */
static const char *choose_placeholder(struct plan *plan, const char *secret)
{
	const struct strings *lists = plan->broker.lists;
	for (size_t i = 0; i < lists[ORDER_SECRET].count && i < lists[ORDER_PLACEHOLDER].count; i++)
		if (same(lists[ORDER_SECRET].items[i], secret))
			return lists[ORDER_PLACEHOLDER].items[i];
	return pool_printf(&plan->pool, "hutch-secret-%s",
			   random_hex(&plan->pool, PLACEHOLDER_RANDOM_BYTES));
}

int plan_secrets(struct plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->policy->command.count; i++)
		strings_add(&plan->pool, &plan->command, plan->policy->command.items[i]);

	const struct network_policy *network = &plan->policy->network;
	for (size_t i = 0; i < network->secret_count; i++) {
		const char *variable = network->secrets[i].variable;
		const char *value = plan_variable(plan, variable) ?: getenv(variable);
		if (check_value(value, err) < 0)
			return error_prefix(err, "--secret %s", variable);
		plan_order(plan, ORDER_PLACEHOLDER, choose_placeholder(plan, value));
		plan_order(plan, ORDER_SECRET, value);
	}
	if (pool_check(&plan->pool, err) < 0)
		return err->code;

	const char **secrets = plan->broker.lists[ORDER_SECRET].items;
	const char **placeholders = plan->broker.lists[ORDER_PLACEHOLDER].items;
	for (size_t i = 0; i < network->secret_count; i++)
		plan_set_variable(plan, network->secrets[i].variable, "");
	for (size_t i = 0; i < network->secret_count; i++) {
		const char *variable = network->secrets[i].variable;
		if (scrub(plan, &plan->env, variable, secrets[i], placeholders[i], err) < 0 ||
		    scrub(plan, &plan->command, variable, secrets[i], placeholders[i], err) < 0)
			return error_prefix(err, "--secret %s", variable);
	}
	for (size_t i = 0; i < network->secret_count; i++)
		plan_set_variable(plan, network->secrets[i].variable, placeholders[i]);
	return 0;
}
