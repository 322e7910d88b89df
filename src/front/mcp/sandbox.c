/* The server's sandbox. A second process stops or removes it, so that is done even after SIGKILL.
 */
#include <signal.h>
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

static void clean_up(const struct server *server, enum cleanup cleanup)
{
	const char *name = server->name;
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text changes = { 0 }, unused = { 0 };
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	if (cleanup == CLEANUP_NONE ||
	    layer_find(&layer, paths_store(&pool), name, false, &(struct error){ 0 }) < 0)
		return;
	manage((const char *[]){ "stop", name, NULL }, NULL);
	if (server->has_cow &&
	    (manage((const char *[]){ "diff", name, NULL }, &changes) != 0 || changes.size > 0))
		console_say(pool_printf(
			&pool,
			"the changes are kept. To see them: hutch diff %s. To take them: hutch apply %s",
			name, name));
	else if (cleanup == CLEANUP_REMOVE)
		manage((const char *[]){ "rm", name, NULL }, &unused);
}

static int start_cleanup_process(const struct server *server, enum cleanup cleanup,
				 int share_lock_fd, struct error *err)
{
	int ends[2];
	pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
	if (pid < 0)
		return fail(err, -errno, "start the server");
	close(ends[pid == 0]);
	if (pid > 0)
		return ends[1];
	setsid();
	signal(SIGTERM, SIG_IGN);
	dup2(ends[0], STDIN_FILENO);
	dup2(ends[0], STDOUT_FILENO);
	while (read(STDIN_FILENO, &(char){ 0 }, 1) < 0 && errno == EINTR)
		continue;
	share_lock_acquire(share_lock_fd, server->name);
	if (!share_lock_have_others(share_lock_fd, server->name))
		clean_up(server, cleanup);
	_exit(0);
}

/* Leaves out --name, which is ours. */
static int split(struct server *server, const char *const *words, struct strings *options,
		 struct error *err)
{
	struct pool *pool = &server->pool;
	struct command_line line = { 0 };
	if (options_split(pool, words, &(struct front_switches){ 0 }, &line, err) < 0)
		return err->code;
	if (line.command.count > 0)
		return refuse_as(
			err, ERROR_USAGE,
			"mcp takes no command. To put someone else's server in a sandbox: hutch run -- COMMAND");
	strings_add(pool, options, "create");
	strings_add(pool, options, pool_printf(pool, "mcp-%s", random_hex(pool, 4)));
	for (; *words; words++) {
		if (same(*words, "--name") || after_prefix(*words, "--name="))
			server->name = after_prefix(*words, "--name=") ?: *++words;
		else
			strings_add(pool, options, *words);
	}
	if (pool_check(pool, err) < 0)
		return err->code;
	return server->name ? name_check(server->name, err) : 0;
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

static void note_options(struct server *server, const struct strings *options)
{
	static const char *const BUDGETS[] = { "--timeout=", "--cpu-time=", "--disk=" };
	server->has_cow = strings_have(options, "--cow") || strings_have(options, "--cow-copy");
	for (size_t i = 0; i < COUNT_OF(BUDGETS); i++) {
		const char *value = "none";
		for (size_t at = 0; at < options->count; at++)
			value = after_prefix(options->items[at], BUDGETS[i]) ?: value;
		if (!same(value, "none"))
			server->budget = pool_printf(&server->pool, "%s%s", BUDGETS[i], value);
	}
}

/* `existing` is the sandbox of that name, or NULL. */
static int load_options(struct server *server, struct layer *existing, const char *const *options,
			struct error *err)
{
	struct recipe recipe = { 0 };
	struct policy policy = { 0 };
	int status = existing ? recipe_load(existing, &recipe, err) : 0;
	if (status == 0 && (!existing || options[0]))
		status = definition_load(&policy, options,
					 &(struct front_switches){ .is_lasting = true }, err);
	if (status == 0 && existing && options[0])
		status = check_same(&recipe, &policy, server->name, err);
	note_options(server, existing ? &recipe.words : &policy.words);
	policy_free(&policy);
	return status ?: pool_check(&server->pool, err);
}

/* hutch chooses that by itself where overlayfs can't serve. */
static bool is_copy(const char *store, const char *name)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct error err;
	return layer_find(&layer, store, name, false, &err) == 0 && layer_load(&layer, &err) == 0 &&
	       layer.is_copy;
}

int sandbox_open(struct server *server, const char *const *words, struct error *err)
{
	struct strings create = { 0 };
	if (split(server, words, &create, err) < 0 || !create.items)
		return err->code;
	bool is_named = server->name;
	if (is_named)
		create.items[1] = server->name;
	else
		server->name = create.items[1];
	const char *name = server->name, *store = paths_store(&server->pool);
	AUTO_CLOSE int share_lock_fd = share_lock_open(store, name, err);
	if (share_lock_fd < 0)
		return share_lock_fd;

	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	bool exists = is_named && layer_find(&layer, store, name, false, err) == 0;
	if (load_options(server, exists ? &layer : NULL, create.items + 2, err) < 0)
		return err->code;
	enum cleanup cleanup = is_named ? CLEANUP_STOP : CLEANUP_REMOVE;
	if (exists && control_is_running(&layer) && !share_lock_have_others(share_lock_fd, name))
		cleanup = CLEANUP_NONE;
	else
		share_lock_join(share_lock_fd, name);

	AUTO_CLOSE int fd = start_cleanup_process(server, cleanup, share_lock_fd, err);
	if (fd < 0)
		return fd;
	if (manage(exists ? (const char *[]){ "start", name, NULL } : create.items, NULL) != 0)
		return refuse(err, "the MCP server has no sandbox, and does not start");
	share_lock_release(share_lock_fd, name);
	server->is_copy = is_copy(store, name);
	return take_fd(&fd);
}

void sandbox_close(int fd)
{
	close_fd(&fd);
	while (wait(NULL) > 0 || errno == EINTR)
		continue;
}

void sandbox_describe(const struct server *server, struct text *text)
{
	text_put(text, "These tools work in a sandbox, whose rules only the user can change.\n\n");
	manage((const char *[]){ "exec", server->name, "--timeout=20s", "cat", "/run/hutch/README",
				 NULL },
	       text);
}
