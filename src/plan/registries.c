/*
 * Finds the values of the logins that a policy lends, and tells the package managers inside of
 * their registries. Variables and files of our own do that, as the home folder may be the user's.
 */
#include "policy/registries/registries.h"

#include "base/base64.h"
#include "base/percent.h"
#include "net/rules/decide.h"
#include "net/rules/lent.h"
#include "plan/parts.h"
#include "policy/definition/setting.h"

#define NPMRC PLAN_GUIDE_FOLDER "/npmrc"
#define NETRC PLAN_GUIDE_FOLDER "/netrc"

static bool is_lent(const struct plan *plan, const struct target *target, const char *variable)
{
	const struct network_policy *network = &plan->policy->network;
	for (const struct secret_use *use = network->secrets;
	     use < network->secrets + network->secret_count; use++)
		if (secret_is_lent(use->variable) && (!variable || same(use->variable, variable)) &&
		    secret_applies(use, target))
			return true;
	return false;
}

/* One without a login comes along with its host. */
static bool comes_along(const struct plan *plan, const struct registry *registry)
{
	return !registry->problem &&
	       is_lent(plan, &registry->target, registry->variables[LOGIN_USER]) &&
	       is_lent(plan, &registry->target, registry->variables[LOGIN_PASSWORD]);
}

static const char *find_value(const struct registries *registries, const struct secret_use *use)
{
	for (const struct registry *one = registries->items;
	     one < registries->items + registries->count; one++)
		for (enum login_part part = 0; part < LOGIN_PART_COUNT; part++)
			if (same(one->variables[part] ?: "", use->variable) &&
			    secret_applies(use, &one->target))
				return one->login[part];
	return NULL;
}

static bool has_kind(const struct registries *registries, enum registry_kind kind)
{
	for (size_t i = 0; i < registries->count; i++)
		if (registries->items[i].kind == kind)
			return true;
	return false;
}

int plan_find_logins(struct plan *plan, struct error *err)
{
	struct pool *pool = &plan->pool;
	const struct network_policy *network = &plan->policy->network;
	bool lends = false;
	for (size_t i = 0; i < network->secret_count; i++)
		lends |= secret_is_lent(network->secrets[i].variable);
	if (!lends)
		return 0;

	struct registry_reader in = { pool, plan->host.real_home,
				      plan_suspect_folders(pool, plan) };
	setting_list_real_paths(pool, &plan->policy->settings, "hide", &in.ignored);
	registries_find(&in);
	struct registries *kept = plan->draft->registries = pool_alloc(pool, sizeof(*kept));
	if (!kept)
		return pool_check(pool, err);
	kept->items = in.found.items;
	for (size_t i = 0; i < in.found.count; i++)
		if (comes_along(plan, &in.found.items[i]))
			kept->items[kept->count++] = in.found.items[i];

	for (const struct secret_use *use = network->secrets;
	     use < network->secrets + network->secret_count; use++) {
		const char *value = find_value(kept, use);
		if (value)
			strings_add(pool, &plan->given,
				    pool_printf(pool, "%s=%s", use->variable, value));
		else if (secret_is_lent(use->variable))
			return refuse(
				err,
				"your package managers' settings no longer have the login that --secret %s@%s lends",
				use->variable, target_format(&use->target).text);
	}
	if (has_kind(kept, REGISTRY_NPM) || has_kind(kept, REGISTRY_NPM_LOGIN))
		plan_add_file(plan, NPMRC, "", FROM("--secret"));
	if (has_kind(kept, REGISTRY_PIP) || has_kind(kept, REGISTRY_UV))
		plan_add_file(plan, NETRC, "", FROM("--secret"));
	return 0;
}

/* What is told to the package managers. */
struct told {
	struct text npmrc, netrc;
	struct strings netrc_hosts;
	const char *indexes[2][2]; /* of pip and uv: the extra ones, and the default */
	struct strings variables;
};

/* A part of the login as the command sees it. */
static const char *shown(const struct plan *plan, const struct registry *registry,
			 enum login_part part)
{
	const char *variable = registry->variables[part];
	return (variable ? plan_variable(plan, variable) : registry->login[part]) ?: "";
}

static const char *url_of(struct plan *plan, const struct registry *registry)
{
	AUTO_TEXT struct text url = { 0 };
	const char *user = shown(plan, registry, LOGIN_USER);
	const char *password = shown(plan, registry, LOGIN_PASSWORD);
	text_put(&url, "https://");
	if (registry->is_in_url) {
		percent_encode(user, strlen(user), &url);
		text_printf(&url, "%s%s@", password[0] ? ":" : "", password);
	}
	text_put(&url, registry->location);
	return pool_text(&plan->pool, &url);
}

static void tell_npm_login(struct plan *plan, const struct registry *login, struct text *npmrc)
{
	const char *password = shown(plan, login, LOGIN_PASSWORD);
	if (!password[0])
		return;
	if (!login->login[LOGIN_USER]) {
		text_printf(npmrc, "%s:%s=%s\n", login->name, login->token_key, password);
		return;
	}
	text_printf(npmrc, "%s:username=%s\n%s:_password=\"", login->name,
		    shown(plan, login, LOGIN_USER), login->name);
	base64_encode(password, strlen(password), npmrc);
	text_put(npmrc, "\"\n");
}

/* The netrc serves an index at that host which the project names, too. */
static void tell_index(struct plan *plan, const struct registry *index, struct told *told)
{
	struct pool *pool = &plan->pool;
	const char *host = index->target.host.name, *user = shown(plan, index, LOGIN_USER);
	const char *password = shown(plan, index, LOGIN_PASSWORD);
	if (user[0] && password[0] && strings_add_new(pool, &told->netrc_hosts, host))
		text_printf(&told->netrc, "machine %s login %s password %s\n", host, user,
			    password);
	if (index->rank == REGISTRY_EXPLICIT)
		return;

	const char *url = url_of(plan, index);
	const char **urls = &told->indexes[index->kind == REGISTRY_UV][index->rank];
	if (index->name)
		url = pool_printf(pool, "%s=%s", index->name, url);
	if (!*urls)
		*urls = url;
	else if (index->rank == REGISTRY_EXTRA)
		*urls = pool_printf(pool, "%s %s", *urls, url);
}

static void tell(struct pool *pool, struct told *told, const char *name, const char *value)
{
	if (value && value[0])
		strings_add(pool, &told->variables, pool_printf(pool, "%s=%s", name, value));
}

static void tell_cargo(struct plan *plan, const struct registry *registry, struct told *told)
{
	struct pool *pool = &plan->pool;
	tell(pool, told, registry_cargo_variable(pool, registry, "INDEX"),
	     pool_printf(pool, "sparse+%s", url_of(plan, registry)));
	tell(pool, told, registry_cargo_variable(pool, registry, "TOKEN"),
	     shown(plan, registry, LOGIN_PASSWORD));
	tell(pool, told, registry_cargo_variable(pool, registry, "CREDENTIAL_PROVIDER"),
	     "cargo:token");
}

void plan_registries(struct plan *plan)
{
	struct pool *pool = &plan->pool;
	const struct registries *registries = plan->draft->registries;
	struct told told = { 0 };
	for (size_t i = 0; registries && i < registries->count; i++) {
		const struct registry *registry = &registries->items[i];
		if (registry->kind == REGISTRY_NPM)
			text_printf(&told.npmrc, "%s=%s\n", registry->name, url_of(plan, registry));
		else if (registry->kind == REGISTRY_NPM_LOGIN)
			tell_npm_login(plan, registry, &told.npmrc);
		else if (registry->kind == REGISTRY_CARGO)
			tell_cargo(plan, registry, &told);
		else
			tell_index(plan, registry, &told);
	}
	tell(pool, &told, "NPM_CONFIG_GLOBALCONFIG", told.npmrc.size > 0 ? NPMRC : NULL);
	tell(pool, &told, "NETRC", told.netrc.size > 0 ? NETRC : NULL);
	tell(pool, &told, "PIP_INDEX_URL", told.indexes[false][REGISTRY_DEFAULT]);
	tell(pool, &told, "PIP_EXTRA_INDEX_URL", told.indexes[false][REGISTRY_EXTRA]);
	tell(pool, &told, "UV_DEFAULT_INDEX", told.indexes[true][REGISTRY_DEFAULT]);
	tell(pool, &told, "UV_INDEX", told.indexes[true][REGISTRY_EXTRA]);
	plan_set_defaults(plan, &told.variables);

	/* The user's settings come before the global ones, and have lost the logins in their URLs.
	 */
	plan_extend_settings(plan, ".npmrc", text_string(&told.npmrc));
	plan_set_file(plan, NPMRC, &told.npmrc);
	plan_set_file(plan, NETRC, &told.netrc);
	text_free(&told.npmrc);
	text_free(&told.netrc);
}
