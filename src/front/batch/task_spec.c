#include "front/batch/task_spec.h"

#include <stdlib.h>

#include "base/fd.h"
#include "base/path.h"
#include "front/batch/batch.h"
#include "policy/envfile.h"
#include "policy/paths.h"

static const char *const LOCAL_ONLY[] = { "cow",     "cow-copy",  "name",  "keep",
					  "publish", "host-port", "ask",   "secret-from",
					  "ssh",     "sign",      "login", "socket",
					  "gpu",     "inherit",   "from",  NULL };
static const char *const OF_FILES[] = { "workspace", "no-workspace", "read", "write",
					"hide",      "protect",      NULL };

struct builder {
	struct task_spec *spec;
	struct pool *pool;
	const char *workspace; /* or NULL */
	json_t *options, *variables, *env_files;
	bool has_writable;
	bool has_failed; /* to put something into JSON */
};

void task_spec_free(struct task_spec *spec)
{
	json_decref(spec->json);
	policy_free(&spec->policy);
}

/* With `is_in_tree`, the value begins with a path in the tree. */
static void add_option(struct builder *in, const char *name, const char *value, bool is_in_tree)
{
	json_t *option =
		json_pack("{ss ss sb}", "name", name, "value", value, "in_tree", is_in_tree);
	in->has_failed |= json_array_append_new(in->options, option) < 0;
}

/* Null has the other machine's own value taken away. */
static void add_variable(struct builder *in, const char *name)
{
	json_t *value = getenv(name) ? json_string(getenv(name)) : json_null();
	in->has_failed |= json_object_set_new(in->variables, name, value) < 0;
}

static int resolve(struct builder *in, const char *typed, const char **path, struct error *err)
{
	struct resolved place = { 0 };
	int status = paths_resolve(in->pool, &in->spec->policy, typed, &place, err);
	*path = place.path;
	return status;
}

static void share(struct builder *in, const char *source, const char *inside, bool is_writable)
{
	strings_add(in->pool, &in->spec->sources, source);
	strings_add(in->pool, &in->spec->shared, inside);
	in->has_writable |= is_writable;
}

static int add_workspace(struct builder *in, struct error *err)
{
	const struct policy *policy = &in->spec->policy;
	if (policy->no_workspace) {
		add_option(in, "no-workspace", "", false);
		return 0;
	}
	if (resolve(in, policy->workspace ?: ".", &in->workspace, err) < 0)
		return error_prefix(err, "--workspace");
	share(in, in->workspace, in->workspace, true);
	add_option(in, "workspace", in->workspace, true);
	return 0;
}

/* The workspace has another path there, and what lies in it goes along. */
static int add_grant(struct builder *in, const struct grant *grant, struct error *err)
{
	const char *source, *typed, *name = grant->writable ? "write" : "read";
	if (resolve(in, grant->source, &source, err) < 0 ||
	    paths_absolute(in->pool, grant->source, &typed, err) < 0)
		return error_prefix(err, "%s", grant_flag(grant));
	const char *inside = grant->dest ? path_clean(in->pool, grant->dest) : source;
	share(in, source, inside, grant->writable);
	if (in->workspace && path_within(inside, in->workspace)) {
		add_option(in, name, inside, true);
		return 0;
	}
	add_option(in, name, pool_printf(in->pool, "%s:%s", inside, inside), true);
	typed = path_clean(in->pool, typed);
	if (!grant->dest && !same(typed, source) && !strstr(grant->source, ".."))
		add_option(in, name, pool_printf(in->pool, "%s:%s", inside, typed), true);
	return 0;
}

/* What is hidden in the job's files never leaves. The system's folders are the other machine's. */
static int add_guard(struct builder *in, const struct setting *guard, struct error *err)
{
	const struct strings *shared = &in->spec->shared, *sources = &in->spec->sources;
	const char *path;
	if (paths_absolute(in->pool, guard->value, &path, err) < 0)
		return err->code;
	path = path_clean(in->pool, path);
	bool is_shared = false;
	for (size_t i = 0; i < shared->count && i < sources->count; i++) {
		const char *rest =
			path_below(path, sources->items[i]) ?: path_below(path, shared->items[i]);
		is_shared |= rest != NULL;
		if (rest && setting_has_name(guard, "protect"))
			add_option(in, "protect", path_join(in->pool, shared->items[i], rest),
				   true);
	}
	if (!is_shared && setting_has_name(guard, "hide"))
		add_option(in, "hide", path, false);
	return 0;
}

static int add_env_file(struct builder *in, const char *typed, struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	const char *path;
	if (resolve(in, typed, &path, err) < 0)
		return error_prefix(err, "--env-file");
	int status = read_exact(AT_FDCWD, path, ENVFILE_BYTES_MAX, &text);
	if (status < 0)
		return fail(err, status, "read %s", typed);
	json_t *content = json_stringn(text_string(&text), text.size);
	in->has_failed |= json_array_append_new(in->env_files, content) < 0;
	if (in->spec->policy.network.secret_count > 0)
		setting_list_add(in->pool, &in->spec->view,
				 (struct setting){ option_find("hide"), path });
	return 0;
}

static int add_setting(struct builder *in, const struct setting *setting, struct error *err)
{
	const char *name = setting->option->name, *value = setting->value;
	if (setting->source == SETTING_FROM_REGISTRY) {
		strings_add_new(
			in->pool, &in->spec->policy.notices,
			"with --on nomad, no registry's login is lent. Give it with --secret");
		return 0;
	}
	if (listed(LOCAL_ONLY, name) || (same(name, "image") && paths_is_image(value)))
		return refuse(err,
			      "%s%s%s needs this machine, and so can't be used with --on nomad",
			      setting->origin ?: "", setting->origin ? ": " : "",
			      job_word(in->pool, setting));
	if (same(name, "env-file"))
		return add_env_file(in, value, err);
	if (same(name, "env") && !strchr(value, '='))
		add_variable(in, value);
	if (listed(OF_FILES, name))
		setting_list_add(in->pool, &in->spec->view, *setting);
	else
		add_option(in, name, value, false);
	return same(name, "hide") || same(name, "protect") ? add_guard(in, setting, err) : 0;
}

static int add_policy(struct builder *in, struct error *err)
{
	const struct policy *policy = &in->spec->policy;
	int status = add_workspace(in, err);
	for (size_t i = 0; status == 0 && i < policy->grant_count; i++)
		if (!policy->grants[i].is_socket)
			status = add_grant(in, &policy->grants[i], err);
	for (size_t i = 0; status == 0 && i < policy->settings.count; i++)
		status = add_setting(in, &policy->settings.items[i], err);
	for (size_t i = 0; i < policy->network.secret_count; i++)
		add_variable(in, policy->network.secrets[i].variable);

	/* Nomad holds a task to what it reserves. As hutch's own limit, that gets a true result. */
	if (!policy_limits(policy, LIMIT_MEMORY))
		add_option(in, "memory", pool_printf(in->pool, "%dM", TASK_SPEC_MEMORY_MIB), false);
	return status;
}

int task_spec_make(struct task_spec *spec, const struct job *job, uint64_t output_bytes,
		   struct error *err)
{
	AUTO_JSON json_t *options = json_array(), *variables = json_object(), *files = json_array();
	struct builder in = { spec, &spec->policy.pool, NULL, options, variables, files };
	if (local_resolve(&job->settings, &spec->policy, err) < 0 || add_policy(&in, err) < 0)
		return err->code;

	json_t *command = json_array();
	for (size_t i = 0; i < job->command.count; i++)
		in.has_failed |=
			json_array_append_new(command, json_string(job->command.items[i])) < 0;
	const char *cwd = paths_cwd(in.pool);
	const char *folder = in.workspace && cwd && path_within(cwd, in.workspace) ? cwd : "/";
	spec->json = json_pack("{si sO sO sO so ss% ss sI sb}", "version", TASK_SPEC_VERSION,
			       "options", options, "variables", variables, "env_files", files,
			       "command", command, "stdin", text_string(&job->input),
			       job->input.size, "folder", folder, "output_bytes",
			       (json_int_t)output_bytes, "returns_files", in.has_writable);
	if (pool_check(in.pool, err) < 0)
		return err->code;
	if (!spec->json || in.has_failed)
		return refuse(err, "with --on nomad, paths, variables and env files must be UTF-8");
	return 0;
}
