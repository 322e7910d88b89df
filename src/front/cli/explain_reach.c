#include "front/cli/explain_reach.h"

#include <limits.h>
#include <stdlib.h>

#include "base/console.h"
#include "base/json_output.h"
#include "base/path.h"
#include "net/broker/admission.h"
#include "plan/reach.h"
#include "policy/paths.h"

struct verdict {
	const char *access, *reason;
	const char *flag;        /* or NULL */
	const struct rule *rule; /* or NULL */
};

/* Of a URL, only the host and the port count. */
static bool parse_host(const char *typed, struct target *target)
{
	const char *scheme_end = strstr(typed, "://"), *host = scheme_end ? scheme_end + 3 : typed;
	bool is_plain = after_prefix(typed, "http://"), is_ssh = after_prefix(typed, "ssh://");
	if (!target_parse(host, scheme_end ? strcspn(host, "/?#") : strlen(host), target))
		return false;
	if (target->port == 0)
		target->port = is_plain ? PORT_HTTP : PORT_HTTPS;
	return !is_ssh && (!scheme_end || is_plain || after_prefix(typed, "https://"));
}

static int add_question(struct pool *pool, struct questions *questions, const char *flag,
			const char *value, struct error *err)
{
	if (!value[0])
		return refuse(err, "%s needs a value", flag);
	if (same(flag, "--path")) {
		const char *path;
		if (strlen(value) >= PATH_MAX)
			return refuse(err, "--path: it is longer than any path can be");
		if (paths_absolute(pool, value, &path, err) < 0)
			return err->code;
		strings_add(pool, &questions->paths, path);
		return 0;
	}
	struct target target;
	if (!parse_host(value, &target))
		return refuse(err, "--host %.300s: write HOST, HOST:PORT or a web URL", value);
	struct target *hosts =
		pool_grow(pool, questions->hosts, questions->host_count, sizeof(target));
	if (!hosts)
		return pool_check(pool, err);
	hosts[questions->host_count++] = target;
	questions->hosts = hosts;
	return 0;
}

int questions_take(struct pool *pool, const char *const *words, struct questions *questions,
		   struct strings *rest, struct error *err)
{
	for (const char *const *word = words; *word && !same(*word, "--"); word++)
		questions->as_json |= same(*word, "--json");
	if (questions->as_json)
		setenv(CONSOLE_ERROR_FD_VARIABLE, "1", false);

	for (bool has_dashes = false; *words; words++) {
		has_dashes |= same(*words, "--");
		const char *flag = pool_copy(pool, *words, strcspn(*words, "="));
		if (has_dashes || (!same(flag, "--path") && !same(flag, "--host"))) {
			strings_add(pool, rest, *words);
			continue;
		}
		const char *value = strchr(*words, '=');
		if (value)
			value++;
		else
			value = words[1] && !after_prefix(words[1], "--") ? *++words : "";
		if (add_question(pool, questions, flag, value, err) < 0)
			return error_classify(err, ERROR_USAGE);
	}
	return pool_check(pool, err);
}

static json_t *path_json(struct plan *plan, const char *path)
{
	struct pool *pool = &plan->pool;
	struct reach reach = reach_find(pool, plan, &plan->layout, path);
	const char *message = reach_describe(pool, &reach);
	if (!same(path_clean(pool, path), reach.path))
		message = pool_printf(pool, "%s leads through a link. %s", path, message);
	return json_pack("{so so ss so so so}", "path", json_printable(path), "resolved",
			 json_printable(reach.path), "access", reach.access, "origin",
			 json_printable(reach.origin), "flag", json_printable(reach.flag),
			 "message", json_printable(message));
}

static bool is_local(const struct host *host)
{
	return host_is_localhost(host) ||
	       (host->is_address && same(address_restriction(&host->address) ?: "", "loopback"));
}

static struct verdict judge_local(struct plan *plan, uint16_t port)
{
	const struct network_policy *network = &plan->policy->network;
	const char *flag = pool_printf(&plan->pool, "--host-port %u", port);
	for (size_t i = 0; i < network->host_port_count; i++)
		if (network->host_ports[i] == port)
			return (struct verdict){ "allowed",
						 pool_printf(&plan->pool, "%s offers it", flag) };
	return (struct verdict){
		"blocked",
		pool_printf(&plan->pool,
			    "inside, localhost is the sandbox's own. To reach yours: %s", flag),
		flag
	};
}

static struct verdict blocked(struct pool *pool, struct refusal refusal, const struct rule *rule)
{
	return (struct verdict){ "blocked", pool_string(pool, refusal.text), .rule = rule };
}

/* Only an address that is known without a lookup can be judged. One that passes is enough. */
static struct verdict judge_addresses(struct plan *plan, const struct target *target,
				      struct verdict verdict)
{
	const struct network_policy *network = &plan->policy->network;
	struct verdict refused = { 0 };
	for (size_t i = 0; i <= network->pin_count; i++) {
		bool is_pin = i < network->pin_count;
		if (is_pin ? !same(network->pins[i].host.name, target->host.name)
			   : !target->host.is_address)
			continue;
		const struct address *address =
			is_pin ? &network->pins[i].address : &target->host.address;
		struct decision decision = decide_address(network, address, target->port, true);
		if (decision.ruling == RULING_ALLOWED)
			return verdict;
		refused =
			blocked(&plan->pool, refusal_for_address(address, decision), decision.rule);
	}
	verdict.reason = pool_printf(&plan->pool, "%s. Its address is checked when it is looked up",
				     verdict.reason);
	return refused.access ? refused : verdict;
}

static void put_request_rules(struct text *text, const char *flag, const struct rules *rules,
			      const struct target *target)
{
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++)
		if (rule->path.exact && rule_names(rule, &target->host))
			text_printf(text, "; %s '%s'", flag, rule->text);
}

static struct verdict judge_allowed(struct plan *plan, const struct target *target,
				    struct decision decision)
{
	const struct network_policy *network = &plan->policy->network;
	const struct rule *rule = decision.rule;
	struct verdict verdict = { decision.by_request ? "limited" : "allowed", .rule = rule };
	AUTO_TEXT struct text text = { 0 };
	text_put(&text, decision.by_request ? "each request is checked" : "");
	if (!rule->path.exact)
		text_printf(&text, "%sthe rule %s (%s) allows it", text.size > 0 ? "; " : "",
			    rule->text, rule->origin);
	else
		put_request_rules(&text, "--allow", &network->allow, target);
	put_request_rules(&text, "--deny", &network->deny, target);
	verdict.reason = pool_text(&plan->pool, &text);
	return judge_addresses(plan, target, verdict);
}

static struct verdict judge_host(struct plan *plan, const struct target *target)
{
	struct pool *pool = &plan->pool;
	const struct network_policy *network = &plan->policy->network;
	const struct host *host = &target->host;
	const char *gap = tier_find_gap(plan->policy->tier, "allow");
	if (gap)
		return (struct verdict){ "blocked",
					 pool_printf(pool, "--isolation %s has no network",
						     policy_tier(plan->policy)->name) };
	if (is_local(host))
		return judge_local(plan, target->port);
	struct decision decision = decide_connection(network, target);
	struct admission admission =
		admission_decide(network, &plan->broker.lists[BROKER_APPROVED], target, decision);
	if (admission.kind == ADMISSION_BY_RULE)
		return judge_allowed(plan, target, decision);
	if (admission.kind == ADMISSION_APPROVED)
		return judge_addresses(plan, target,
				       (struct verdict){ "allowed", "you have approved it" });

	struct verdict verdict = blocked(pool, admission.refusal, decision.rule);
	if (admission.kind == ADMISSION_ASK) {
		verdict.access = "held";
		verdict.reason = pool_printf(pool, "--ask waits for your answer, since %s",
					     refusal_for_connection(target, decision).text);
	}
	verdict.flag = admission.flag[0] ? pool_string(pool, admission.flag) : NULL;
	if (verdict.flag && target->port == PORT_SSH && network->ssh.count > 0)
		verdict.reason = pool_printf(pool, "%s. ssh itself reaches the hosts of --ssh",
					     verdict.reason);
	return verdict;
}

static json_t *host_json(struct plan *plan, const struct target *target)
{
	struct verdict verdict = judge_host(plan, target);
	const char *message = pool_printf(&plan->pool, "%s is %s: %s", target_format(target).text,
					  verdict.access, verdict.reason);
	return json_pack("{ss si ss so so so so}", "host", target->host.name, "port", target->port,
			 "access", verdict.access, "rule",
			 json_printable(verdict.rule ? verdict.rule->text : NULL), "origin",
			 json_printable(verdict.rule ? verdict.rule->origin : NULL), "flag",
			 json_printable(verdict.flag), "message", json_printable(message));
}

json_t *questions_answer(const struct questions *questions, struct plan *plan)
{
	json_t *paths = json_array(), *hosts = json_array();
	for (size_t i = 0; i < questions->paths.count; i++)
		json_array_append_new(paths, path_json(plan, questions->paths.items[i]));
	for (size_t i = 0; i < questions->host_count; i++)
		json_array_append_new(hosts, host_json(plan, &questions->hosts[i]));
	return json_pack("{si so so}", "version", JSON_FORMAT_VERSION, "paths", paths, "hosts",
			 hosts);
}

void questions_print(const json_t *document)
{
	const json_t *lists[] = { json_object_get(document, "paths"),
				  json_object_get(document, "hosts") };
	for (size_t i = 0; i < COUNT_OF(lists); i++)
		for (size_t j = 0; j < json_array_size(lists[i]); j++)
			console_print("%s", json_text(json_array_get(lists[i], j), "message"));
}
