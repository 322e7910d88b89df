/* `hutch explain`: the plan as JSON, and the same document laid out for people. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/json_output.h"
#include "base/path.h"
#include "front/cli/cli.h"
#include "front/cli/explain_definition.h"
#include "front/cli/explain_network.h"
#include "front/cli/explain_reach.h"
#include "init/landlock.h"
#include "plan/exposure.h"
#include "plan/reach.h"
#include "plan/stages.h"
#include "policy/definition/load.h"
#include "policy/definition/profile.h"
#include "policy/name.h"
#include "policy/options.h"
#include "policy/paths.h"
#include "store/recipe.h"
#include "supervisor/limits/disk.h"
#include "supervisor/limits/limits.h"

/* It begins as the source of --from has it, and takes the run's writes. */
static bool is_from_source(const struct plan *plan, const struct step *step)
{
	return plan->lasting.passing &&
	       (step->kind == STEP_KEPT || (step->kind == STEP_STACK && step->writable));
}

static const char *shown_source(const struct plan *plan, const struct step *step)
{
	if (is_from_source(plan, step))
		return plan->policy->from;
	if (step->kind == STEP_STACK)
		return plan->policy->image;
	if (step_has_underlay(step))
		return step->path;
	return step->kind == STEP_PRIVATE ? NULL : step->source;
}

static json_t *paths_json(const struct plan *plan)
{
	json_t *paths = json_array();
	for (size_t i = 0; i < plan->layout.count; i++) {
		const struct step *step = &plan->layout.steps[i];
		const char *access = is_from_source(plan, step) ? "copy" : step_access_name(step);
		if (!access)
			continue;
		json_array_append_new(paths,
				      json_pack("{so ss so ss}", "path", json_printable(step->path),
						"access", access, "source",
						json_printable(shown_source(plan, step)), "origin",
						step->origin.label));
	}
	return paths;
}

/* Names alone: values may be secrets, and this output gets pasted into bug reports. */
static json_t *environment_json(struct plan *plan)
{
	struct strings names = { 0 };
	for (size_t i = 0; i < plan->env.count; i++)
		strings_add(&plan->pool, &names,
			    pool_copy(&plan->pool, plan->env.items[i],
				      strcspn(plan->env.items[i], "=")));
	return json_printable_list(&names);
}

static json_t *limit_json(const char *value, enum enforcement by, bool is_default)
{
	return json_pack("{ss ss ss}", "value", value, "enforced", enforcement_name(by), "origin",
			 is_default ? "default" : "flag");
}

static const char *limit_text(struct plan *plan, const struct limits *limits, enum limit limit)
{
	uint64_t value = limits->values[limit];
	if (limit == LIMIT_DISK && value == 0 && limits->by[limit] == ENFORCED_BY_SUPERVISION)
		return pool_printf(&plan->pool, "all but a reserve of up to %s",
				   units_format(UNIT_BYTES, DISK_RESERVE_BYTES_MAX).text);
	return pool_string(
		&plan->pool,
		units_format(option_for_limit(limit)->unit, value ?: plan->layout.temp_bytes).text);
}

static json_t *limits_json(struct plan *plan, const struct limits *limits)
{
	json_t *all = json_object();
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		const struct option_spec *option = option_for_limit(limit);
		if (limits->by[limit] != ENFORCED_NOT)
			json_object_set_new(all, option->name,
					    limit_json(limit_text(plan, limits, limit),
						       limits->by[limit],
						       !policy_limits(plan->policy, limit)));
	}
	if (plan->layout.temp_bytes > 0 && !limits->values[LIMIT_DISK])
		json_object_set_new(
			all, "temp",
			limit_json(units_format(UNIT_BYTES, plan->layout.temp_bytes).text,
				   ENFORCED_BY_KERNEL, true));
	return all;
}

static json_t *gaps_json(struct plan *plan, const struct limits *limits, int abi)
{
	struct pool *pool = &plan->pool;
	struct strings gaps = { 0 };
	if (abi < LANDLOCK_ABI_SOCKETS && policy_tier(plan->policy)->has_namespaces)
		strings_add(pool, &gaps, landlock_gap());
	if (plan->policy->limits[LIMIT_MEMORY] == LIMIT_DEFAULT &&
	    limits->by[LIMIT_MEMORY] == ENFORCED_BY_SUPERVISION)
		strings_add(
			pool, &gaps,
			"no cgroup is available, so --memory is enforced by supervision, which can overshoot");
	const char *supervised = limits_supervision_notice(limits, pool);
	if (supervised)
		strings_add(pool, &gaps, supervised);
	plan_list_exposure(pool, plan, &gaps);
	for (size_t i = 0; i < plan->notices.count; i++)
		strings_add(pool, &gaps, plan->notices.items[i]);
	return json_printable_list(&gaps);
}

static json_t *plan_json(struct plan *plan, const struct limits *limits)
{
	int abi = landlock_abi();
	struct strings layers = plan_list_layers(&plan->pool, plan, abi, false);

	/* clang-format off */
	return json_pack("{si so so s{so sI sI} so so so so si so}",
		"version", JSON_FORMAT_VERSION,
		"workspace", json_printable(plan->workspace),
		"directory", json_printable(plan->directory),
		"user", "name", json_printable(plan->user), "uid", (json_int_t)plan->identity.uid,
			"host_uid", (json_int_t)plan->identity.host_uid,
		"paths", paths_json(plan),
		"environment", environment_json(plan),
		"limits", limits_json(plan, limits),
		"layers", json_printable_list(&layers),
		"landlock_abi", abi,
		"gaps", gaps_json(plan, limits, abi));
	/* clang-format on */
}

/* Prints one word of a list that wraps. Returns the column that it ends in. */
static int print_wrapped(const char *word, int column)
{
	if (column > 0 && column + 1 + (int)strlen(word) > 80)
		column = printf("\n") - 1;
	return column + printf("%s%s", column > 0 ? " " : "  ", word);
}

static void print_words(const char *heading, const json_t *words)
{
	printf("\n%s\n", heading);
	int column = 0;
	for (size_t i = 0; i < json_array_size(words); i++)
		column = print_wrapped(json_string_value(json_array_get(words, i)), column);
	printf("\n");
}

static void print_paths(const json_t *paths)
{
	AUTO_POOL struct pool pool = { 0 };
	printf("\nFiles\n");
	for (size_t i = 0; i < json_array_size(paths); i++) {
		const json_t *entry = json_array_get(paths, i);
		const char *path = json_text(entry, "path"), *source = json_text(entry, "source");
		bool moved = source[0] && !same(source, path);
		if (!same(json_text(entry, "origin"), "system") ||
		    same(json_text(entry, "access"), "private"))
			printf("  %-10s %s%s%s  (%s%s)\n", json_text(entry, "access"), path,
			       moved ? ", from " : "", moved ? source : "",
			       json_text(entry, "origin"), explain_definition_suffix(&pool, entry));
	}

	printf("\nSystem files, read-only\n");
	int column = 0;
	for (size_t i = 0; i < json_array_size(paths); i++) {
		const json_t *entry = json_array_get(paths, i);
		if (same(json_text(entry, "origin"), "system") &&
		    !same(json_text(entry, "access"), "private"))
			column = print_wrapped(json_text(entry, "path"), column);
	}
	printf("\n");
}

static void print_plan(json_t *document)
{
	const json_t *user = json_object_get(document, "user");
	if (json_text(document, "sandbox")[0])
		printf("This is the lasting sandbox '%s'.\n", json_text(document, "sandbox"));
	printf("The command starts in %s as %s (uid %lld on the host).\n",
	       json_text(document, "directory"), json_text(user, "name"),
	       json_whole(user, "host_uid"));
	explain_definition_print(document);
	explain_network_print(document);
	print_paths(json_object_get(document, "paths"));
	print_words("Environment", json_object_get(document, "environment"));

	printf("\nLimits\n");
	const char *name;
	json_t *limit;
	json_object_foreach (json_object_get(document, "limits"), name, limit)
		printf("  %-10s %-8s (%s, %s)\n", name, json_text(limit, "value"),
		       json_text(limit, "origin"), json_text(limit, "enforced"));
	print_words("Layers", json_object_get(document, "layers"));

	const json_t *gaps = json_object_get(document, "gaps");
	for (size_t i = 0; i < json_array_size(gaps); i++)
		printf("%s  %s\n", i == 0 ? "\nGaps\n" : "",
		       json_string_value(json_array_get(gaps, i)));
}

/* A run would lie on a saved state of the source. To save one could pause or restart that. */
static int plan_on_source(struct plan *plan, struct layer *source, struct error *err)
{
	if (layer_open_state(source, paths_store(&plan->pool), plan->policy->from, err) < 0)
		return error_prefix(err, "--from %s", plan->policy->from);
	plan->lasting.passing = path_join(&plan->pool, source->path, source->place);
	plan->lasting.sealed = &source->sealed;
	return 0;
}

/* `lasting` is NULL for a run. */
static int explain(const struct policy *policy, const struct layer *lasting,
		   const struct questions *questions, bool as_json)
{
	bool is_whole = !questions_are_asked(questions);
	AUTO_LAYER struct layer source = LAYER_CLOSED;
	struct plan plan;
	struct limits limits = { 0 };
	struct error err;
	int status = plan_begin(&plan, policy, &err);
	if (lasting) {
		plan.lasting.folder = path_join(&plan.pool, lasting->path, LAYER_DATA);
		plan.lasting.sealed = &lasting->sealed;
	}
	if (status == 0 && policy->from)
		status = plan_on_source(&plan, &source, &err);
	if (status == 0)
		status = plan_base(&plan, &err) ?: plan_complete(&plan, &err);

	/* Only making the cgroup shows who would enforce what. */
	if (status == 0 && is_whole) {
		limits_init(&limits, &plan);
		status = limits_open(&limits, &err);
	}
	json_t *document = NULL;
	if (status == 0)
		document =
			is_whole ? plan_json(&plan, &limits) : questions_answer(questions, &plan);
	if (document)
		json_object_set_new(document, "sandbox",
				    json_printable(lasting ? lasting->name : NULL));
	if (document && is_whole) {
		explain_network_add(document, &plan);
		explain_definition_add(document, &plan);
	}
	limits_close(&limits);
	plan_free(&plan);
	if (status < 0)
		return console_refuse(&err);
	if (as_json || (!is_whole && questions->as_json) || !document)
		return json_print(document, 0);

	if (is_whole)
		print_plan(document);
	else
		questions_print(document);
	json_decref(document);
	return console_finish_output(0);
}

/* Its options are relative to the folder that it was created in. */
static int load_sandbox(struct layer *layer, struct policy *policy, struct error *err)
{
	struct recipe recipe;
	if (recipe_load(layer, &recipe, err) < 0 || recipe_parse(&recipe, policy, err) < 0)
		return err->code;
	policy->name = policy->cow ? layer->name : NULL;
	AUTO_CLOSE int fd = open_exact(AT_FDCWD, recipe.folder, O_PATH | O_DIRECTORY);
	if (fd < 0 && policy->no_workspace)
		fd = open_exact(AT_FDCWD, "/", O_PATH | O_DIRECTORY);
	if (fd < 0 || fchdir(fd) < 0)
		return fail(err, fd < 0 ? fd : -errno, "enter %s, where the sandbox was created",
			    recipe.folder);

	/* The shell that started it had the secrets. This one need not, since no value is shown. */
	for (size_t i = 0; i < policy->network.secret_count; i++)
		if (setenv(policy->network.secrets[i].variable, "value not needed", true) < 0)
			return fail(err, -errno, "set a variable");
	return 0;
}

static int explain_sandbox(struct layer *layer, const struct questions *questions, bool as_json)
{
	struct policy policy = { 0 };
	struct error err;
	int status = load_sandbox(layer, &policy, &err) < 0 || layer_load(layer, &err) < 0
			     ? console_refuse(&err)
			     : explain(&policy, layer, questions, as_json);
	policy_free(&policy);
	return status;
}

static int explain_run(const char *const *words, const struct questions *questions, bool as_json)
{
	struct policy policy = { 0 };
	struct front_switches front = { .takes_json = true, .json = as_json };
	struct error err;
	int status = definition_load(&policy, words, &front, &err);
	for (size_t i = 0; i < policy.notices.count; i++)
		console_say(policy.notices.items[i]);

	status = status < 0 ? console_refuse(&err) : explain(&policy, NULL, questions, front.json);
	policy_free(&policy);
	return status;
}

/* `word` was taken for a name or a command. Passes `status` on. */
static int hint_at_path(const char *word, int status)
{
	struct stat st;
	bool exists = stat(word, &st) == 0;
	if (exists ? !S_ISREG(st.st_mode) || !(st.st_mode & S_IXUSR) : strpbrk(word, "./") == word)
		console_say("that is not a program. To ask about a file, put --path before it");
	return status;
}

/* A name by itself is a sandbox's or a profile's. With options or arguments, it is a command. */
static int explain_words(const char *const *words, const struct questions *questions)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct front_switches front = { .takes_json = true };
	struct command_line line = { 0 };
	struct error err;
	if (options_split(&layer.pool, words, &front, &line, &err) < 0 || line.has_dashes ||
	    line.command.count == 0)
		return explain_run(words, questions, false);

	const char *name = line.command.items[0], *next = line.command.items[1];
	if (name_check(name, &err) < 0)
		return hint_at_path(name, explain_run(words, questions, false));

	/* To take it as hutch's would show a sandbox that the same words don't get from `run`. */
	const char *flag = next ? pool_copy(&layer.pool, next, strcspn(next, "=")) : "";
	if (after_prefix(flag, "--") && option_find(flag + strlen("--"))) {
		refuse_as(
			&err, ERROR_USAGE,
			"%s would be an argument of %s, as it is for hutch run. Put options before the name: hutch explain %s ... %s",
			flag, name, flag, name);
		if (questions_are_asked(questions))
			return console_refuse(&err);
		console_say(err.text);
	}
	bool ends_in_json = next && line.command.count == 2 && same(next, "--json");
	bool is_alone = line.settings.count == 0 && (!next || ends_in_json);
	int status = layer_find(&layer, paths_store(&layer.pool), name, false, &err);
	if (status == 0 && is_alone)
		return explain_sandbox(&layer, questions, front.json || ends_in_json);

	struct source profile = { 0 };
	if (profile_read(&layer.pool, name, &profile, &(struct error){ 0 }) < 0 || profile.name ||
	    (status < 0 && !is_alone))
		return explain_run(words, questions, ends_in_json);
	if (status == 0)
		refuse_as(&err, ERROR_USAGE,
			  "'%s' is a sandbox, which has its own options: give its name alone",
			  name);
	else if (status == -ENOENT)
		refuse_as(&err, ERROR_NOT_FOUND,
			  "there is no sandbox or profile '%s'. 'hutch ls' lists the sandboxes",
			  name);
	error_advise(&err, "For a command of that name, put -- before it");
	return hint_at_path(name, console_refuse(&err));
}

int cli_explain(const char *const *words)
{
	AUTO_POOL struct pool pool = { 0 };
	struct questions questions = { 0 };
	struct strings rest = { 0 };
	struct error err;
	if (questions_take(&pool, words, &questions, &rest, &err) < 0)
		return console_refuse(&err);
	return explain_words(rest.count > 0 ? rest.items : (const char *const[]){ NULL },
			     &questions);
}
