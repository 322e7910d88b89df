#include "lasting/update_live.h"

#include <stdio.h>

#include "base/fd.h"
#include "base/lists.h"
#include "lasting/update.h"
#include "net/brokers.h"
#include "plan/core/tier.h"
#include "policy/options.h"
#include "supervisor/late_share.h"

static const char *const LIVE[] = { "allow", "deny", "add-host", "publish", NULL };

static int check_word(const struct supervisor *supervisor, const char *word, enum update_part part,
		      struct error *err)
{
	const struct option_spec *option = recipe_option(word);
	const struct run_request *request = supervisor->request;
	if (!option || listed(LIVE, option->name) ||
	    (part == UPDATE_ADDED && same(option->name, "read")))
		return 0;
	refuse_as(
		err, ERROR_USAGE,
		"--%s can't be changed while the sandbox runs, as --allow, --deny, --add-host and --publish can, and a new --read",
		option->name);
	return request->lasting ? error_advise(err, "First: hutch stop %s", request->name)
				: error_advise(err, "Give it to the next run");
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

/* The policy's network rules are the one thing under a frozen plan that changes. */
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

static void report(const struct supervisor *supervisor, const struct strings *parts,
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
	for (size_t i = 0; i < notices.count; i++)
		strings_add(&pool, &lines, notices.items[i]);
	for (size_t i = 0; i < lines.count; i++) {
		struct server_message message = { FROM_SERVER_NOTICE, .notice = { false } };
		snprintf(message.notice.text, sizeof(message.notice.text), "%s", lines.items[i]);
		server_send(fd, message);
	}
}

/* A word that is given twice counts once, as in a changed recipe. */
static size_t count_reads(const struct recipe *recipe)
{
	size_t count = 0;
	for (size_t i = 0; i < recipe->words.count; i++)
		count += after_prefix(recipe->words.items[i], "--read=") &&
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
	size_t shared = count_reads(sandbox->recipe);
	if (count_reads(recipe) > shared + 1)
		return refuse_as(err, ERROR_USAGE,
				 "a sandbox that runs takes one --read at a time");

	struct network_policy before = sandbox->policy->network;
	int status = apply(sandbox, &next->network, err);
	bool is_saved = status == 0 && layer && (status = recipe_save(layer, recipe, err)) == 0;
	if (status == 0 && count_reads(recipe) > shared)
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

static int change(const struct updatable *sandbox, const struct strings *parts,
		  struct strings *notices, struct error *err)
{
	/* The old rules stay in the pool, since the plan may still point to them. */
	struct supervisor *supervisor = sandbox->supervisor;
	struct layer *layer = supervisor->request->lasting;
	struct recipe recipe = *sandbox->recipe;
	struct policy next = { .pool = sandbox->policy->pool };
	int status =
		update_recipe(layer ? &layer->pool : &supervisor->pool, &recipe, parts, &next, err);
	sandbox->policy->pool = next.pool;
	for (size_t part = 0; part < UPDATE_PART_COUNT; part++)
		for (size_t i = 0; status == 0 && i < parts[part].count; i++)
			status = check_word(supervisor, parts[part].items[i], part, err);
	if (status < 0 || check_run(supervisor, &next.network, err) < 0 ||
	    brokers_check(supervisor->parts.brokers, supervisor->plan, &next.network, err) < 0 ||
	    prepare(supervisor, err) < 0)
		return err->code;
	return commit(sandbox, &recipe, &next, notices, err);
}

static int describe(const struct updatable *sandbox, int fd, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	const struct plan *plan = sandbox->supervisor->plan;
	const struct strings parts[DESCRIPTION_PART_COUNT] = {
		[DESCRIPTION_OPTIONS] = sandbox->recipe->words,
		[DESCRIPTION_WORKSPACE] = { (const char *[]){ plan->workspace },
					    plan->workspace != NULL },
		[DESCRIPTION_COMMAND] = { (const char *[]){
						  watcher_client_label(&pool, &plan->command) },
					  1 },
		[DESCRIPTION_PORTS] = ports_list(sandbox->supervisor, &pool),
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
