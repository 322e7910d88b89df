#include "net/rules/push.h"

#include <fnmatch.h>
#include <strings.h>

#include "net/rules/rule.h"

#define BRANCHES "refs/heads/"

static int refuse_form(struct error *err)
{
	/* A pasted URL may hold a token, so it is not repeated. */
	return refuse(err, "write HOST/OWNER/REPO[:BRANCHES[:delete]], such as "
			   "'github.com/acme/shop:agent/*'");
}

static bool read_repository(struct pool *pool, const char *text, struct urlpath *path)
{
	size_t size = strlen(text) - ends_with(text, "/");
	if (size > strlen(".git") &&
	    strncasecmp(text + size - strlen(".git"), ".git", strlen(".git")) == 0)
		size -= strlen(".git");
	return size > 1 && urlpath_read(pool, text, size, path) && !ends_with(path->exact, "/") &&
	       fnmatch("*.git", path->exact, FNM_CASEFOLD) != 0 && same(path->loose, path->cut);
}

static int read_refs(struct pool *pool, const char *pattern, struct push_rule *rule,
		     struct error *err)
{
	bool is_valid = pattern[0] && pattern[0] != '/' && !ends_with(pattern, "/") &&
			!strpbrk(pattern, "?[\\^~") && !strstr(pattern, "..");
	for (const unsigned char *at = (const unsigned char *)pattern; *at; at++)
		is_valid &= *at > ' ' && *at != 0x7f;
	if (!is_valid)
		return refuse(err,
			      "after the colon comes a branch, in which * stands for any text, "
			      "or a ref such as 'refs/tags/v*'");
	if (strchr(pattern, ','))
		return refuse(err, "give each branch a flag of its own");
	rule->refs =
		pool_printf(pool, "%s%s", after_prefix(pattern, "refs/") ? "" : BRANCHES, pattern);
	return 0;
}

static int parse(struct pool *pool, char *text, struct push_rule *rule, struct error *err)
{
	if (strncasecmp(text, "https://", strlen("https://")) == 0 ||
	    strncasecmp(text, "http://", strlen("http://")) == 0)
		text = strstr(text, "//") + strlen("//");
	char *rest = strchr(text, '/');
	if (!rest || !target_parse(text, (size_t)(rest - text), &rule->target) ||
	    rule->target.host.is_address)
		return refuse_form(err);

	const char *path = strsep(&rest, ":"), *pattern = strsep(&rest, ":");
	if (!read_repository(pool, path, &rule->repository) ||
	    strpbrk(rule->repository.loose, "[@") || strchr(path, ';') ||
	    (rest && !same(rest, "delete")))
		return refuse_form(err);
	if (read_refs(pool, pattern ?: "*", rule, err) < 0)
		return err->code;
	rule->may_delete = rest != NULL;
	rule->text = pool_printf(pool, "%s%s:%s%s", target_format(&rule->target).text,
				 rule->repository.exact, push_ref_as_typed(rule->refs),
				 rule->may_delete ? ":delete" : "");
	return 0;
}

static void add(struct pool *pool, struct push_rules *rules, const struct push_rule *rule)
{
	struct push_rule *items = pool_grow(pool, rules->items, rules->count, sizeof(*rule));
	if (!items)
		return;
	items[rules->count++] = *rule;
	rules->items = items;
}

int push_rules_add(struct pool *pool, struct push_rules *rules, const char *typed,
		   struct error *err)
{
	struct push_rule rule = { 0 };
	char *text;
	if (rule_trim(pool, typed, &text, err) < 0 || parse(pool, text, &rule, err) < 0)
		return err->code;
	add(pool, rules, &rule);
	return pool_check(pool, err);
}

static const char *forge_of(const char *host)
{
	static const char *const LABELS[] = { "api.", "www.", "ssh.", "altssh." };
	for (size_t i = 0; i < COUNT_OF(LABELS); i++)
		if (after_prefix(host, LABELS[i]))
			return host + strlen(LABELS[i]);
	return host;
}

bool push_rules_hold(const struct push_rules *rules, const char *host)
{
	for (size_t i = 0; i < rules->count; i++)
		if (same(forge_of(rules->items[i].target.host.name), forge_of(host)) ||
		    same(rules->items[i].target.host.name, forge_of(host)))
			return true;
	return false;
}

static bool names(const struct push_rule *rule, const struct target *target,
		  const struct urlpath *path)
{
	return same(rule->target.host.name, target->host.name) &&
	       (rule->target.port == 0 || rule->target.port == target->port) &&
	       fnmatch(rule->repository.exact, path->exact, FNM_PATHNAME | FNM_CASEFOLD) == 0 &&
	       fnmatch(rule->repository.loose, path->loose, FNM_PATHNAME | FNM_CASEFOLD) == 0;
}

struct push_rules push_rules_for(struct pool *pool, const struct push_rules *rules,
				 const struct target *target, const char *repository)
{
	struct push_rules found = { 0 };
	struct urlpath path;
	if (!read_repository(pool, repository, &path))
		return found;
	for (size_t i = 0; i < rules->count; i++)
		if (names(&rules->items[i], target, &path))
			add(pool, &found, &rules->items[i]);
	return found;
}

bool push_rules_allow(const struct push_rules *rules, const char *ref, bool deletes)
{
	for (size_t i = 0; i < rules->count; i++)
		if ((!deletes || rules->items[i].may_delete) &&
		    fnmatch(rules->items[i].refs, ref, 0) == 0)
			return true;
	return false;
}

const char *push_ref_as_typed(const char *ref)
{
	const char *branch = after_prefix(ref, BRANCHES);
	return branch && !after_prefix(branch, "refs/") ? branch : ref;
}
