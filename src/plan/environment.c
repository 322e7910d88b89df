/* The command's environment: a short allow-list of the launcher's, then --env-file, then --env. */
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/sudo.h"
#include "plan/core/builder.h"
#include "plan/git_view.h"
#include "policy/envfile.h"
#include "policy/paths.h"
#include "workspace/rules.h"

#define FALLBACK_PATH "/usr/local/bin:/usr/bin:/bin"

static const char *const PASSED[] = {
	"TERM",
	"COLORTERM",
	"NO_COLOR",
	"TZ",
	"GIT_AUTHOR_NAME",
	"GIT_AUTHOR_EMAIL",
	"GIT_COMMITTER_NAME",
	"GIT_COMMITTER_EMAIL",
};

/* These name what the host has installed, and so mean nothing in an image. */
static const char *const PASSED_WITH_SYSTEM[] = {
	"PATH",
	"SHELL",
	"LANG",
	"LANGUAGE",

	/* By name: ssh forwards LC_*, so people keep other things under that prefix. */
	"LC_ALL",
	"LC_COLLATE",
	"LC_CTYPE",
	"LC_MESSAGES",
	"LC_MONETARY",
	"LC_NUMERIC",
	"LC_TIME",

	/* Where toolchains lie, and which version is chosen. */
	"PYENV_ROOT",
	"PYENV_VERSION",
	"RBENV_ROOT",
	"RBENV_VERSION",
	"NODENV_ROOT",
	"CARGO_HOME",
	"RUSTUP_HOME",
	"RUSTUP_TOOLCHAIN",
	"MISE_DATA_DIR",
	"ASDF_DATA_DIR",
	"VOLTA_HOME",
	"VIRTUAL_ENV",
	"CONDA_PREFIX",
	"JAVA_HOME",
	"GOROOT",
};

bool plan_passes_variable(const char *name)
{
	bool is_passed = false;
	for (size_t i = 0; i < COUNT_OF(PASSED); i++)
		is_passed |= same(PASSED[i], name);
	for (size_t i = 0; i < COUNT_OF(PASSED_WITH_SYSTEM); i++)
		is_passed |= same(PASSED_WITH_SYSTEM[i], name);
	return is_passed;
}

/* The place of the variable that `name` begins with, which may go on with "=VALUE"; or NULL. */
static const char **find(const struct plan *plan, const char *name)
{
	size_t size = strcspn(name, "=");
	for (size_t i = 0; i < plan->env.count; i++)
		if (strncmp(plan->env.items[i], name, size) == 0 && plan->env.items[i][size] == '=')
			return &plan->env.items[i];
	return NULL;
}

/* `setting` is NAME=VALUE, and takes the place of an earlier one. */
static void set(struct plan *plan, const char *setting)
{
	const char **earlier = find(plan, setting);
	if (earlier)
		*earlier = setting;
	else
		strings_add(&plan->pool, &plan->env, setting);
}

void plan_set_variable(struct plan *plan, const char *name, const char *value)
{
	if (value)
		set(plan, pool_printf(&plan->pool, "%s=%s", name, value));
}

const char *plan_variable(const struct plan *plan, const char *name)
{
	const char **setting = find(plan, name);
	return setting ? *setting + strlen(name) + 1 : NULL;
}

static int read_env_file(struct plan *plan, const char *typed, struct resolved *file,
			 struct text *text, struct error *err)
{
	if (!paths_is_stream(typed) &&
	    paths_resolve(&plan->pool, plan->policy, typed, file, err) < 0)
		return err->code;

	int status = paths_is_stream(typed)
			     ? read_trusted(typed, ENVFILE_BYTES_MAX, text)
			     : read_exact(AT_FDCWD, file->path, ENVFILE_BYTES_MAX, text);
	if (status == -EINVAL)
		return refuse(err, "it is not a regular file");
	return status < 0 && status != -EFBIG ? fail(err, status, "read it") : 0;
}

static bool is_granted(const struct plan *plan, const char *path)
{
	for (size_t i = 0; i < plan->layout.count; i++)
		if (plan->layout.steps[i].requested && same(plan->layout.steps[i].source, path))
			return true;
	return false;
}

/* For a file that holds a secret. A pipe has been emptied, but a file behind a descriptor hasn't.
 */
static int keep_out_of_reach(struct plan *plan, const char *typed, const struct resolved *file,
			     struct error *err)
{
	struct stat st;
	if (file->path && (rules_secret(path_name(file->path)).traits & RULE_DOTENV) &&
	    !is_granted(plan, file->path)) {
		/* A program that loads it takes an empty one better than an error. */
		plan_add_guard(plan, (struct guard){ STEP_BLANK, file->path, "--secret" });
		return 0;
	}
	if (file->path)
		return plan_hide(plan, file, "--secret", err);
	if (stat(typed, &st) == 0 && !S_ISREG(st.st_mode))
		return 0;
	return refuse(
		err,
		"it holds a secret, and the command could read it too. Give the file by its name, or through a pipe");
}

static int add_env_file(struct plan *plan, const char *typed, struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	struct resolved file = { 0 };
	struct strings settings = { 0 };
	if (read_env_file(plan, typed, &file, &text, err) < 0 ||
	    envfile_parse(&plan->pool, text_string(&text), text.size, &settings, err) < 0)
		return error_prefix(err, "--env-file %s", typed);

	bool has_secret = false;
	for (size_t i = 0; i < settings.count; i++) {
		const char *item = settings.items[i];
		has_secret |= network_has_secret(&plan->policy->network,
						 pool_copy(&plan->pool, item, strcspn(item, "=")));
		strings_add(&plan->pool, &plan->given, item);
	}
	return has_secret && keep_out_of_reach(plan, typed, &file, err) < 0
		       ? error_prefix(err, "--env-file %s", typed)
		       : 0;
}

int plan_given_variables(struct plan *plan, struct error *err)
{
	const struct policy *policy = plan->policy;
	if (plan->has_given)
		return 0;
	plan->has_given = true;
	for (size_t i = 0; i < policy->env_files.count; i++)
		if (add_env_file(plan, policy->env_files.items[i], err) < 0)
			return err->code;
	for (size_t i = 0; i < policy->env.count; i++) {
		const char *item = policy->env.items[i];
		if (strchr(item, '='))
			strings_add(&plan->pool, &plan->given, item);
		else if (getenv(item))
			strings_add(&plan->pool, &plan->given,
				    pool_printf(&plan->pool, "%s=%s", item, getenv(item)));
		else
			plan_notice(plan, "--env %s: it is not set here, so it is not set inside",
				    item);
	}
	return 0;
}

/* The user's options for Java go after ours, and so win without undoing the rest. */
void plan_set_given(struct plan *plan, const struct strings *given)
{
	const char *ours = plan_variable(plan, PLAN_JAVA_OPTIONS);
	for (size_t i = 0; i < given->count; i++)
		set(plan, given->items[i]);
	const char *theirs = plan_variable(plan, PLAN_JAVA_OPTIONS);
	if (ours && ours != theirs)
		plan_set_variable(plan, PLAN_JAVA_OPTIONS,
				  pool_printf(&plan->pool, "%s %s", ours, theirs));
}

void plan_environment(struct plan *plan)
{
	for (size_t i = 0; i < plan->root.env.count; i++)
		if (!find(plan, plan->root.env.items[i]))
			set(plan, plan->root.env.items[i]);
	plan_set_variable(plan, "PATH", plan_variable(plan, "PATH") ?: FALLBACK_PATH);
	plan_set_variable(plan, "HOME", plan->home);
	plan_set_variable(plan, "USER", plan->user);
	plan_set_variable(plan, "LOGNAME", plan->user);
	plan_set_variable(plan, "PWD", plan->directory);
	plan_set_variable(plan, "HUTCH", PLAN_GUIDE_FOLDER "/README");

	/* A git from conda or Homebrew looks for its system config elsewhere than /etc. */
	plan_set_variable(plan, "GIT_CONFIG_SYSTEM", GIT_VIEW_SYSTEM_CONFIG);

	/* A layer is a file system of its own, and git would stop at its top. */
	if (plan->layered.count > 1)
		plan_set_variable(plan, "GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
	for (size_t i = 0; i < COUNT_OF(PASSED); i++)
		plan_set_variable(plan, PASSED[i], getenv(PASSED[i]));
	for (size_t i = 0; !plan->policy->image && i < COUNT_OF(PASSED_WITH_SYSTEM); i++)
		plan_set_variable(plan, PASSED_WITH_SYSTEM[i], getenv(PASSED_WITH_SYSTEM[i]));
	if (plan->policy->sudo)
		plan_set_variable(
			plan, "PATH",
			pool_printf(&plan->pool, SUDO_FOLDER ":%s", plan_variable(plan, "PATH")));
	plan_set_given(plan, &plan->given);
}
