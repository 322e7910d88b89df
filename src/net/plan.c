/* What a network policy needs of this host: a resolver inside, the launcher's proxy, and approvals.
 */
#include <stdlib.h>

#include "init/spec.h"
#include "net/redirect.h"
#include "net/rules/decide.h"
#include "net/rules/presets.h"
#include "net/rules/proxy.h"
#include "plan/core/builder.h"
#include "policy/paths.h"
#include "store/approvals.h"

#define RESOLVER_PATH "/etc/resolv.conf"
#define RESOLVER_COPY PLAN_GUIDE_FOLDER "/resolv.conf"
#define RESOLVER_TEXT "nameserver " REDIRECT_SELF_V4_TEXT "\n"

void plan_host_names(struct plan *plan)
{
	const struct network_policy *network = &plan->policy->network;
	AUTO_TEXT struct text hosts = { 0 };
	text_put(&hosts, "127.0.0.1 localhost " SPEC_HOSTNAME "\n::1 localhost ip6-localhost\n");

	/* These addresses go by the rules' order, which may change in a lasting sandbox. */
	for (size_t i = 0; !plan->lasting_folder && i < network->allow.count; i++) {
		struct address address = address_from_v4(REDIRECT_FIRST_RULE_V4 + (uint32_t)i);
		if (network->allow.items[i].kind == RULE_NAME)
			text_printf(&hosts, "%s %s\n", address_format(&address).text,
				    network->allow.items[i].name);
	}
	plan_add_file(plan, "/etc/hosts", pool_text(&plan->pool, &hosts), "system");
	plan_add_file(plan, "/etc/nsswitch.conf",
		      pool_printf(&plan->pool, "passwd: files\ngroup: files\nhosts: files%s\n",
				  plan_may_have_egress(plan) ? " dns" : ""),
		      "system");
}

static void add_resolver(struct plan *plan)
{
	struct resolved file = { RESOLVER_PATH };
	if (plan_step_at(plan, "/etc")->kind == STEP_SHARE)
		resolve_path(&plan->pool, RESOLVER_PATH, &file);
	plan_add_file(plan, file.path, RESOLVER_TEXT, "system");

	/* Where the user has shared /etc, the host's own file must give way. */
	if (plan_step_at(plan, path_parent(&plan->pool, file.path))->kind != STEP_SHARE)
		return;
	plan_add_file(plan, RESOLVER_COPY, RESOLVER_TEXT, "system");
	plan_add_guard(plan, (struct guard){ STEP_REDIRECT, file.path, "resolver", RESOLVER_COPY });
}

/* `names` ends with NULL. Returns the first that is set. */
static const char *first_set(const char *const *names)
{
	while (*names && !(getenv(*names) ?: "")[0])
		names++;
	return *names;
}

static int add_proxy(struct plan *plan, enum broker_setting setting, const char *const *names,
		     struct error *err)
{
	const char *name = first_set(names);
	if (!name)
		return 0;
	if (setting != BROKER_NO_PROXY &&
	    proxy_parse(&plan->pool, getenv(name), &(struct proxy){ 0 }, err) < 0) {
		error_prefix(err, "$%s", name);
		return error_advise(err, "To connect directly, unset it");
	}
	plan_configure_broker(plan, setting, getenv(name));
	return 0;
}

static int add_proxies(struct plan *plan, struct error *err)
{
	static const char *const HTTPS[] = { "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY",
					     NULL };
	static const char *const HTTP[] = { "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY",
					    NULL };
	static const char *const NONE[] = { "no_proxy", "NO_PROXY", NULL };
	return add_proxy(plan, BROKER_HTTPS_PROXY, HTTPS, err) ?: add_proxy(plan, BROKER_HTTP_PROXY, HTTP, err)
	       ?: add_proxy(plan, BROKER_NO_PROXY, NONE, err);
}

static int add_approvals(struct plan *plan, struct error *err)
{
	const char *folder;
	json_t *projects =
		plan_find_store(plan, &folder, err) < 0 ? NULL : approvals_load(folder, err);
	if (!projects)
		return error_prefix(err, "--ask");
	AUTO_TEXT struct text key = { 0 };
	text_put_printable(&key, plan_project(plan));
	const json_t *hosts = json_object_get(projects, text_string(&key));
	for (size_t i = 0; i < json_array_size(hosts); i++)
		plan_configure_broker(
			plan, BROKER_APPROVED,
			pool_string(&plan->pool, json_string_value(json_array_get(hosts, i))));
	json_decref(projects);
	return 0;
}

/* The rule that allows all that this narrow one does, and more; or NULL. */
static const struct rule *find_broader(const struct network_policy *network,
				       const struct rule *rule)
{
	struct target target = { .port = rule->ports == RULE_PORTS_ONE ? rule->port : PORT_HTTPS };
	if (!rule->path.exact || rule->kind == RULE_WILDCARD ||
	    !host_parse(rule->name, strlen(rule->name), &target.host))
		return NULL;
	struct decision decision = decide_connection(network, &target);
	return decision.ruling == RULING_ALLOWED && !decision.rule->path.exact ? decision.rule
									       : NULL;
}

static void warn_of_idle_rule(struct plan *plan, const struct rule *rule)
{
	const struct rule *broader = find_broader(&plan->policy->network, rule);
	if (broader)
		plan_notice(
			plan,
			"--allow '%s' holds nothing back, since %s (from %s) allows every request there",
			rule->text, broader->text, broader->origin);
	if (rule->kind == RULE_CIDR && rule->cidr.bits == ADDRESS_BITS &&
	    rule->ports == RULE_PORTS_ONE &&
	    same(address_restriction(&rule->cidr.base) ?: "", "loopback"))
		plan_notice(plan,
			    "--allow %s: inside, that address is the sandbox's own. To reach "
			    "this machine's port by it: --host-port %u",
			    rule->text, rule->port);
	if (presets_have(rule->text))
		plan_notice(plan, "--allow %s names a host. For the preset: --allow @%s",
			    rule->text, rule->text);
}

static void warn_of_idle_options(struct plan *plan)
{
	const struct network_policy *network = &plan->policy->network;
	for (size_t i = 0; i < network->allow.count; i++)
		warn_of_idle_rule(plan, &network->allow.items[i]);
	if (network->pin_count > 0 && !network_has_egress(network))
		plan_notice(plan,
			    "--add-host opens nothing by itself. To reach that name: --allow %s",
			    network->pins[0].host.name);
}

int plan_find_store(struct plan *plan, const char **folder, struct error *err)
{
	struct resolved place;
	resolve_path(&plan->pool, plan->state_folder, &place);
	*folder = place.path;
	const char *link = resolved_link_in(&place, &plan->writable);
	return link ? refuse(err,
			     "the way to %s leads through %s, a link that the command could change",
			     plan->state_folder, link)
		    : pool_check(&plan->pool, err);
}

int plan_network(struct plan *plan, struct error *err)
{
	const struct network_policy *network = &plan->policy->network;
	warn_of_idle_options(plan);
	plan->broker.lists[BROKER_FLAG] = network->flags;
	if (network_reaches_out(network) || plan_may_have_egress(plan))
		plan_add_file(plan, PLAN_GUIDE_FOLDER "/" PLAN_REFUSALS_NAME, "", "system");
	if (!plan_may_have_egress(plan))
		return 0;
	add_resolver(plan);
	return add_proxies(plan, err) ?: plan_trust(plan, err) ?: network->asks ? add_approvals(plan, err) : 0;
}
