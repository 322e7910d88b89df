#include "lasting/update_live.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/lists.h"
#include "lasting/update.h"
#include "net/brokers.h"
#include "plan/core/tier.h"
#include "policy/options.h"
#include "supervisor/late_share.h"

#define ADVICE_BYTES_MAX (ERROR_TEXT_MAX - 256) /* a command that is cut short is of no use */

static const char *const LIVE[] = { "allow", "deny", "add-host", "publish", NULL };

static int check_word(const struct supervisor *supervisor, const char *word, enum update_part part,
		      struct error *err)
{
	const struct option_spec *option = recipe_option(word);
	const struct run_request *request = supervisor->request;
	if (!option || listed(LIVE, option->name) ||
	    (request->lasting && same(option->name, "timeout")) ||
	    (part == UPDATE_ADDED && update_shared_path(word) &&
	     (!request->lasting || same(option->name, "read"))))
		return 0;
	refuse_as(err, ERROR_USAGE, "--%s can't be %s while the sandbox runs", option->name,
		  !update_shared_path(word) ? "changed"
		  : part == UPDATE_ADDED    ? "added"
					    : "removed");
	return request->lasting ? error_advise(err, "First: hutch stop %s", request->name)
				: error_advise(err, "Start another run for that");
}

/* A run that began with no rules can get a broker only if it asks 127.0.0.1 for names. */
static int check_run(const struct supervisor *supervisor, const struct network_policy *network,
		     struct error *err)
{
	const struct tier_abilities *tier = policy_tier(supervisor->plan->policy);
	if (supervisor->request->lasting)
		return 0;
	if (tier->has_guest || !tier->has_namespaces)
		return refuse_as(
			err, ERROR_UNSUPPORTED, "a run under --isolation %s can't be changed%s",
			tier->name,
			tier->has_lasting ? ". A lasting sandbox can: see hutch help create" : "");
	if (network_has_egress(network) && !supervisor->network.has_v4 &&
	    stat_exact(supervisor->handles.root_fd, "etc/resolv.conf", &(struct stat){ 0 }) !=
		    -ENOENT)
		return refuse_as(
			err, ERROR_UNSUPPORTED,
			"this run began with no network, and with an /etc/resolv.conf that is not hutch's. Run it again with that rule");
	return 0;
}

/* The rule for whole connections that lets through all that this one does. */
static const char *widen(struct pool *pool, const struct rule *rule)
{
	if (!rule->path.exact)
		return rule->text;
	const char *name = pool_printf(pool, strchr(rule->name, ':') ? "[%s]" : "%s", rule->name);
	if (rule->kind == RULE_WILDCARD)
		name = pool_printf(pool, "*.%s", name);
	if (rule->ports == RULE_PORTS_ONE)
		return pool_printf(pool, "%s:%u", name, rule->port);
	return rule->ports == RULE_PORTS_ALL ? pool_printf(pool, "%s:*", name) : name;
}

static bool has_rule(const struct rules *rules, const struct rule *rule)
{
	for (size_t i = 0; i < rules->count; i++)
		if (same(rules->items[i].text, rule->text))
			return true;
	return false;
}

/* Programs find an authority through their environment, which can't be changed. To give every run
 * the variables would slow each start of Node. */
static int check_authority(const struct updatable *sandbox, const struct network_policy *network,
			   struct error *err)
{
	const struct supervisor *supervisor = sandbox->supervisor;
	if (!network_reads_tls(network) || brokers_read_tls(supervisor->parts.brokers))
		return 0;
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text flags = { 0 };
	struct strings hosts = { 0 };
	struct network_policy without = *network;
	without.allow = (struct rules){ 0 };
	for (size_t i = 0; i < network->allow.count; i++) {
		struct rule rule = network->allow.items[i];
		const char *host = widen(&pool, &rule);
		if (!has_rule(&sandbox->policy->network.allow, &rule) &&
		    strings_add_new(&pool, &hosts, host))
			text_printf(&flags, strpbrk(host, "*[") ? " --allow '%s'" : " --allow %s",
				    host);
		rule.path.exact = NULL;
		rules_add(&pool, &without.allow, &rule);
	}
	refuse_as(
		err, ERROR_UNSUPPORTED,
		"to check methods and paths, as most presets do, hutch needs a certificate authority that this run began without. Give that to the next run");
	if (network_reads_tls(&without) || flags.size > ADVICE_BYTES_MAX)
		return err->code;
	return error_advise(err,
			    "Or to allow every request there now, uploads too: hutch update %s%s",
			    supervisor->request->name, text_string(&flags));
}

/* The policy's network rules change under a frozen plan. */
static int apply(const struct updatable *sandbox, const struct network_policy *network,
		 struct error *err)
{
	struct supervisor *supervisor = sandbox->supervisor;
	const struct tier_operations *tier = supervisor->plan->tier.operations;
	sandbox->policy->network = *network;
	if (brokers_update(supervisor->parts.brokers, supervisor->handles.user_namespace_fd,
			   supervisor->handles.scratch_fd, err) < 0)
		return err->code;
	return tier->update ? tier->update(supervisor, err) : 0;
}

/* Gives a run what its start left out. */
static int prepare(struct supervisor *supervisor, struct error *err)
{
	const char *refusals[] = { PLAN_GUIDE_FOLDER "/" PLAN_REFUSALS_NAME, "" };
	if (stat_exact(supervisor->handles.scratch_fd, PLAN_GUIDE_SOURCE "/" PLAN_REFUSALS_NAME,
		       &(struct stat){ 0 }) < 0)
		supervisor_write_files(supervisor, &(struct strings){ refusals, 2 }, err);
	if (!supervisor->parts.brokers)
		supervisor->parts.brokers = brokers_new(
			&supervisor->pool, supervisor->plan,
			&(struct brokers_options){ &supervisor->network, .log_fd = -1 });
	return pool_check(&supervisor->pool, err);
}

/* Those that listen already would be announced only on the sandbox's own terminal. */
static void publish_at_once(struct supervisor *supervisor, struct pool *pool, struct strings *lines)
{
	supervisor->ports.next_ms = 1;
	ports_watch(supervisor);
	const struct published *all = brokers_published(supervisor->parts.brokers);
	for (size_t i = 0; i < all->count; i++)
		if (all->items[i].is_automatic)
			strings_add(pool, lines, published_describe(&all->items[i].bound, pool));
}

static void report(struct supervisor *supervisor, const struct strings *parts,
		   struct strings notices, int fd)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct brokers *brokers = supervisor->parts.brokers;
	struct strings files = { 0 };
	live_guards_describe(&supervisor->guards, &pool, &files);
	supervisor_write_files(supervisor, &files, &(struct error){ 0 });
	for (size_t part = 0; part < UPDATE_PART_COUNT; part++)
		for (size_t i = 0; i < parts[part].count; i++)
			brokers_log_update(brokers,
					   pool_printf(&pool, "%s %s",
						       part == UPDATE_ADDED ? "added" : "removed",
						       parts[part].items[i]));

	struct strings lines = published_list_chosen(brokers_published(brokers), &pool);
	if (strings_have(&parts[UPDATE_ADDED], "--publish=auto"))
		publish_at_once(supervisor, &pool, &lines);
	for (size_t i = 0; i < notices.count; i++)
		strings_add(&pool, &lines, notices.items[i]);
	for (size_t i = 0; i < lines.count; i++) {
		struct server_message message = { FROM_SERVER_NOTICE, .notice = { false } };
		snprintf(message.notice.text, sizeof(message.notice.text), "%s", lines.items[i]);
		server_send(fd, message);
	}
}

/* A word that is given twice counts once, as in a changed recipe. */
static size_t count_shares(const struct recipe *recipe)
{
	size_t count = 0;
	for (size_t i = 0; i < recipe->words.count; i++)
		count += update_shared_path(recipe->words.items[i]) &&
			 !strings_have(&(struct strings){ recipe->words.items, i },
				       recipe->words.items[i]);
	return count;
}

/* The share comes last, since it can't be taken back. */
static int commit(const struct updatable *sandbox, const struct recipe *recipe,
		  const struct policy *next, struct strings *notices, struct error *err)
{
	struct supervisor *supervisor = sandbox->supervisor;
	struct layer *layer = supervisor->request->lasting;
	size_t shared = count_shares(sandbox->recipe);
	if (count_shares(recipe) > shared + 1)
		return refuse_as(err, ERROR_USAGE,
				 "a sandbox that runs takes one new share at a time");

	struct network_policy before = sandbox->policy->network;
	int status = apply(sandbox, &next->network, err);
	bool is_saved = status == 0 && layer && (status = recipe_save(layer, recipe, err)) == 0;
	if (status == 0 && count_shares(recipe) > shared)
		status = late_share_add(supervisor, next, notices, err);
	if (status == 0) {
		*sandbox->recipe = *recipe;
		return 0;
	}

	/* A run's work is not ended for this. A broker that failed has closed its network. */
	if (apply(sandbox, &before, &(struct error){ 0 }) < 0 && layer)
		supervisor_stop(supervisor, SUPERVISOR_STOP_GRACE_MS);
	if (is_saved && recipe_save(layer, sandbox->recipe, &(struct error){ 0 }) < 0)
		return error_advise(err, "The next start will have the new options even so");
	return status;
}

static bool names_timeout(const struct strings *parts)
{
	for (size_t part = 0; part < UPDATE_PART_COUNT; part++)
		for (size_t i = 0; i < parts[part].count; i++)
			if (recipe_option(parts[part].items[i]) == option_for_limit(LIMIT_TIMEOUT))
				return true;
	return false;
}

/* Init ends the sandbox if we fail to, so it is told first. A guest's engine does no such thing. */
static int restart_clock(const struct updatable *sandbox, const struct policy *next,
			 struct error *err)
{
	struct supervisor *supervisor = sandbox->supervisor;
	uint64_t timeout_ms = policy_limits(next, LIMIT_TIMEOUT) ? next->limits[LIMIT_TIMEOUT] : 0,
		 deadline_ms = timeout_ms > 0 ? clock_now_ms() + timeout_ms : 0;
	struct init_message message = {
		TO_INIT_DEADLINE,
		.deadline = { deadline_ms > 0 ? deadline_ms + SUPERVISOR_BACKSTOP_MS : 0 }
	};
	int status =
		supervisor->spec.has_guest ? 0 : init_send(supervisor->init.channel_fd, message);
	if (status < 0)
		return fail(err, status, "change the time limit before the next start");
	supervisor->schedule.deadline_ms = deadline_ms;
	supervisor->limits.values[LIMIT_TIMEOUT] = timeout_ms;
	supervisor->limits.by[LIMIT_TIMEOUT] =
		timeout_ms > 0 ? ENFORCED_BY_SUPERVISION : ENFORCED_NOT;
	sandbox->policy->limits[LIMIT_TIMEOUT] = next->limits[LIMIT_TIMEOUT];
	return 0;
}

static int change(const struct updatable *sandbox, const struct strings *parts,
		  struct strings *notices, struct error *err)
{
	/* The old rules stay in the pool, since the plan may still point to them. */
	struct supervisor *supervisor = sandbox->supervisor;
	struct layer *layer = supervisor->request->lasting;
	struct recipe recipe = *sandbox->recipe;
	struct policy next = { .pool = sandbox->policy->pool };
	int status = update_recipe(layer ? &layer->pool : &supervisor->pool,
				   supervisor->request->name, &recipe, parts, &next, err);
	sandbox->policy->pool = next.pool;
	for (size_t part = 0; part < UPDATE_PART_COUNT; part++)
		for (size_t i = 0; status == 0 && i < parts[part].count; i++)
			status = check_word(supervisor, parts[part].items[i], part, err);
	if (status < 0 || check_run(supervisor, &next.network, err) < 0 ||
	    check_authority(sandbox, &next.network, err) < 0 ||
	    brokers_check(supervisor->plan, &next.network, err) < 0 || prepare(supervisor, err) < 0)
		return err->code;
	if (commit(sandbox, &recipe, &next, notices, err) < 0)
		return err->code;
	return names_timeout(parts) ? restart_clock(sandbox, &next, err) : 0;
}

static int describe(const struct updatable *sandbox, int fd, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct plan *plan = sandbox->supervisor->plan;
	const struct brokers *brokers = sandbox->supervisor->parts.brokers;
	const char *log = brokers_log_name(brokers);
	const struct strings parts[DESCRIPTION_PART_COUNT] = {
		[DESCRIPTION_OPTIONS] = sandbox->recipe->words,
		[DESCRIPTION_WORKSPACE] = { (const char *[]){ plan->workspace },
					    plan->workspace != NULL },
		[DESCRIPTION_COMMAND] = { (const char *[]){
						  watcher_client_label(&pool, &plan->command) },
					  1 },
		[DESCRIPTION_PORTS] = ports_list(sandbox->supervisor, &pool),
		[DESCRIPTION_QUESTIONS] = brokers_list_questions(brokers, &pool),
		[DESCRIPTION_DETACHED] = sandbox->detached,
		[DESCRIPTION_LOG] = { &log, log != NULL },
	};
	AUTO_CLOSE int lists_fd = lists_write(parts, DESCRIPTION_PART_COUNT);
	if (lists_fd < 0)
		return fail(err, lists_fd, "describe the sandbox");
	server_send(fd, (struct server_message){ FROM_SERVER_DESCRIPTION,
						 .description = { lists_fd } });
	return 0;
}

int update_serve(const struct updatable *sandbox, int fd, const struct server_message *request,
		 struct error *err)
{
	if (request->kind == TO_SERVER_DESCRIBE)
		return describe(sandbox, fd, err);
	AUTO_POOL struct pool pool = { 0 };
	struct strings parts[UPDATE_PART_COUNT] = { 0 };
	int status = lists_read(&pool, request->update.lists_fd, parts, UPDATE_PART_COUNT);
	if (status < 0)
		return fail(err, status, "read the new options");
	struct strings notices = { 0 };
	if (change(sandbox, parts, &notices, err) < 0)
		return err->code;
	report(sandbox->supervisor, parts, notices, fd);
	server_send(fd, (struct server_message){ FROM_SERVER_DONE });
	return 0;
}
