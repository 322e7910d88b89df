#include "lasting/update.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/lists.h"
#include "lasting/server.h"
#include "net/brokers.h"
#include "net/plan.h"
#include "plan/core/tier.h"
#include "plan/stages.h"
#include "policy/options.h"
#include "policy/paths.h"

static const char *const LIVE[] = { "allow", "deny", "add-host", "publish", NULL };

/* What is stored depends on these. */
static const char *const FIXED[] = { "workspace", "no-workspace", "cow",   "cow-copy", "name",
				     "image",     "sudo",         "setup", "result",   "config",
				     "profile",   "isolation",    NULL };

static int check_word(const struct layer *layer, const struct recipe *recipe, const char *word,
		      bool is_running, struct error *err)
{
	const struct option_spec *option = recipe_option(word);
	if (!option || listed(FIXED, option->name))
		return refuse_as(err, ERROR_USAGE,
				 "%.*s can't be changed in a sandbox that exists. Create another",
				 (int)strcspn(word, "="), word);
	if (is_running && !listed(LIVE, option->name))
		return refuse_as(
			err, ERROR_USAGE,
			"--%s can't be changed while the sandbox runs, as --allow, --deny, --add-host and --publish can. First: hutch stop %s",
			option->name, layer->name);
	AUTO_POOL struct pool pool = { 0 };
	const char *value = strchr(word, '=');
	bool is_path = option->value == VALUE_PATH || option->value == VALUE_GRANT ||
		       option->value == VALUE_PATTERN;
	if (is_path && value &&
	    (paths_is_stream(value + 1) ||
	     (!strchr("/~", value[1]) && !same(paths_cwd(&pool) ?: "", recipe->folder))))
		return refuse_as(err, ERROR_USAGE,
				 "%s: give a file's full path, since the sandbox starts in %s",
				 word, recipe->folder);
	return 0;
}

static int change(struct layer *layer, struct recipe *recipe, const struct strings *parts,
		  bool is_running, struct policy *policy, struct error *err)
{
	for (size_t part = 0; part < UPDATE_PART_COUNT; part++)
		for (size_t i = 0; i < parts[part].count; i++)
			if (check_word(layer, recipe, parts[part].items[i], is_running, err) < 0)
				return err->code;
	return recipe_change(&layer->pool, recipe, &parts[UPDATE_ADDED], &parts[UPDATE_REMOVED],
			     err)
		       ?: recipe_parse(recipe, policy, err);
}

/* The policy's network rules are the one thing under a frozen plan that changes. */
static int apply(struct server *server, const struct network_policy *network, struct error *err)
{
	struct supervisor *supervisor = &server->supervisor;
	const struct tier_operations *tier = supervisor->plan->tier.operations;
	if (plan_check_rules(supervisor->plan, network, err) < 0)
		return err->code;
	server->policy.network = *network;
	if (brokers_update(supervisor->parts.brokers, supervisor->handles.user_namespace_fd,
			   supervisor->handles.scratch_fd, err) < 0)
		return err->code;
	return tier->update ? tier->update(supervisor, err) : 0;
}

int update_running(struct server *server, int lists_fd, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings parts[UPDATE_PART_COUNT] = { 0 };
	int status = lists_read(&pool, lists_fd, parts, UPDATE_PART_COUNT);
	if (status < 0)
		return fail(err, status, "read the new options");

	/* The old rules stay in the pool, since the plan may still point to them. */
	struct recipe recipe = server->recipe;
	struct policy next = { .pool = server->policy.pool };
	status = change(server->layer, &recipe, parts, true, &next, err);
	server->policy.pool = next.pool;
	if (status < 0)
		return status;
	struct network_policy before = server->policy.network;
	if (apply(server, &next.network, err) < 0 || recipe_save(server->layer, &recipe, err) < 0) {
		if (apply(server, &before, &(struct error){ 0 }) < 0)
			supervisor_stop(&server->supervisor, SUPERVISOR_STOP_GRACE_MS);
		return err->code;
	}
	server->recipe = recipe;
	refresh_rewrite_guide(&server->supervisor);
	for (size_t part = 0; part < UPDATE_PART_COUNT; part++)
		for (size_t i = 0; i < parts[part].count; i++)
			findings_log_line(server, "update", "%s %s",
					  part == UPDATE_ADDED ? "added" : "removed",
					  parts[part].items[i]);
	return 0;
}

/* Finds the grants as the next start would. A variable need only be set by then. */
static int try_grants(const struct recipe *recipe, const struct policy *policy, struct error *err)
{
	struct plan plan;
	if (chdir(recipe->folder) < 0)
		return 0;
	int status = plan_begin(&plan, policy, err);
	plan_free(&plan);
	return status;
}

static int update_stopped(struct layer *layer, const struct strings *parts, struct error *err)
{
	struct recipe recipe;
	if (layer_lock(layer, LAYER_TIMEOUT_MS, err) < 0 || recipe_load(layer, &recipe, err) < 0)
		return err->code;
	struct policy policy = { 0 };
	int status = change(layer, &recipe, parts, false, &policy, err);
	if (status == 0 && parts[UPDATE_ADDED].count > 0)
		status = try_grants(&recipe, &policy, err);
	if (status == 0)
		status = recipe_save(layer, &recipe, err);
	policy_free(&policy);
	return status;
}

int lasting_update(struct layer *layer, const struct strings *added, const struct strings *removed,
		   struct error *err)
{
	const struct strings parts[] = { [UPDATE_ADDED] = *added, [UPDATE_REMOVED] = *removed };
	AUTO_CLOSE int fd = control_connect(layer, err);
	if (fd < 0)
		return fd == -ECONNREFUSED ? update_stopped(layer, parts, err) : fd;
	AUTO_CLOSE int lists_fd = lists_write(parts, COUNT_OF(parts));
	if (lists_fd < 0)
		return fail(err, lists_fd, "write the new options");
	struct server_message request = { TO_SERVER_UPDATE, .update = { lists_fd } }, answer;
	return control_ask(layer, fd, &request, CLIENT_AWAITS_DONE, &answer, err);
}
