/* The subcommands for lasting sandboxes, apart from exec. Each takes the sandbox's name first. */
#include <stdio.h>

#include "base/fd.h"
#include "base/json_output.h"
#include "front/cli/cli.h"
#include "lasting/control.h"
#include "lasting/control_run.h"
#include "lasting/copy.h"
#include "lasting/start.h"
#include "lasting/update.h"
#include "policy/definition/load.h"
#include "policy/name.h"
#include "policy/paths.h"
#include "store/recipe.h"

static int finish(int status, const struct error *err)
{
	return console_finish_output(status < 0 ? console_refuse(err) : 0);
}

static int check_name(const char *const *words, struct error *err)
{
	if (!words[0] || words[0][0] == '-')
		return refuse_as(err, ERROR_USAGE,
				 "the sandbox's name comes first. See: hutch help %s", words[-1]);
	return name_check(words[0], err);
}

int cli_check_name(const char *const *words, struct error *err)
{
	return check_name(words, err) ?: run_refuse_name(words[0], err);
}

static int create(struct policy *policy, const char *const *words, struct error *err)
{
	struct front_switches front = { .is_lasting = true };
	if (cli_check_name(words, err) < 0 || definition_load(policy, words + 1, &front, err) < 0 ||
	    tier_check_lasting(policy->tier, err) < 0)
		return err->code;
	if (policy->command.count > 0)
		return refuse_as(err, ERROR_USAGE,
				 "create takes no command. Afterwards: hutch exec %s -- COMMAND",
				 words[0]);
	for (size_t i = 0; i < policy->notices.count; i++)
		console_say(policy->notices.items[i]);
	struct lasting_request request = { paths_store(&policy->pool), words[0], console_say };
	return lasting_create(&request, policy, err);
}

int cli_create(const char *const *words)
{
	struct policy policy = { 0 };
	struct error err;
	int status = create(&policy, words, &err);
	policy_free(&policy);
	return finish(status, &err);
}

/* Only a lasting sandbox has a recipe. */
static int find_lasting(struct layer *layer, const char *name, struct recipe *recipe,
			struct error *err)
{
	if (run_refuse_name(name, err) < 0 ||
	    layer_find(layer, paths_store(&layer->pool), name, false, err) < 0)
		return err->code;
	return recipe_load(layer, recipe, err);
}

/* One that runs can be halted even if its recipe is damaged. */
static int find_to_halt(struct layer *layer, const char *name, struct error *err)
{
	int status = find_lasting(layer, name, &(struct recipe){ 0 }, err);
	return status < 0 && layer->fd >= 0 && control_is_running(layer) ? 0 : status;
}

/* A run that is suspended would make the change only later, so it must answer first. */
static int find_run(struct layer *layer, const char *name, struct recipe *recipe, struct error *err)
{
	struct strings parts[DESCRIPTION_PART_COUNT] = { 0 };
	int status = run_describe(&layer->pool, name, parts, err);
	layer->name = name;
	recipe->words = parts[DESCRIPTION_OPTIONS];
	return status;
}

static int start(const char *name, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	return run_refuse_name(name, err)
		       ?: lasting_start(&(struct lasting_request){ paths_store(&pool), name,
								   console_say },
					err);
}

static int stop(const char *name, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	int status = find_run(&layer, name, &(struct recipe){ 0 }, err);
	bool is_run = status != -ECONNREFUSED;
	if (is_run ? status < 0 : find_to_halt(&layer, name, err) < 0)
		return err->code;
	struct result result = { 0 };
	status = is_run ? control_stop_at(&layer, run_connect(name), &result, err)
			: control_stop(&layer, &result, err);
	result_tell(&result);
	result_free(&result);
	return status;
}

static int pause_one(const char *name, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	return find_to_halt(&layer, name, err) ?: control_suspend(&layer, true, err);
}

/* One that fails doesn't hold up the others. */
static int for_each_name(const char *const *words, int (*act)(const char *name, struct error *err))
{
	struct error err;
	int status = 0;
	if (check_name(words, &err) < 0)
		return console_refuse(&err);
	for (const char *const *name = words; *name; name++)
		if ((*name)[0] == '-' &&
		    refuse_as(&err, ERROR_USAGE,
			      "%s takes no options, only names. See: hutch help %s", words[-1],
			      words[-1]))
			return console_refuse(&err);
	for (; *words; words++)
		if (act(*words, &err) < 0)
			status = console_refuse(&err);
	return status;
}

int cli_start(const char *const *words)
{
	return for_each_name(words, start);
}

int cli_pause(const char *const *words)
{
	return for_each_name(words, pause_one);
}

int cli_stop(const char *const *words)
{
	return for_each_name(words, stop);
}

static int read_changes(struct pool *pool, const char *const *words,
			struct strings lists[UPDATE_PART_COUNT], struct error *err)
{
	struct strings typed[UPDATE_PART_COUNT] = { 0 };
	for (enum update_part part = UPDATE_ADDED; *words; words++)
		if (same(*words, "--remove"))
			part = UPDATE_REMOVED;
		else
			strings_add(pool, &typed[part], *words);
	for (size_t part = 0; part < UPDATE_PART_COUNT; part++) {
		struct command_line line = { 0 };
		if (typed[part].count > 0 &&
		    options_split(pool, typed[part].items, &(struct front_switches){ 0 }, &line,
				  err) < 0)
			return err->code;
		if (line.command.count > 0)
			return refuse_as(err, ERROR_USAGE,
					 "'%.64s' is not an option. See: hutch help update",
					 line.command.items[0]);
		for (const struct setting *one = line.settings.items;
		     one < line.settings.items + line.settings.count; one++)
			strings_add(pool, &lists[one->is_off ? UPDATE_REMOVED : part],
				    pool_printf(pool, "--%s%s%s", one->option->name,
						one->option->argument ? "=" : "", one->value));
	}
	return pool_check(pool, err);
}

/* The value of a variable may be a secret. */
static struct strings list_options(struct pool *pool, const struct recipe *recipe)
{
	struct strings options = { 0 };
	for (size_t i = 0; i < recipe->words.count; i++) {
		const char *word = recipe->words.items[i], *variable = after_prefix(word, "--env=");
		if (variable)
			word = pool_printf(pool, "--env=%.*s", (int)strcspn(variable, "="),
					   variable);
		strings_add(pool, &options, word);
	}
	return options;
}

static int show_sandbox(struct layer *layer, const struct recipe *recipe, bool as_json)
{
	struct error err;
	const struct strings options = list_options(&layer->pool, recipe);
	if (!as_json) {
		for (size_t i = 0; i < options.count; i++)
			console_print("%s", options.items[i]);
		return finish(pool_check(&layer->pool, &err), &err);
	}
	bool is_run = layer->fd < 0;
	if (!is_run && layer_load(layer, &err) < 0)
		return console_refuse(&err);
	const char *method = layer->is_copy ? "copy" : "overlay";

	/* clang-format off */
	return json_print(json_pack("{si so ss ss?}",
		"version", JSON_FORMAT_VERSION,
		"options", json_printable_list(&options),
		"state", is_run ? "running" : control_state(layer),
		"method", layer->root_count > 0 ? method : NULL), 0);
	/* clang-format on */
}

int cli_update(const char *const *words)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct strings lists[UPDATE_PART_COUNT] = { 0 };
	struct recipe recipe = { 0 };
	struct error err;
	if (check_name(words, &err) < 0)
		return console_refuse(&err);
	bool as_json = words[1] && same(words[1], "--json") && !words[2];
	if (!as_json && read_changes(&layer.pool, words + 1, lists, &err) < 0)
		return console_refuse(&err);
	int status = find_run(&layer, words[0], &recipe, &err);
	bool is_run = status != -ECONNREFUSED;
	if (is_run ? status < 0 : find_lasting(&layer, words[0], &recipe, &err) < 0)
		return console_refuse(&err);
	if (as_json || !words[1])
		return show_sandbox(&layer, &recipe, as_json);
	if (!is_run)
		return finish(lasting_update(&layer, lists, &err), &err);

	AUTO_CLOSE int fd = run_connect(words[0]);
	status = fd < 0 ? fd : update_request(&layer, fd, lists, &err);
	if (fd < 0 || status == -ECONNREFUSED)
		refuse_as(&err, ERROR_STOPPED, "the run '%s' has ended", words[0]);
	return finish(status, &err);
}

/* Returns the PATH of NAME:PATH, or NULL for a path on the host. */
static const char *path_inside(const char *word)
{
	size_t size = strspn(word, NAME_LETTERS) > 0 ? strspn(word, NAME_LETTERS "._-") : 0;
	return size > 0 && word[size] == ':' ? word + size + 1 : NULL;
}

int cli_cp(const char *const *words)
{
	struct error err;
	if (!words[0] || !words[1] || words[2] ||
	    !path_inside(words[0]) == !path_inside(words[1])) {
		refuse_as(
			&err, ERROR_USAGE,
			"give two paths, one of them as NAME:PATH. Folders are copied whole. See: hutch help cp");
		return console_refuse(&err);
	}
	if (listed(words, "-")) {
		refuse_as(&err, ERROR_USAGE,
			  "cp takes no stream. Use: hutch exec NAME -- cat PATH");
		return console_refuse(&err);
	}
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	bool goes_in = path_inside(words[1]);
	const char *name = pool_copy(&layer.pool, words[goes_in], strcspn(words[goes_in], ":"));
	if (find_lasting(&layer, name, &(struct recipe){ 0 }, &err) < 0)
		return console_refuse(&err);
	int status =
		lasting_copy(&layer, path_inside(words[goes_in]), words[!goes_in], goes_in, &err);
	if (status > 0)
		console_say(err.text);
	return finish(status, &err);
}
