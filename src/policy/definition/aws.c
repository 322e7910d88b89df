#include "policy/definition/aws.h"

#include <ctype.h>
#include <stdlib.h>

#include "net/rules/aws.h"
#include "policy/definition/setting.h"
#include "policy/definition/variables.h"
#include "policy/paths.h"

/* Clients differ over which one they read. */
static const char *const REGION_VARIABLES[] = { "AWS_REGION", "AWS_DEFAULT_REGION" };

static bool has_setting(const struct setting_list *all, const char *option, const char *value,
			bool is_prefix)
{
	for (const struct setting *one = all->items; one < all->items + all->count; one++) {
		const char *rest = after_prefix(one->value, value);
		if (setting_has_name(one, option) && rest && (is_prefix || !rest[0]))
			return true;
	}
	return false;
}

/* It stands where the key's own setting came from. */
static void add(struct pool *pool, struct setting_list *all, struct setting key, const char *option,
		const char *value)
{
	key.option = option_find(option);
	key.value = value;
	if (!has_setting(all, option, value, false))
		setting_list_add(pool, all, key);
}

/* A token that is left in the environment doesn't belong to a key from elsewhere. */
static bool has_token(struct pool *pool, const struct policy *flags, const struct setting_list *all)
{
	struct variable id = variables_look_up(pool, flags, all, AWS_KEY_ID_VARIABLE);
	struct variable token = variables_look_up(pool, flags, all, AWS_TOKEN_VARIABLE);
	if (token.file || token.is_named ||
	    has_setting(all, "secret-from", AWS_TOKEN_VARIABLE "=", true))
		return token.value;
	return token.value && id.value && same(id.value, getenv(AWS_KEY_ID_VARIABLE) ?: "");
}

/* The label before AWS's domain, if it is like us-east-1; or NULL. */
static const char *region_in(struct pool *pool, const char *host)
{
	const char *end = strstr(host, ".amazonaws.com") ?: strstr(host, ".api.aws"), *start = end;
	while (start && start > host && start[-1] != '.')
		start--;
	return end && end - start > 3 && start[2] == '-' && isalpha((unsigned char)start[1]) &&
			       isdigit((unsigned char)end[-1])
		       ? pool_copy(pool, start, (size_t)(end - start))
		       : NULL;
}

static void add_region(struct pool *pool, const struct policy *flags, struct setting_list *all,
		       struct setting key, const char *host)
{
	/* A pipe can be read only once, so there is no telling whether it has the region. */
	for (size_t i = 0; i < all->count; i++)
		if (setting_has_name(&all->items[i], "env-file") &&
		    paths_is_stream(all->items[i].value))
			return;

	struct variable found[COUNT_OF(REGION_VARIABLES)];
	for (size_t i = 0; i < COUNT_OF(found); i++)
		found[i] = variables_look_up(pool, flags, all, REGION_VARIABLES[i]);
	const char *region = found[0].value ?: found[1].value ?: region_in(pool, host);
	for (size_t i = 0; region && i < COUNT_OF(found); i++)
		if (!found[i].file && !found[i].is_named)
			add(pool, all, key, "env",
			    pool_printf(pool, "%s=%s", REGION_VARIABLES[i],
					found[i].value ?: region));
}

void aws_add_settings(struct pool *pool, const struct policy *flags, struct setting_list *all)
{
	for (size_t i = 0, count = all->count; i < count; i++) {
		struct setting key = all->items[i];
		const char *host = after_prefix(key.value, AWS_KEY_VARIABLE "@");
		if (!host || !setting_has_name(&key, "secret"))
			continue;
		add(pool, all, key, "secret", pool_printf(pool, AWS_KEY_ID_VARIABLE "@%s", host));
		if (has_token(pool, flags, all))
			add(pool, all, key, "secret",
			    pool_printf(pool, AWS_TOKEN_VARIABLE "@%s", host));
		add_region(pool, flags, all, key, host);
	}
}
