/* Takes each secret out of all that the command is given, and leaves a placeholder in its stead. */
#include <sha2.h>
#include <stdlib.h>

#include "base/random.h"
#include "net/plan.h"
#include "net/source.h"

#define PLACEHOLDER_BYTES 16

/* A shorter one may turn up in a command by chance, and replacing it would change the meaning. */
#define SECRET_BYTES_TELLING 8

/* If the shell has expanded "$TOKEN@host", the name is the secret, and must not be repeated. */
static int refuse_unset(const char *variable, struct error *err)
{
	if (strlen(variable) > SECRET_BYTES_TELLING &&
	    strpbrk(variable, "abcdefghijklmnopqrstuvwxyz"))
		return refuse(
			err,
			"--secret: what stands before the @ is no variable that is set. Give its name, with no $");
	return refuse(
		err, "--secret %s: that variable is not set. Export it, or set it in an --env-file",
		variable);
}

/* Only the values of variables are looked at, and not their names. */
static int scrub(struct plan *plan, struct strings *list, const char *variable, const char *secret,
		 const char *placeholder, struct error *err)
{
	for (size_t i = 0; i < list->count; i++) {
		const char *item = list->items[i];
		int name_size = list == &plan->env ? (int)strcspn(item, "=") : 0;
		if (!secret[0] || !strstr(item + name_size, secret))
			continue;
		const char *place = name_size > 0
					    ? pool_printf(&plan->pool, "$%.*s", name_size, item)
					    : "the command line";
		if (strlen(secret) < SECRET_BYTES_TELLING)
			return refuse(
				err,
				"its value is also in %s, where the command would see it, and is too short to replace there safely",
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

static int check_options(const struct network_policy *network, const char *secret,
			 struct error *err)
{
	for (size_t i = 0; strlen(secret) >= SECRET_BYTES_TELLING && i < network->flags.count;
	     i++) {
		const char *flag = network->flags.items[i];
		if (!after_prefix(flag, "--secret=") && strstr(flag, secret))
			return refuse(err,
				      "its value is also in %.*s, where the command would see it",
				      (int)strcspn(flag, "="), flag);
	}
	return 0;
}

int plan_check_rules(const struct plan *plan, const struct network_policy *network,
		     struct error *err)
{
	const struct strings *secrets = &plan->broker.lists[BROKER_SECRET];
	for (size_t i = 0; i < secrets->count; i++)
		if (check_options(network, secrets->items[i], err) < 0)
			return error_prefix(err, "--secret %s", network->secrets[i].variable);
	return 0;
}

/* The longest goes first, since it may hold another. */
static int scrub_all(struct plan *plan, struct error *err)
{
	const struct network_policy *network = &plan->policy->network;
	const char **secrets = plan->broker.lists[BROKER_SECRET].items;
	const char **placeholders = plan->broker.lists[BROKER_PLACEHOLDER].items;
	bool is_done[NETWORK_SECRETS_MAX] = { false };
	for (size_t round = 0; round < network->secret_count; round++) {
		size_t next = SIZE_MAX;
		for (size_t i = 0; i < network->secret_count; i++)
			if (!is_done[i] &&
			    (next == SIZE_MAX || strlen(secrets[i]) > strlen(secrets[next])))
				next = i;
		is_done[next] = true;
		const char *variable = network->secrets[next].variable;
		if (scrub(plan, &plan->env, variable, secrets[next], placeholders[next], err) < 0 ||
		    scrub(plan, &plan->command, variable, secrets[next], placeholders[next], err) <
			    0)
			return error_prefix(err, "--secret %s", variable);
	}
	return 0;
}

/* One value has one placeholder, however many variables and hosts it has. */
static const char *choose_placeholder(struct plan *plan, const char *variable, const char *secret)
{
	const struct strings *lists = plan->broker.lists;
	for (size_t i = 0; i < lists[BROKER_SECRET].count && i < lists[BROKER_PLACEHOLDER].count;
	     i++)
		if (secret[0] && same(lists[BROKER_SECRET].items[i], secret))
			return lists[BROKER_PLACEHOLDER].items[i];
	if (plan->policy->keeps.count == 0 && !plan_own_layer(plan))
		return pool_printf(&plan->pool, "hutch-secret-%s",
				   random_hex(&plan->pool, PLACEHOLDER_BYTES));

	/* An agent stores its key in a kept folder, or asks about each new one. */
	char hex[SHA256_DIGEST_STRING_LENGTH];
	const char *seed = pool_printf(&plan->pool, "%s %s", variable, plan_project(plan));
	return pool_printf(&plan->pool, "hutch-secret-%.*s", 2 * PLACEHOLDER_BYTES,
			   SHA256Data((const uint8_t *)seed, strlen(seed), hex));
}

/* Also in each variable that is set to "$VARIABLE", for a program that knows it by another name. */
static void set_placeholder(struct plan *plan, const char *variable, const char *placeholder)
{
	plan_set_variable(plan, variable, placeholder);
	for (size_t i = 0; i < plan->env.count; i++) {
		const char *item = plan->env.items[i];
		int size = (int)strcspn(item, "=");
		if (same(after_prefix(item + size, "=$") ?: "", variable))
			plan->env.items[i] =
				pool_printf(&plan->pool, "%.*s=%s", size, item, placeholder);
	}
}

int plan_hide_secrets(struct plan *plan, struct error *err)
{
	const struct network_policy *network = &plan->policy->network;
	for (size_t i = 0; i < network->secret_count; i++)
		plan_set_variable(plan, network->secrets[i].variable, "");
	if (scrub_all(plan, err) < 0)
		return err->code;
	for (size_t i = 0; i < network->secret_count; i++)
		set_placeholder(plan, network->secrets[i].variable,
				plan->broker.lists[BROKER_PLACEHOLDER].items[i]);
	return 0;
}

/* Never an image's: its maker would choose the account that the command's data goes to. */
static int read_variable(const struct plan *plan, const char *variable, const char **value,
			 struct error *err)
{
	*value = getenv(variable);
	for (size_t i = 0; i < plan->given.count; i++)
		*value = after_prefix(after_prefix(plan->given.items[i], variable) ?: "", "=")
				 ?: *value;
	if (!*value)
		return refuse_unset(variable, err);
	int status = (*value)[0] ? network_check_secret(*value, err)
				 : refuse(err, "that variable is empty");
	return status < 0 ? error_prefix(err, "--secret %s", variable) : 0;
}

/* A plan that is only shown runs no command, and has "" for its value. */
static int find_value(struct plan *plan, size_t index, const char **value, struct error *err)
{
	const struct network_policy *network = &plan->policy->network;
	const char *variable = network->secrets[index].variable;
	if (network->login && same(variable, network->login->secret_name))
		return refuse(err, "--secret %s: --login goes by that name. Choose another",
			      variable);
	const struct secret_source *source = network_find_source(network, variable);
	if (!source)
		return read_variable(plan, variable, value, err);
	const struct strings *found = &plan->broker.lists[BROKER_SECRET];
	for (size_t i = 0; i < found->count; i++) {
		*value = found->items[i];
		if (same(network->secrets[i].variable, variable))
			return 0;
	}
	*value = "";
	return plan->draft->is_launch ? source_run(&plan->pool, plan, source, value, err) : 0;
}

int plan_secrets(struct plan *plan, struct error *err)
{
	const struct network_policy *network = &plan->policy->network;
	for (size_t i = 0; i < network->secret_count; i++) {
		const char *variable = network->secrets[i].variable, *value = "";
		if (find_value(plan, i, &value, err) < 0)
			return err->code;
		plan_configure_broker(plan, BROKER_PLACEHOLDER,
				      choose_placeholder(plan, variable, value));
		plan_configure_broker(plan, BROKER_SECRET, value);
	}
	if (pool_check(&plan->pool, err) < 0 || plan_check_rules(plan, network, err) < 0)
		return err->code;
	return plan_hide_secrets(plan, err);
}
