#include "net/plan.h"

#include <stdlib.h>

#include "net/redirect.h"
#include "net/rules/decide.h"
#include "net/rules/presets.h"
#include "net/rules/proxy.h"
#include "policy/paths.h"
#include "store/approvals.h"

#define RESOLVER_PATH "/etc/resolv.conf"
#define RESOLVER_COPY PLAN_GUIDE_FOLDER "/resolv.conf"
#define RESOLVER_TEXT "nameserver " REDIRECT_SELF_V4_TEXT "\n"

static void add_resolver(struct plan *plan)
{
	struct resolved file = { RESOLVER_PATH };
	if (layout_step_at(&plan->layout, "/etc")->kind == STEP_SHARE)
		resolve_path(&plan->pool, RESOLVER_PATH, &file);
	plan_add_file(plan, file.path, RESOLVER_TEXT, FROM_SYSTEM);

	/* Where the user has shared /etc, the host's own file must give way. */
	if (layout_step_at(&plan->layout, path_parent(&plan->pool, file.path))->kind != STEP_SHARE)
		return;
	plan_add_file(plan, RESOLVER_COPY, RESOLVER_TEXT, FROM_SYSTEM);
	plan_add_guard(plan,
		       (struct guard){ STEP_REDIRECT, file.path, FROM("resolver"), RESOLVER_COPY });
}

static int add_proxy(struct pool *pool, struct strings *setting, enum proxy_use use,
		     struct error *err)
{
	const char *name = proxy_variable(use);
	if (!name)
		return 0;
	if (use != PROXY_EXCEPTIONS &&
	    proxy_parse(pool, getenv(name), &(struct proxy){ 0 }, err) < 0) {
		error_prefix(err, "$%s", name);
		return error_advise(err, "To connect directly, unset it");
	}
	*setting = (struct strings){ 0 };
	strings_add(pool, setting, pool_string(pool, getenv(name)));
	return 0;
}

int plan_find_proxies(struct pool *pool, struct broker_config *config, struct error *err)
{
	if (add_proxy(pool, &config->lists[BROKER_HTTPS_PROXY], PROXY_FOR_HTTPS, err) < 0 ||
	    add_proxy(pool, &config->lists[BROKER_HTTP_PROXY], PROXY_FOR_HTTP, err) < 0)
		return err->code;
	return add_proxy(pool, &config->lists[BROKER_NO_PROXY], PROXY_EXCEPTIONS, err);
}

static int add_approvals(struct plan *plan, struct error *err)
{
	const char *folder;
	json_t *projects = plan_find_store(&plan->pool, plan, &folder, err) < 0
				   ? NULL
				   : approvals_load(folder, err);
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
	if (broader && !rule_is_from_preset(rule))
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

int plan_network(struct plan *plan, struct error *err)
{
	const struct network_policy *network = &plan->policy->network;
	warn_of_idle_options(plan);

	if (network_reaches_out(network) || plan_may_have_egress(plan))
		plan_add_file(plan, PLAN_GUIDE_FOLDER "/" PLAN_REFUSALS_NAME, "", FROM_SYSTEM);
	if (!plan_may_have_egress(plan))
		return 0;
	add_resolver(plan);
	if (plan_find_proxies(&plan->pool, &plan->broker, err) < 0 || plan_trust(plan, err) < 0)
		return err->code;
	return network->asks ? add_approvals(plan, err) : 0;
}
