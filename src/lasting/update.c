#include "lasting/update.h"

#include <unistd.h>

#include "base/console.h"
#include "base/fd.h"
#include "base/lists.h"
#include "lasting/control.h"
#include "net/rules/decide.h"
#include "plan/stages.h"
#include "policy/options.h"
#include "policy/paths.h"

/* What is stored depends on these. */
static const char *const FIXED[] = { "workspace", "no-workspace", "cow",     "cow-copy",
				     "name",      "image",        "sudo",    "setup",
				     "result",    "config",       "profile", "isolation",
				     "from",      "user",         "cwd",     NULL };

static int check_word(const struct recipe *recipe, const char *word, struct error *err)
{
	const struct option_spec *option = recipe_option(word);
	if (!option || listed(FIXED, option->name))
		return refuse_as(err, ERROR_USAGE,
				 "%.*s can't be changed in a sandbox that exists. Create another",
				 (int)strcspn(word, "="), word);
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

/* A secret opens all of a host that no rule names, so taking a narrow rule away would widen it. */
static int check_removals(const struct network_policy *old, const struct network_policy *new,
			  struct error *err)
{
	for (size_t i = 0; i < old->secret_count; i++) {
		struct target target = old->secrets[i].target;
		target.port = target.port ?: PORT_HTTPS;
		struct decision before = decide_connection(old, &target),
				after = decide_connection(new, &target);
		bool was_open = before.ruling == RULING_ALLOWED && !before.rule->path.exact;
		if (before.ruling != RULING_DENIED && !was_open && after.ruling == RULING_ALLOWED &&
		    same(after.rule->origin, "--secret"))
			return refuse_as(
				err, ERROR_USAGE,
				"without that rule, --secret would allow every request to %s. To close it: --deny %s. To open it: --allow %s",
				target.host.name, target.host.name, after.rule->text);
	}
	return 0;
}

int update_recipe(struct pool *pool, const char *name, struct recipe *recipe,
		  const struct strings *parts, struct policy *policy, struct error *err)
{
	for (size_t part = 0; part < UPDATE_PART_COUNT; part++)
		for (size_t i = 0; i < parts[part].count; i++)
			if (check_word(recipe, parts[part].items[i], err) < 0)
				return err->code;
	const struct recipe old = *recipe;
	if (recipe_change(pool, recipe, &parts[UPDATE_ADDED], &parts[UPDATE_REMOVED], err) < 0)
		return error_advise(err, "To see those that it has: hutch update %s", name);
	if (recipe_parse(recipe, policy, err) < 0)
		return err->code;

	/* Options that can't be read any more allowed nothing, and must be open to mending. */
	struct policy before = { 0 };
	int status = recipe_parse(&old, &before, &(struct error){ 0 }) < 0
			     ? 0
			     : check_removals(&before.network, &policy->network, err);
	policy_free(&before);
	return status;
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
	int status = update_recipe(&layer->pool, layer->name, &recipe, parts, &policy, err);
	if (status == 0 && parts[UPDATE_ADDED].count > 0)
		status = try_grants(&recipe, &policy, err);
	if (status == 0)
		status = recipe_save(layer, &recipe, err);
	policy_free(&policy);
	return status;
}

const char *update_shared_path(const char *word)
{
	return after_prefix(word, "--read=") ?: after_prefix(word, "--write=");
}

/* The sandbox's current folder may not be ours. */
static int make_paths_absolute(struct pool *pool, const struct strings *words, struct strings *made,
			       struct error *err)
{
	for (size_t i = 0; i < words->count; i++) {
		const char *word = words->items[i], *given = update_shared_path(word), *path;
		if (given && paths_absolute(pool, given, &path, err) < 0)
			return err->code;
		strings_add(pool, made,
			    given ? pool_printf(pool, "%.*s%s", (int)(given - word), word, path)
				  : word);
	}
	return pool_check(pool, err);
}

int update_request(const struct layer *layer, int fd, const struct strings *parts,
		   struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings sent[UPDATE_PART_COUNT] = { [UPDATE_REMOVED] = parts[UPDATE_REMOVED] };
	if (make_paths_absolute(&pool, &parts[UPDATE_ADDED], &sent[UPDATE_ADDED], err) < 0)
		return err->code;
	AUTO_CLOSE int lists_fd = lists_write(sent, UPDATE_PART_COUNT);
	if (lists_fd < 0)
		return fail(err, lists_fd, "write the new options");
	struct server_message request = { TO_SERVER_UPDATE, .update = { lists_fd } }, answer;
	int status = control_ask(layer, fd, &request, CLIENT_AWAITS_DONE, &answer, err);
	while (status == 0 && answer.kind == FROM_SERVER_NOTICE) {
		console_say(answer.notice.text);
		status = control_ask(layer, fd, NULL, CLIENT_AWAITS_DONE, &answer, err);
	}
	return status;
}

int lasting_update(struct layer *layer, const struct strings *parts, struct error *err)
{
	AUTO_CLOSE int fd = control_connect(layer, err);
	if (fd < 0)
		return fd == -ECONNREFUSED ? update_stopped(layer, parts, err) : fd;
	return update_request(layer, fd, parts, err);
}
