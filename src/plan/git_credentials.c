/* Has git offer a secret's placeholder to that secret's host, and reach that host by HTTPS. */
#include "net/rules/decide.h"
#include "plan/git_view.h"
#include "plan/parts.h"

/* GitLab wants it for some tokens, and most forges take any name. */
#define USUAL_USER "oauth2"

/* In a URL, a longer name may be a token itself. */
#define USER_BYTES_MAX 19
#define USER_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._+"

/* Tokens that go with one user name, whatever a URL says. The first row that fits counts. */
static const struct {
	const char *host, *variable, *start; /* NULL fits any */
	const char *user;                    /* NULL if it is the account's own */
} USERS[] = {
	{ .host = "github.com", .user = "x-access-token" },
	{ .start = "ghs_", .user = "x-access-token" },
	{ .variable = "CI_JOB_TOKEN", .user = "gitlab-ci-token" },
	{ .start = "glpat-", .user = USUAL_USER },
	{ .host = "bitbucket.org", .start = "ATATT", .user = "x-bitbucket-api-token-auth" },
	{ .host = "bitbucket.org", .start = "ATBB" },
	{ .host = "bitbucket.org", .user = "x-token-auth" },
	{ .host = "dev.azure.com", .user = USUAL_USER },
};

static const char *fixed_user(const struct secret_use *use, const char *secret)
{
	for (size_t i = 0; i < COUNT_OF(USERS); i++)
		if ((!USERS[i].host || same(USERS[i].host, use->target.host.name)) &&
		    (!USERS[i].variable || same(USERS[i].variable, use->variable)) &&
		    after_prefix(secret, USERS[i].start ?: ""))
			return USERS[i].user;
	return NULL;
}

/* Returns what stands before the host in an HTTPS URL of that host, which may be ""; or NULL. */
static const char *user_in_url(struct pool *pool, const char *url, const struct host *host)
{
	const char *authority = after_prefix(url, "https://");
	if (!authority)
		return NULL;
	const char *end = authority + strcspn(authority, "/");
	const char *mark = memrchr(authority, '@', (size_t)(end - authority));
	const char *name = mark ? mark + 1 : authority;
	struct target target;
	if (!target_parse(name, (size_t)(end - name), &target) ||
	    !same(target.host.name, host->name))
		return NULL;
	size_t size = mark ? min_u64(strcspn(authority, ":"), (size_t)(mark - authority)) : 0;
	AUTO_TEXT struct text user = { 0 };
	text_put_replacing(&user, pool_copy(pool, authority, size), "%40", "@", 1);
	return pool_text(pool, &user);
}

static bool is_secret(const struct plan *plan, const char *text)
{
	const struct strings *secrets = &plan->broker.lists[BROKER_SECRET];
	for (size_t i = 0; i < secrets->count; i++)
		if (secrets->items[i][0] && strstr(text, secrets->items[i]))
			return true;
	return false;
}

/* Remotes have lost their user names inside, and the config its credential section. */
static const char *configured_user(struct plan *plan, const struct gitconfig *config,
				   const struct host *host)
{
	const char *found = NULL;
	for (size_t i = 0; i < config->count; i++) {
		const struct gitconfig_entry *entry = &config->entries[i];
		const char *user = NULL;
		if (!entry->name || !entry->value)
			continue;
		if (same(entry->section, "remote"))
			user = user_in_url(&plan->pool, entry->value, host);
		else if (same(entry->section, "credential") && same(entry->name, "username") &&
			 (!entry->subsection || user_in_url(&plan->pool, entry->subsection, host)))
			user = entry->value;
		if (user && user[0] && !is_secret(plan, user) &&
		    (strchr(user, '@') ||
		     (strlen(user) <= USER_BYTES_MAX && !user[strspn(user, USER_BYTES)])))
			found = user;
	}
	return found;
}

static const char *default_user(struct plan *plan, const struct host *host)
{
	const char *folder = plan->draft->repo.common_dir;
	struct gitconfig project = { 0 };
	if (folder)
		gitrepo_read_config(&plan->pool, path_join(&plan->pool, folder, "config"), &project,
				    &(struct error){ 0 });
	return configured_user(plan, &project, host)
		       ?: configured_user(plan, &plan->draft->personal_git, host)
		       ?: USUAL_USER;
}

static void set(struct plan *plan, struct gitconfig *config, const char *section, const char *url,
		const char *name, const char *value)
{
	gitconfig_add(&plan->pool, config, &(struct gitconfig_entry){ section, url, name, value });
}

static const char *url_of(struct plan *plan, const struct host *host, uint16_t port)
{
	struct target target = { *host, port == PORT_HTTPS ? 0 : port };
	return pool_printf(&plan->pool, "https://%s/", target_format(&target).text);
}

/* Git matches a URL's port too. The first is where remotes for ssh are led. */
static struct strings find_urls(struct plan *plan, const struct target *target)
{
	const struct network_policy *network = &plan->policy->network;
	struct strings urls = { 0 };
	strings_add(&plan->pool, &urls, url_of(plan, &target->host, target->port));
	for (size_t i = 0; target->port == 0 && i < network->allow.count; i++) {
		const struct rule *rule = &network->allow.items[i];
		if (rule->ports == RULE_PORTS_ONE && rule_names(rule, &target->host))
			strings_add_new(&plan->pool, &urls,
					url_of(plan, &target->host, rule->port));
	}
	return urls;
}

/* The helper has the placeholder itself, since some agents drop variables that are named TOKEN. */
static void add_host(struct plan *plan, size_t index, struct gitconfig *config)
{
	struct pool *pool = &plan->pool;
	const struct secret_use *use = &plan->policy->network.secrets[index];
	const struct host *host = &use->target.host;
	const char *user = fixed_user(use, plan->broker.lists[BROKER_SECRET].items[index]);
	const char *helper = pool_printf(
		pool, "!f() { test \"$1\" != get || printf '%%s\\n' %s%s 'password=%s'; }; f",
		user ? "username=" : "", user ?: "",
		plan->broker.lists[BROKER_PLACEHOLDER].items[index]);

	struct strings urls = find_urls(plan, &use->target);
	user = user ?: default_user(plan, host);
	for (size_t i = 0; i < urls.count; i++) {
		set(plan, config, "credential", urls.items[i], "username", user);
		set(plan, config, "credential", urls.items[i], "helper", helper);

		/* Or git LFS would find that out, and write it to the project's config. */
		set(plan, config, "lfs", urls.items[i], "access", "basic");
	}
	if (urls.count == 0 || git_view_has_ssh(plan, host))
		return;
	set(plan, config, "url", urls.items[0], "insteadof",
	    pool_printf(pool, "git@%s:", host->name));
	set(plan, config, "url", urls.items[0], "insteadof",
	    pool_printf(pool, "ssh://git@%s/", host->name));
}

/* Where the API's TLS passes unread, all that gh would say is "Bad credentials". */
static void warn_of_api(struct plan *plan)
{
	const struct network_policy *network = &plan->policy->network;
	const struct target api = { { "api.github.com" }, PORT_HTTPS };
	const char *variable = network_secret_for_api(network, &api.host);
	if (variable && (same(variable, "GH_TOKEN") || same(variable, "GITHUB_TOKEN")) &&
	    decide_connection(network, &api).ruling == RULING_ALLOWED)
		plan_notice(plan, "$%s won't work for gh. To let it: --secret %s@%s", variable,
			    variable, api.host.name);
}

void plan_git_credentials(struct plan *plan)
{
	struct gitconfig config = { 0 };
	for (size_t i = 0; i < plan->policy->network.secret_count; i++)
		add_host(plan, i, &config);
	warn_of_api(plan);

	AUTO_TEXT struct text text = { 0 };
	text_put(&text, layout_step_at(&plan->layout, GIT_VIEW_SYSTEM_CONFIG)->text ?: "");
	gitconfig_write(&config, &text);
	plan_set_file(plan, GIT_VIEW_SYSTEM_CONFIG, &text);
}
