/*
 * A command in a sandbox of its own. That has the options that a lasting sandbox has now, and the
 * command ends when they change or that sandbox stops.
 */
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "front/lib/lib.h"
#include "front/mcp/mcp.h"
#include "lasting/control.h"
#include "policy/definition/load.h"
#include "policy/paths.h"
#include "store/recipe.h"

#define CHECK_EVERY_MS 500

/* A plain run would write the real workspace or the project's kept folders, or lack the root. */
static const char *const NEED_STATE[] = { "cow", "cow-copy", "keep", "sudo", "setup", NULL };

static struct fresh *fresh_of(const struct call *call)
{
	return &call->server->fresh[call->sandbox - call->server->sandboxes];
}

static int read_recipe(const struct sandbox *sandbox, struct layer *layer, struct recipe *recipe,
		       struct error *err)
{
	if (layer_find(layer, paths_store(&layer->pool), sandbox->name, false, err) < 0)
		return err->code;
	const char *state = control_state(layer);
	if (!same(state, "running"))
		return refuse_as(err, ERROR_STOPPED,
				 "the sandbox is %s. Only the user can start it", state);
	return recipe_load(layer, recipe, err);
}

static bool is_current(const struct fresh *fresh, const struct recipe *recipe)
{
	bool is_same = fresh->words.count == recipe->words.count;
	for (size_t i = 0; is_same && i < recipe->words.count; i++)
		is_same = same(fresh->words.items[i], recipe->words.items[i]);
	return is_same;
}

/* Also ends the commands that it serves. */
static void drop(struct server *server, struct fresh *fresh)
{
	struct call *call;
	TAILQ_FOREACH(call, &server->calls, link)
	{
		if (call->is_fresh && call->process && fresh_of(call) == fresh) {
			hutch_cancel(call->process);
			hutch_wait(call->process, -1);
		}
	}
	hutch_prepared_free(fresh->prepared);
	pool_free(&fresh->pool);
	*fresh = (struct fresh){ 0 };
}

static void attend(struct call *call)
{
	if (clock_now_ms() < call->due_ms)
		return;
	call->due_ms = clock_now_ms() + CHECK_EVERY_MS;
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct recipe recipe = { 0 };
	if (read_recipe(call->sandbox, &layer, &recipe, &(struct error){ 0 }) < 0 ||
	    !is_current(fresh_of(call), &recipe))
		drop(call->server, fresh_of(call));
}

/* The lasting sandbox holds the published ports. */
static struct strings choose_words(struct pool *pool, const char *name, const struct recipe *recipe)
{
	struct strings words = { 0 };
	strings_add(pool, &words, "--config=none");
	strings_add(pool, &words, "--profile=none");
	for (size_t i = 0; i < recipe->words.count; i++) {
		const char *word = recipe->words.items[i];
		const struct option_spec *option = recipe_option(word);
		if (option && listed(NEED_STATE, option->name))
			strings_add_new(pool, &words, pool_printf(pool, "--from=%s", name));
		strings_add(pool, &words,
			    after_prefix(word, "--publish=") ? "--publish=none" : word);
	}
	return words;
}

/* Each run reads the user's own hutch.yaml, and looks for logins to lend. */
static int check_no_more(const char *name, const struct strings *words, struct error *err)
{
	struct policy policy = { 0 };
	int status = definition_load(&policy, words->items, &(struct front_switches){ 0 }, err);
	const char *extra = policy.from && !same(policy.from, name) ? "from" : NULL;
	for (size_t i = 0; i < policy.settings.count; i++) {
		const struct setting *one = &policy.settings.items[i];
		const char *word = pool_printf(&policy.pool, "--%s%s%s", one->option->name,
					       one->option->argument ? "=" : "", one->value);
		bool is_of_source = one->origin && same(one->origin, "--from");
		if (!is_of_source && one->option->effect != EFFECT_TIGHTENS &&
		    !strings_have(words, word))
			extra = one->option->name;
	}
	if (status == 0 && extra)
		status = refuse(
			err,
			"the user's settings would give a fresh sandbox a --%s that this sandbox lacks. Run it without fresh",
			extra);
	policy_free(&policy);
	return status;
}

static int prepare(struct fresh *fresh, const struct recipe *recipe, const struct strings *words,
		   struct error *err)
{
	int status = hutch_prepare(&(hutch_policy){ .words = *words }, 1, &fresh->prepared);
	if (status < 0)
		return fail(err, status, "prepare a fresh sandbox");
	for (size_t i = 0; i < recipe->words.count; i++)
		strings_add(&fresh->pool, &fresh->words,
			    pool_string(&fresh->pool, recipe->words.items[i]));
	return pool_check(&fresh->pool, err);
}

/* The options are relative to the recipe's folder, where a sandbox may since have put a link. */
static int make_ready(struct call *call, struct pool *pool, const struct recipe *recipe,
		      struct error *err)
{
	struct fresh *fresh = fresh_of(call);
	if (!is_current(fresh, recipe))
		drop(call->server, fresh);
	const struct strings words = choose_words(pool, call->sandbox->name, recipe);
	AUTO_CLOSE int here_fd = open_trusted(AT_FDCWD, ".", O_PATH | O_DIRECTORY),
		       there_fd = open_exact(AT_FDCWD, recipe->folder, O_PATH | O_DIRECTORY);
	if (here_fd < 0)
		return fail(err, here_fd, "open the server's folder");
	if (there_fd < 0 || fchdir(there_fd) < 0)
		return fail(err, there_fd < 0 ? there_fd : -errno,
			    "enter %s, where the sandbox was created", recipe->folder);
	int status = pool_check(pool, err) ?: check_no_more(call->sandbox->name, &words, err);
	if (status == 0 && !fresh->prepared)
		status = prepare(fresh, recipe, &words, err);
	return fchdir(here_fd) < 0 ? fail(err, -errno, "return to the server's folder") : status;
}

static int check_room(const struct server *server, struct error *err)
{
	if (server->fresh_max == 0)
		return refuse(
			err,
			"the user has allowed no fresh sandboxes, which would each have limits of their own. That takes: hutch mcp --fresh N");
	unsigned count = 0;
	const struct call *call;
	TAILQ_FOREACH(call, &server->calls, link)
	{
		count += call->is_fresh && call->process && !call->has_ended;
	}
	if (count >= server->fresh_max)
		return refuse_as(
			err, ERROR_BUSY,
			"the user allowed %u fresh at a time, with --fresh. Wait for one to end",
			server->fresh_max);
	return 0;
}

int fresh_run(struct call *call, const hutch_policy *more, const char *const *argv,
	      struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct recipe recipe = { 0 };
	if (check_room(call->server, err) < 0 ||
	    read_recipe(call->sandbox, &layer, &recipe, err) < 0)
		return err->code;
	const char *budget = sandbox_find_budget(&layer.pool, &recipe.words);
	if (budget)
		return refuse(
			err,
			"a fresh sandbox would renew the user's limit, %s. Run it without fresh",
			budget);
	if (make_ready(call, &layer.pool, &recipe, err) < 0)
		return err->code;
	int status = hutch_run_prepared(fresh_of(call)->prepared, more, argv, &call->process);
	if (status == -EPIPE)
		drop(call->server, fresh_of(call));
	call->attend = attend;
	call->due_ms = clock_now_ms() + CHECK_EVERY_MS;
	return status < 0 ? fail(err, status, "start a fresh sandbox") : 0;
}

void fresh_close(struct server *server)
{
	for (size_t i = 0; i < server->sandbox_count; i++)
		drop(server, &server->fresh[i]);
}
