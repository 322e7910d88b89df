#include "front/serve/lifecycle.h"

#include <hutch.h>

#include "front/serve/ceiling.h"
#include "front/serve/quota.h"
#include "lasting/control.h"
#include "policy/definition/setting.h"
#include "store/recipe.h"

/* What a source of --from brings by itself. */
static const char *const OF_ROOT[] = { "--image=", "--setup=", "--sudo", NULL };

/* A sandbox that exists can't change these, and a template may have spelled them otherwise. */
static const char *const FIXED[] = { "--image=",     "--setup=",     "--sudo",
				     "--isolation=", "--workspace=", "--no-workspace",
				     "--cow",        "--user=",      NULL };

/* A fork keeps these of its source's, as it does under --from. */
static const char *const INHERITED[] = { "--keep=", "--hide=", "--protect=", NULL };

/* These open a way out whatever the rules are, and only a stopped sandbox can lose them. */
static const char *const OPENINGS[] = { "--secret=", "--secret-from=", "--any-credential=",
					"--host-port=", NULL };

static int manage(const char *const *words, struct error *err)
{
	hutch_process *process = NULL;
	int status = hutch_manage(words, &process) ?: hutch_wait(process, -1);
	const struct hutch_result *result = status == 0 ? hutch_result(process) : NULL;
	if (!result) {
		status = fail(err, status ?: -ENOMEM, "start hutch");
	} else if (result->exit_code != 0) {
		status = fail_saying(err, -EIO, "%s", result->message ?: result->err.bytes);
		err->kind = error_kind_parse(result->error_code ?: "");
	}
	hutch_free(process);
	return status;
}

static int order(const char *command, const struct sandbox *sandbox, struct error *err)
{
	return manage((const char *[]){ command, sandbox->name, NULL }, err);
}

static bool is_among(const char *word, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (after_prefix(word, *prefixes))
			return true;
	return false;
}

static bool wants(const struct template *template, const char *word)
{
	if (after_prefix(word, "--timeout=") || after_prefix(word, "--isolation="))
		return false;
	if (template->from)
		return !is_among(word, OF_ROOT);
	return !template->image || !after_prefix(word, "--image=");
}

/* Programs for E2B count on sudo. Under vm it needs a disk, which makes a fork a whole copy. */
static int create(const struct server *server, const struct template *template, const char *name,
		  struct error *err)
{
	const struct policy *ceiling = &server->settings.ceiling;
	AUTO_POOL struct pool pool = { 0 };
	struct strings words = { 0 };
	const char *const first[] = { "create", name, "--config=none", "--profile=none",
				      pool_printf(&pool, "--isolation=%s",
						  policy_tier(ceiling)->name) };
	for (size_t i = 0; i < COUNT_OF(first); i++)
		strings_add(&pool, &words, first[i]);
	for (size_t i = 0; i < ceiling->words.count; i++)
		if (wants(template, ceiling->words.items[i]))
			strings_add(&pool, &words, ceiling->words.items[i]);
	if (template->from)
		strings_add(&pool, &words, pool_printf(&pool, "--from=%s", template->from));
	else if (!policy_tier(ceiling)->has_guest && !server->settings.has_no_sudo)
		strings_add_new(&pool, &words, "--sudo");
	if (template->image)
		strings_add(&pool, &words, pool_printf(&pool, "--image=%s", template->image));
	return pool_check(&pool, err) ?: manage(words.items, err);
}

static int give_up(struct sandbox *sandbox, const struct error *err)
{
	lifecycle_remove(sandbox, &(struct error){ 0 });
	return err->code;
}

int lifecycle_make(struct server *server, const struct template *template, struct sandbox *sandbox,
		   struct error *err)
{
	if (registry_add(&server->registry, server->settings.node, sandbox, err) < 0)
		return err->code;
	if (create(server, template, sandbox->name, err) < 0 ||
	    quota_begin(server, sandbox, err) < 0)
		return give_up(sandbox, err);
	return 0;
}

static int load_recipe(const struct server *server, const struct sandbox *sandbox,
		       struct layer *layer, struct recipe *recipe, struct error *err)
{
	if (layer_find(layer, server->store, sandbox->name, false, err) < 0 &&
	    err->kind == ERROR_NOT_FOUND)
		return fail_saying(err, -ESRCH,
				   "the sandbox %s was not found: it was removed on the server",
				   sandbox->id);
	if (layer->fd < 0 || recipe_load(layer, recipe, err) < 0)
		return fail_saying(err, -EIO, "the files of the sandbox %s can't be read",
				   sandbox->name);
	return 0;
}

static bool has_tier_and_workspace(struct pool *pool, const struct recipe *recipe,
				   const struct policy *ceiling)
{
	const char *tier = TIERS[TIER_PROCESS].name;
	bool has_cow = false;
	for (size_t i = 0; i < recipe->words.count; i++) {
		tier = after_prefix(recipe->words.items[i], "--isolation=") ?: tier;
		has_cow |= after_prefix(recipe->words.items[i], "--cow") != NULL;
	}
	return same(tier, policy_tier(ceiling)->name) && (has_cow || !ceiling->cow) &&
	       same(recipe->workspace ?: "",
		    ceiling->workspace ? setting_real_path(pool, ceiling->workspace) : "");
}

/* A copy has its source's options, which may be those of an earlier server. */
static int start_copy(const struct server *server, const struct sandbox *copy, struct error *err)
{
	const struct policy *ceiling = &server->settings.ceiling;
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct pool *pool = &layer.pool;
	struct recipe recipe = { 0 };
	if (load_recipe(server, copy, &layer, &recipe, err) < 0)
		return err->code;
	if (!has_tier_and_workspace(pool, &recipe, ceiling))
		return fail_saying(
			err, -EALREADY,
			"its source has another --isolation or workspace than the server");
	struct strings words = { 0 }, changed = { 0 };
	strings_add(pool, &words, "update");
	strings_add(pool, &words, copy->name);
	size_t unchanged = words.count + 1;

	/* Of an option's values the last counts, so all that follow a new one are given again. */
	for (size_t i = 0; i < ceiling->words.count; i++) {
		const char *word = ceiling->words.items[i],
			   *name = pool_copy(pool, word, strcspn(word, "="));
		if (!strings_have(&recipe.words, word) && !is_among(word, FIXED) &&
		    !same(name, "--timeout"))
			strings_add_new(pool, &changed, name);
		if (strings_have(&changed, name))
			strings_add(pool, &words, word);
	}
	strings_add(pool, &words, "--remove");
	for (size_t i = 0; i < recipe.words.count; i++) {
		const char *word = recipe.words.items[i];
		if (!strings_have(&ceiling->words, word) && !is_among(word, FIXED) &&
		    !is_among(word, INHERITED))
			strings_add(pool, &words, word);
	}
	if (pool_check(pool, err) < 0 || (words.count > unchanged && manage(words.items, err) < 0))
		return err->code;
	return order("start", copy, err);
}

/* --from gives it today's ceiling, but can't share a VM's disk or a --nested sandbox's files. */
int lifecycle_fork(struct server *server, const struct sandbox *source, bool is_snapshot,
		   struct sandbox *sandbox, struct error *err)
{
	const struct policy *ceiling = &server->settings.ceiling;
	bool needs_copy = (policy_tier(ceiling)->has_guest && ceiling->sudo) || ceiling->nested ||
			  ceiling->cow_copies;
	if (registry_add(&server->registry, server->settings.node, sandbox, err) < 0)
		return err->code;
	sandbox->template_bytes = source->template_bytes;
	const char *const fork[] = { "fork", source->name, sandbox->name, NULL };
	int status;
	if (is_snapshot)
		status = manage(fork, err) ?: order("stop", sandbox, err);
	else if (needs_copy)
		status = manage(fork, err) ?: start_copy(server, sandbox, err);
	else
		status = create(server, &(struct template){ .from = source->name }, sandbox->name,
				err);
	if (status < 0 || (!is_snapshot && quota_check(server, sandbox, err) < 0))
		return give_up(sandbox, err);
	return 0;
}

static void add_missing(struct pool *pool, const struct strings *rules, const struct strings *from,
			struct strings *words)
{
	for (size_t i = 0; i < rules->count; i++)
		if (ceiling_is_rule(rules->items[i]) && !strings_have(from, rules->items[i]))
			strings_add_new(pool, words, rules->items[i]);
}

int lifecycle_set_rules(struct server *server, const struct sandbox *sandbox, struct error *err)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct pool *pool = &layer.pool;
	struct recipe recipe = { 0 };
	struct strings wanted = { 0 }, words = { 0 };
	if (load_recipe(server, sandbox, &layer, &recipe, err) < 0)
		return err->code;

	/* If the ceiling has been lowered beneath what a client asked for, nothing is allowed. */
	json_auto_t *closed = json_pack("{sb}", "allow_internet_access", false);
	if (ceiling_narrow(pool, &server->settings.ceiling, sandbox->config, &wanted, err) < 0) {
		wanted = (struct strings){ 0 };
		if (ceiling_narrow(pool, &server->settings.ceiling, closed, &wanted, err) < 0)
			return err->code;
	}
	strings_add(pool, &words, "update");
	strings_add(pool, &words, sandbox->name);
	size_t unchanged = words.count + 1;
	add_missing(pool, &wanted, &recipe.words, &words);
	strings_add(pool, &words, "--remove");
	add_missing(pool, &recipe.words, &wanted, &words);
	size_t live = words.count;
	for (size_t i = 0; i < recipe.words.count; i++)
		if (is_among(recipe.words.items[i], OPENINGS) &&
		    !strings_have(&server->settings.ceiling.words, recipe.words.items[i]))
			strings_add_new(pool, &words, recipe.words.items[i]);
	if (pool_check(pool, err) < 0)
		return err->code;
	if (words.count == live)
		return words.count > unchanged ? manage(words.items, err) : 0;
	bool was_up = lifecycle_is_up(server, sandbox);
	if (order("stop", sandbox, err) < 0 || manage(words.items, err) < 0)
		return err->code;
	return was_up ? order("start", sandbox, err) : 0;
}

/* As `hutch ls` has it, or "" if the sandbox has gone. */
static const char *state_of(const struct server *server, const struct sandbox *sandbox)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	if (layer_find(&layer, server->store, sandbox->name, false, &(struct error){ 0 }) < 0)
		return "";
	return control_state(&layer);
}

bool lifecycle_is_up(const struct server *server, const struct sandbox *sandbox)
{
	return same(state_of(server, sandbox), "running");
}

int lifecycle_pause(struct sandbox *sandbox, bool keeps_memory, struct error *err)
{
	if (order(keeps_memory ? "pause" : "stop", sandbox, err) < 0 && err->kind != ERROR_STOPPED)
		return err->code;
	sandbox->state = STATE_PAUSED;
	sandbox->end_ms = wall_clock_ms();
	return registry_save(sandbox, err);
}

int lifecycle_start(struct server *server, const struct sandbox *sandbox, struct error *err)
{
	/* It must not run on with the rules of an earlier server. */
	if (lifecycle_set_rules(server, sandbox, err) < 0) {
		order("pause", sandbox, &(struct error){ 0 });
		return err->code;
	}
	const char *state = state_of(server, sandbox);
	if (same(state, "running"))
		return 0;
	if (!same(state, "paused") && quota_check(server, sandbox, err) < 0)
		return err->code;
	return order("start", sandbox, err);
}

/* The record comes first, or a kill in between would leave it running with no end. */
int lifecycle_resume(struct server *server, struct sandbox *sandbox, int64_t timeout_ms,
		     struct error *err)
{
	int64_t now_ms = wall_clock_ms(), old_end_ms = sandbox->end_ms;
	enum sandbox_state old_state = sandbox->state;
	if (sandbox->state == STATE_PAUSED)
		sandbox->started_ms = now_ms;
	sandbox->state = STATE_RUNNING;
	uint64_t end_ms = min_u64((uint64_t)(now_ms + timeout_ms),
				  (uint64_t)sandbox->started_ms +
					  min_u64(server->settings.lifetime_ms, INT64_MAX));
	sandbox->end_ms = (int64_t)max_u64(end_ms, (uint64_t)old_end_ms);
	if (registry_save(sandbox, err) == 0 && lifecycle_start(server, sandbox, err) == 0)
		return 0;
	if (err->code == -ESRCH)
		return give_up(sandbox, err);
	sandbox->state = old_state;
	sandbox->end_ms = old_end_ms;
	registry_save(sandbox, &(struct error){ 0 });
	return err->code;
}

int lifecycle_remove(struct sandbox *sandbox, struct error *err)
{
	sandbox->state = STATE_UNCLAIMED;
	sandbox->end_ms = wall_clock_ms();
	registry_save(sandbox, err);
	if (manage((const char *[]){ "rm", "--force", sandbox->name, NULL }, err) < 0 &&
	    err->kind != ERROR_NOT_FOUND)
		return err->code;
	registry_remove(sandbox);
	return 0;
}
