#include "front/cli/explain_network.h"

#include <stdio.h>

#include "front/cli/cli.h"
#include "front/cli/explain_definition.h"
#include "net/rules/decide.h"
#include "net/rules/proxy.h"
#include "policy/definition/profile.h"
#include "policy/paths.h"

/* An agent that has all three can be talked into giving the first away. */
struct trifecta {
	struct strings private_data, untrusted_content, way_out;
	struct strings uploads; /* the ways out that may take whole files */
};

static bool is_wholly_denied(const struct network_policy *network, const struct rule *rule)
{
	struct target target = { .port = rule->ports == RULE_PORTS_UNSAID ? PORT_HTTPS
									  : rule->port };
	if (rule->kind != RULE_NAME || !host_parse(rule->name, strlen(rule->name), &target.host) ||
	    decide_connection(network, &target).ruling != RULING_DENIED)
		return false;
	target.port = rule->ports == RULE_PORTS_UNSAID ? PORT_HTTP : target.port;
	return decide_connection(network, &target).ruling == RULING_DENIED;
}

static void add_peer(struct pool *pool, struct trifecta *legs, const char *name, bool takes_uploads)
{
	strings_add_new(pool, &legs->untrusted_content, name);
	strings_add_new(pool, &legs->way_out, name);
	if (takes_uploads)
		strings_add_new(pool, &legs->uploads, name);
}

static void find_peers(struct plan *plan, struct trifecta *legs)
{
	struct pool *pool = &plan->pool;
	const struct network_policy *network = &plan->policy->network;
	for (size_t i = 0; i < network->allow.count; i++) {
		const struct rule *rule = &network->allow.items[i];
		if (!is_wholly_denied(network, rule))
			add_peer(pool, legs, rule->text,
				 !rule->is_download_only && !rule_only_reads(rule));
	}
	const struct strings *approved = &plan->broker.lists[BROKER_APPROVED];
	for (size_t i = 0; i < approved->count; i++)
		add_peer(pool, legs, approved->items[i], true);
	for (size_t i = 0; i < network->ssh.count; i++)
		add_peer(pool, legs, pool_printf(pool, "--ssh %s", network->ssh.items[i]), true);
	if (network->asks)
		add_peer(pool, legs, "hosts that you approve", true);
	for (size_t i = 0; i < network->host_port_count; i++)
		add_peer(pool, legs, pool_printf(pool, "--host-port %u", network->host_ports[i]),
			 true);
	if (network->publishes_all)
		add_peer(pool, legs, "clients of each port that listens", true);
	for (size_t i = 0; i < network->publication_count; i++)
		add_peer(pool, legs,
			 pool_printf(pool, "clients of %s",
				     publication_format(&network->publications[i]).text),
			 true);
}

/* Each NAME=VALUE that the profile spells out, and which so holds nothing of the user's. */
static struct strings list_profile_constants(struct plan *plan)
{
	struct pool *pool = &plan->pool;
	struct strings constants = { 0 };
	struct source profile = { 0 };
	if (!plan->policy->profile ||
	    profile_read(pool, plan->policy->profile, &profile, &(struct error){ 0 }) < 0)
		return constants;
	for (size_t i = 0; i < profile.settings.count; i++) {
		const struct setting *setting = &profile.settings.items[i];
		if (!same(setting->option->name, "env"))
			continue;
		AUTO_TEXT struct text expanded = { 0 };
		text_put_replacing(&expanded, setting->value, "=~/",
				   pool_printf(pool, "=%s/", paths_home(pool)), 1);
		strings_add(pool, &constants, pool_text(pool, &expanded));
	}
	return constants;
}

static void find_private_data(struct plan *plan, struct strings *found)
{
	struct pool *pool = &plan->pool;
	const struct policy *policy = plan->policy;
	if (plan->workspace)
		strings_add_new(pool, found, plan->workspace);
	for (size_t i = 0; i < plan->layout.count; i++)
		if (plan->layout.steps[i].kind == STEP_SHARE && plan->layout.steps[i].requested)
			strings_add_new(pool, found, plan->layout.steps[i].source);
	for (size_t i = 0; i < policy->settings.count; i++) {
		const struct setting *one = &policy->settings.items[i];
		if (same(one->option->name, "inherit") && one->source != SETTING_FROM_PROFILE)
			strings_add_new(pool, found,
					pool_copy(pool, one->value, strcspn(one->value, ":#")));
	}
	const struct strings constants = list_profile_constants(plan);
	for (size_t i = 0; i < plan->given.count; i++) {
		const char *variable = plan->given.items[i];
		const char *name = pool_copy(pool, variable, strcspn(variable, "="));
		if (!network_has_secret(&policy->network, name) &&
		    !strings_have(&constants, variable))
			strings_add_new(pool, found, pool_printf(pool, "$%s", name));
	}
	if (policy->network.login)
		strings_add(pool, found,
			    pool_printf(pool, "what a login opens at %s",
					policy->network.login->hosts[0]));
	for (size_t i = 0; i < policy->network.secret_count; i++) {
		const struct secret_use *use = &policy->network.secrets[i];
		strings_add_new(pool, found,
				pool_printf(pool, "what $%s opens at %s", use->variable,
					    use->target.host.name));
	}
}

static void put_list(struct text *text, const json_t *list, const char *if_empty)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		text_printf(text, "%s%s", i > 0 ? ", " : "",
			    json_string_value(json_array_get(list, i)));
	text_put(text, json_array_size(list) > 0 ? "" : if_empty);
}

static json_t *trifecta_json(struct plan *plan)
{
	struct trifecta legs = { 0 };
	find_private_data(plan, &legs.private_data);
	find_peers(plan, &legs);
	json_t *uploads = json_printable_list(&legs.uploads);
	bool is_complete = legs.private_data.count > 0 && legs.untrusted_content.count > 0 &&
			   legs.way_out.count > 0;

	AUTO_TEXT struct text warning = { 0 };
	text_put(
		&warning,
		"this policy has all three, so text that the command fetches could talk an agent into "
		"sending your data out. ");
	text_put(&warning, legs.uploads.count > 0 ? "These may accept uploads: " : "");
	put_list(
		&warning, uploads,
		"No allowed host is known to accept uploads, but each can read the requests that it gets");
	return json_pack(
		"{so so so so sb so}", "private_data", json_printable_list(&legs.private_data),
		"untrusted_content", json_printable_list(&legs.untrusted_content), "way_out",
		json_printable_list(&legs.way_out), "uploads", uploads, "complete", is_complete,
		"warning", json_printable(is_complete ? text_string(&warning) : NULL));
}

static void add_entry(json_t *list, const char *kind, const char *value, const char *origin)
{
	json_array_append_new(list, json_pack("{ss so ss}", "kind", kind, "value",
					      json_printable(value), "origin", origin));
}

static void add_proxy(json_t *list, struct plan *plan, enum broker_setting setting, const char *use)
{
	const char *url = broker_config_first(&plan->broker, setting);
	struct proxy proxy;
	if (url && proxy_parse(&plan->pool, url, &proxy, &(struct error){ 0 }) == 0)
		add_entry(list, "proxy",
			  pool_printf(&plan->pool, "%s for %s", target_format(&proxy.target).text,
				      use),
			  "environment");
}

static json_t *policy_json(struct plan *plan)
{
	struct pool *pool = &plan->pool;
	const struct network_policy *network = &plan->policy->network;
	json_t *list = json_array();
	for (size_t i = 0; i < network->allow.count; i++)
		add_entry(list, "allow", network->allow.items[i].text,
			  network->allow.items[i].origin);
	for (size_t i = 0; i < plan->broker.lists[BROKER_APPROVED].count; i++)
		add_entry(list, "allow",
			  pool_printf(pool, "%s:*", plan->broker.lists[BROKER_APPROVED].items[i]),
			  "hutch approve");
	for (size_t i = 0; i < network->deny.count; i++)
		add_entry(list, "deny", network->deny.items[i].text, network->deny.items[i].origin);
	for (size_t i = 0; i < network->pin_count; i++)
		add_entry(list, "add-host",
			  pool_printf(pool, "%s=%s", network->pins[i].host.name,
				      address_format(&network->pins[i].address).text),
			  "--add-host");
	for (size_t i = 0; i < network->secret_count; i++)
		add_entry(list, "secret",
			  pool_printf(pool, "%s@%s", network->secrets[i].variable,
				      target_format(&network->secrets[i].target).text),
			  "--secret");
	for (size_t i = 0; i < network->source_count; i++)
		add_entry(list, "secret-from",
			  pool_printf(pool, "%s=%s", network->sources[i].variable,
				      network->sources[i].command),
			  "--secret-from");
	for (size_t i = 0; i < network->any_credential.count; i++)
		add_entry(list, "any-credential", network->any_credential.items[i],
			  "--any-credential");
	for (size_t i = 0; i < network->pushes.count; i++)
		add_entry(list, "push", network->pushes.items[i].text, "--push");
	for (size_t i = 0; i < network->ssh.count; i++)
		add_entry(list, "ssh", network->ssh.items[i], "--ssh");
	if (network->signs)
		add_entry(list, "sign", "commits and tags, with your ssh key", "--sign");
	for (size_t i = 0; i < network->no_credential.count; i++)
		add_entry(list, "no-credential", network->no_credential.items[i],
			  "--no-credential");
	if (network->login)
		add_entry(list, "login", network->login->name, "--login");
	if (network->publishes_all)
		add_entry(list, "publish", "auto", "--publish");
	for (size_t i = 0; i < network->publication_count; i++)
		add_entry(list, "publish",
			  pool_printf(pool, "%s:%u",
				      publication_format(&network->publications[i]).text,
				      network->publications[i].port),
			  "--publish");
	for (size_t i = 0; i < network->host_port_count; i++)
		add_entry(list, "host-port", pool_printf(pool, "%u", network->host_ports[i]),
			  "--host-port");
	if (network->min_package_age_ms > 0)
		add_entry(list, "min-package-age",
			  units_format(UNIT_MILLISECONDS, network->min_package_age_ms).text,
			  "--min-package-age");
	if (network->asks)
		add_entry(list, "ask",
			  units_format(UNIT_MILLISECONDS, network->ask_timeout_ms).text, "--ask");
	add_proxy(list, plan, BROKER_HTTP_PROXY, "plain HTTP");
	add_proxy(list, plan, BROKER_HTTPS_PROXY, "all but plain HTTP");
	return list;
}

void explain_network_add(json_t *document, struct plan *plan)
{
	json_object_update_new(
		document,
		json_pack("{ss so so}", "network",
			  network_is_used(&plan->policy->network) ? "filtered" : "none",
			  "network_policy", policy_json(plan), "trifecta", trifecta_json(plan)));
}

static void print_leg(const char *name, const json_t *items)
{
	AUTO_TEXT struct text text = { 0 };
	put_list(&text, items, "none");
	console_print("  %-18s %s", name, text_string(&text));
}

void explain_network_print(const json_t *document)
{
	AUTO_POOL struct pool pool = { 0 };
	const json_t *entries = json_object_get(document, "network_policy");
	const char *first_layer =
		json_string_value(json_array_get(json_object_get(document, "layers"), 0));
	const char *none = ends_with(first_layer ?: "", "-namespace")
				   ? "  none but its own loopback\n"
				   : "  none\n";
	printf("\nNetwork\n%s", same(json_text(document, "network"), "none") ? none : "");
	for (size_t i = 0; i < json_array_size(entries); i++) {
		const json_t *entry = json_array_get(entries, i);
		console_print("  %-10s %s  (%s%s)", json_text(entry, "kind"),
			      json_text(entry, "value"), json_text(entry, "origin"),
			      explain_definition_suffix(&pool, entry));
	}

	const json_t *legs = json_object_get(document, "trifecta");
	printf("\nThe lethal trifecta\n");
	print_leg("private data", json_object_get(legs, "private_data"));
	print_leg("untrusted content", json_object_get(legs, "untrusted_content"));
	print_leg("a way out", json_object_get(legs, "way_out"));
	if (json_text(legs, "warning")[0])
		console_print("  Warning: %s.", json_text(legs, "warning"));
}
