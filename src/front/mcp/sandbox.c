/* The server's sandboxes. A second process stops or removes each, so that is done even after
 * SIGKILL.
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/console.h"
#include "base/fd.h"
#include "base/random.h"
#include "front/mcp/mcp.h"
#include "lasting/control.h"
#include "policy/definition/load.h"
#include "policy/name.h"
#include "policy/paths.h"
#include "store/recipe.h"

enum cleanup {
	CLEANUP_NONE, /* it ran before we came */
	CLEANUP_STOP,
	CLEANUP_REMOVE,
};

/* Passes on what hutch said. Returns its exit code. */
static int manage(const char *const *words, struct text *output)
{
	hutch_process *process;
	struct error err;
	int status = hutch_manage(words, &process) ?: hutch_wait(process, -1);
	const struct hutch_result *result = status == 0 ? hutch_result(process) : NULL;
	if (result && output)
		text_add(output, result->out.bytes, result->out.size);
	else if (result)
		write_all(STDERR_FILENO, result->err.bytes, result->err.size);
	else
		fail(&err, status ?: -ENOMEM, "start hutch");
	status = result ? result->exit_code : console_refuse(&err);
	hutch_free(process);
	return status;
}

static bool has_cow(const struct strings *options)
{
	return strings_have(options, "--cow") || strings_have(options, "--cow-copy");
}

static void clean_up(const char *name, enum cleanup cleanup)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text changes = { 0 }, unused = { 0 };
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	if (cleanup == CLEANUP_NONE ||
	    layer_find(&layer, paths_store(&pool), name, false, &(struct error){ 0 }) < 0)
		return;
	struct recipe recipe;
	bool may_have_changes =
		recipe_load(&layer, &recipe, &(struct error){ 0 }) < 0 || has_cow(&recipe.words);
	layer_close(&layer);
	manage((const char *[]){ "stop", name, NULL }, NULL);
	if (may_have_changes &&
	    (manage((const char *[]){ "diff", name, NULL }, &changes) != 0 || changes.size > 0))
		console_say(pool_printf(
			&pool,
			"the changes are kept. To see them: hutch diff %s. To take them: hutch apply %s",
			name, name));
	else if (cleanup == CLEANUP_REMOVE)
		manage((const char *[]){ "rm", name, NULL }, &unused);
}

static int start_cleanup_process(struct server *server, const struct strings *names,
				 enum cleanup cleanup, int share_lock_fd, struct error *err)
{
	int ends[2];
	pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
	if (pid < 0)
		return fail(err, -errno, "start the server");
	close(ends[pid == 0]);
	if (pid > 0) {
		server->cleanup_fds[server->cleanup_count++] = ends[1];
		return 0;
	}
	setsid();
	signal(SIGTERM, SIG_IGN);
	dup2(ends[0], STDIN_FILENO);
	dup2(ends[0], STDOUT_FILENO);
	while (read(STDIN_FILENO, &(char){ 0 }, 1) < 0 && errno == EINTR)
		continue;
	for (size_t i = 0; i < names->count; i++) {
		share_lock_acquire(share_lock_fd, names->items[i]);
		if (!share_lock_have_others(share_lock_fd, names->items[i]))
			clean_up(names->items[i], cleanup);
	}
	_exit(0);
}

/* The user's words, with the server's own flags apart from the options of `hutch create`. */
struct request {
	const char *name, *forks, *fresh;
	struct strings attached, options;
};

static int split(struct pool *pool, const char *const *words, struct request *request,
		 struct error *err)
{
	for (const char *value; *words; words++) {
		if ((value = options_take_value(&words, "--name")))
			request->name = value;
		else if ((value = options_take_value(&words, "--forks")))
			request->forks = value;
		else if ((value = options_take_value(&words, "--fresh")))
			request->fresh = value;
		else if ((value = options_take_value(&words, "--attach")))
			strings_add_new(pool, &request->attached, value);
		else
			strings_add(pool, &request->options, *words);
	}
	struct command_line line = { 0 };
	if (pool_check(pool, err) < 0 ||
	    (request->options.items &&
	     options_split(pool, request->options.items, &(struct front_switches){ 0 }, &line,
			   err) < 0))
		return err->code;
	if (line.command.count > 0)
		return refuse_as(
			err, ERROR_USAGE,
			"mcp takes no command. To put someone else's server in a sandbox: hutch run -- COMMAND");
	if (request->attached.count > MCP_ATTACHED_MAX)
		return refuse_as(err, ERROR_USAGE, "--attach can be given at most %d times",
				 MCP_ATTACHED_MAX);
	return 0;
}

static int check_same(const struct recipe *recipe, struct policy *policy, const char *name,
		      struct error *err)
{
	bool is_same = recipe->words.count == policy->words.count;
	for (size_t i = 0; is_same && i < policy->words.count; i++)
		is_same = strings_have(&recipe->words, policy->words.items[i]) &&
			  strings_have(&policy->words, recipe->words.items[i]);
	if (!is_same)
		return refuse_as(
			err, ERROR_NAME_TAKEN,
			"the sandbox %s exists with other options. Give only --name to use it as it is, or see: hutch update %s",
			name, name);
	bool follows_folder =
		!policy->no_workspace && !(policy->workspace && strchr("/~", policy->workspace[0]));
	if (follows_folder && !same(paths_cwd(&policy->pool) ?: "", recipe->folder))
		return refuse_as(
			err, ERROR_NAME_TAKEN,
			"the sandbox %s was made for %s. Choose another name for this folder, or give only --name to use it as it is",
			name, recipe->folder);
	return 0;
}

const char *sandbox_find_budget(struct pool *pool, const struct strings *options)
{
	static const char *const BUDGETS[] = { "--timeout=", "--cpu-time=", "--disk=" };
	for (size_t i = 0; i < COUNT_OF(BUDGETS); i++) {
		const char *value = "none";
		for (size_t at = 0; at < options->count; at++)
			value = after_prefix(options->items[at], BUDGETS[i]) ?: value;
		if (!same(value, "none"))
			return pool_printf(pool, "%s%s", BUDGETS[i], value);
	}
	return NULL;
}

/* `existing` is the sandbox of that name, or NULL. */
static int load_options(struct pool *pool, struct sandbox *sandbox, struct layer *existing,
			const char *const *options, struct error *err)
{
	struct recipe recipe = { 0 };
	struct policy policy = { 0 };
	int status = existing ? recipe_load(existing, &recipe, err) : 0;
	if (status == 0 && (!existing || options[0]))
		status = definition_load(&policy, options,
					 &(struct front_switches){ .is_lasting = true }, err);
	if (status == 0 && existing && options[0])
		status = check_same(&recipe, &policy, sandbox->name, err);
	const struct strings *words = existing ? &recipe.words : &policy.words;
	sandbox->has_cow = has_cow(words);
	sandbox->budget = sandbox_find_budget(pool, words);
	policy_free(&policy);
	return status ?: pool_check(pool, err);
}

/* hutch chooses that by itself where overlayfs can't serve. */
static bool is_copy(const char *store, const char *name)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct error err;
	return layer_find(&layer, store, name, false, &err) == 0 && layer_load(&layer, &err) == 0 &&
	       layer.is_copy;
}

/* With no `name`, it is the server's own. With no `options`, it must exist. */
static int open_sandbox(struct server *server, const char *name, const struct strings *options,
			struct error *err)
{
	struct pool *pool = &server->pool;
	bool is_named = name;
	name = name ?: pool_printf(pool, "mcp-%s", random_hex(pool, 4));
	struct strings create = { 0 };
	strings_add(pool, &create, "create");
	strings_add(pool, &create, name);
	for (size_t i = 0; options && i < options->count; i++)
		strings_add(pool, &create, options->items[i]);
	const char *store = paths_store(pool);
	if (pool_check(pool, err) < 0 || name_check(name, err) < 0)
		return err->code;
	AUTO_CLOSE int share_lock_fd = share_lock_open(store, name, err);
	if (share_lock_fd < 0)
		return share_lock_fd;

	struct sandbox *sandbox = &server->sandboxes[server->sandbox_count++];
	sandbox->name = name;
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	bool exists = is_named && layer_find(&layer, store, name, false, err) == 0;
	if ((!exists && !options) ||
	    load_options(pool, sandbox, exists ? &layer : NULL, create.items + 2, err) < 0)
		return err->code;
	enum cleanup cleanup = is_named ? CLEANUP_STOP : CLEANUP_REMOVE;
	if (exists && control_is_running(&layer) && !share_lock_have_others(share_lock_fd, name))
		cleanup = CLEANUP_NONE;
	else
		share_lock_join(share_lock_fd, name);

	if (start_cleanup_process(server, &(struct strings){ &name, 1 }, cleanup, share_lock_fd,
				  err) < 0)
		return err->code;
	if (manage(exists ? (const char *[]){ "start", name, NULL } : create.items, NULL) != 0)
		return refuse(err, "the MCP server has no sandbox, and does not start");
	share_lock_release(share_lock_fd, name);
	sandbox->is_copy = is_copy(store, name);
	return 0;
}

static int read_count(const char *flag, const char *text, unsigned most, unsigned *count,
		      struct error *err)
{
	unsigned long number = strtoul(text, NULL, 10);
	if (!text[0] || text[strspn(text, "0123456789")] || number > most)
		return refuse_as(err, ERROR_USAGE,
				 "%s takes a number from 0 to %u, and not '%.32s'", flag, most,
				 text);
	*count = (unsigned)number;
	return 0;
}

/* The forks' names are chosen now. A process that began later would hold the pipes of calls open.
 */
static int allow_forks(struct server *server, const char *count, struct error *err)
{
	struct pool *pool = &server->pool;
	if (read_count("--forks", count, MCP_FORKS_MAX, &server->forks_max, err) < 0)
		return err->code;
	server->fork_prefix = pool_printf(pool, "mcp-%s-", random_hex(pool, 6));
	struct strings names = { 0 };
	for (unsigned i = 1; i <= server->forks_max; i++)
		strings_add(pool, &names, pool_printf(pool, "%s%u", server->fork_prefix, i));
	const char *store = paths_store(pool);
	AUTO_CLOSE int share_lock_fd =
		pool_check(pool, err) ?: share_lock_open(store, server->fork_prefix, err);
	return share_lock_fd < 0
		       ? share_lock_fd
		       : start_cleanup_process(server, &names, CLEANUP_REMOVE, share_lock_fd, err);
}

int sandboxes_open(struct server *server, const char *const *words, struct error *err)
{
	struct request request = { 0 };
	if (split(&server->pool, words, &request, err) < 0 ||
	    read_count("--fresh", request.fresh ?: "0", MCP_FRESH_MAX, &server->fresh_max, err) <
		    0 ||
	    (request.forks && allow_forks(server, request.forks, err) < 0))
		return err->code;
	bool has_own = request.name || request.options.count > 0 || request.attached.count == 0;
	if (has_own && open_sandbox(server, request.name, &request.options, err) < 0)
		return err->code;
	for (size_t i = 0; i < request.attached.count; i++)
		if (!same(request.attached.items[i], request.name ?: "/") &&
		    open_sandbox(server, request.attached.items[i], NULL, err) < 0)
			return error_prefix(err, "--attach");
	return 0;
}

void sandboxes_close(struct server *server)
{
	while (server->cleanup_count > 0)
		close_fd(&server->cleanup_fds[--server->cleanup_count]);
	while (wait(NULL) > 0 || errno == EINTR)
		continue;
}

bool sandbox_is_running(const struct sandbox *sandbox)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	return layer_find(&layer, paths_store(&layer.pool), sandbox->name, false,
			  &(struct error){ 0 }) == 0 &&
	       control_is_running(&layer);
}

void sandboxes_describe(const struct server *server, struct text *text)
{
	text_put(text, "These tools work in a sandbox, whose rules only the user can change.\n");
	size_t count = server->sandbox_count - server->fork_count;
	for (size_t i = 0; i < count; i++) {
		const char *name = server->sandboxes[i].name;
		text_put(text, "\n");
		if (count > 1)
			text_printf(text, "In the sandbox %s:\n\n", name);
		manage((const char *[]){ "exec", name, "--timeout=20s", "cat", "/run/hutch/README",
					 NULL },
		       text);
	}
}
