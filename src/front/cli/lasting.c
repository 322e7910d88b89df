/* The subcommands for lasting sandboxes, apart from exec. Each takes the sandbox's name first. */
#include <stdio.h>

#include "front/cli/cli.h"
#include "lasting/control.h"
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

int cli_check_name(const char *const *words, struct error *err)
{
	if (!words[0] || words[0][0] == '-')
		return refuse(err, "the sandbox's name comes first. See: hutch help %s", words[-1]);
	return name_check(words[0], err);
}

static int create(struct policy *policy, const char *const *words, struct error *err)
{
	struct front_switches front = { .is_lasting = true };
	if (cli_check_name(words, err) < 0 || definition_load(policy, words + 1, &front, err) < 0 ||
	    tier_check_lasting(policy->tier, err) < 0)
		return err->code;
	if (policy->command.count > 0)
		return refuse(err, "create takes no command. Afterwards: hutch exec %s -- COMMAND",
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

static int start(const char *store, const char *name, struct error *err)
{
	return lasting_start(&(struct lasting_request){ store, name, console_say }, err);
}

static int stop(const char *store, const char *name, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct result result = { 0 };
	int status = layer_find(&layer, store, name, false, err) ?: recipe_load(&layer, &(struct recipe){ 0 }, err)
		?: control_stop(&layer, &result, err);
	result_tell(&result);
	result_free(&result);
	return status;
}

/* One that fails doesn't hold up the others. */
static int for_each_name(const char *const *words,
			 int (*act)(const char *store, const char *name, struct error *err))
{
	AUTO_POOL struct pool pool = { 0 };
	struct error err;
	int status = 0;
	if (cli_check_name(words, &err) < 0)
		return console_refuse(&err);
	for (const char *const *name = words; *name; name++)
		if ((*name)[0] == '-' &&
		    refuse(&err, "%s takes no options, only names. See: hutch help %s", words[-1],
			   words[-1]))
			return console_refuse(&err);
	for (; *words; words++)
		if (act(paths_store(&pool), *words, &err) < 0)
			status = console_refuse(&err);
	return status;
}

int cli_start(const char *const *words)
{
	return for_each_name(words, start);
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
			return refuse(err, "'%.64s' is not an option. See: hutch help update",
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
static void print_options(const struct recipe *recipe)
{
	for (size_t i = 0; i < recipe->words.count; i++) {
		const char *word = recipe->words.items[i], *variable = after_prefix(word, "--env=");
		console_print(
			"%.*s",
			(int)(variable ? strlen("--env=") + strcspn(variable, "=") : strlen(word)),
			word);
	}
}

int cli_update(const char *const *words)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct strings lists[UPDATE_PART_COUNT] = { 0 };
	struct recipe recipe = { 0 };
	struct error err;
	int status = cli_check_name(words, &err) ?: read_changes(&layer.pool, words + 1, lists, &err)
		?: layer_find(&layer, paths_store(&layer.pool), words[0], false, &err) ?: recipe_load(&layer, &recipe, &err);
	if (status == 0 && !words[1])
		print_options(&recipe);
	else if (status == 0)
		status = lasting_update(&layer, &lists[UPDATE_ADDED], &lists[UPDATE_REMOVED], &err);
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
		refuse(&err,
		       "give two paths, one of them as NAME:PATH. Folders are copied whole. See: hutch help cp");
		return console_refuse(&err);
	}
	if (listed(words, "-")) {
		refuse(&err, "cp takes no stream. Use: hutch exec NAME -- cat PATH");
		return console_refuse(&err);
	}
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	bool goes_in = path_inside(words[1]);
	const char *name = pool_copy(&layer.pool, words[goes_in], strcspn(words[goes_in], ":"));
	int status = layer_find(&layer, paths_store(&layer.pool), name, false, &err) ?: recipe_load(&layer, &(struct recipe){ 0 }, &err)
		?: lasting_copy(&layer, path_inside(words[goes_in]), words[!goes_in], goes_in, &err);
	if (status > 0)
		console_say(err.text);
	return finish(status, &err);
}
