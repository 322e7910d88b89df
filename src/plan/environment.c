/* The command's environment: a short allow-list of the launcher's, then --env-file, then --env. */
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/sudo.h"
#include "plan/git_view.h"
#include "plan/parts.h"
#include "policy/envfile.h"
#include "policy/passed.h"
#include "policy/paths.h"
#include "workspace/rules.h"

#define FALLBACK_PATH "/usr/local/bin:/usr/bin:/bin"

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
		plan_add_guard(plan, (struct guard){ STEP_BLANK, file->path, FROM("--secret") });
		return 0;
	}
	if (file->path)
		return plan_hide(plan, file, FROM("--secret"), err);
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
	if (plan->draft->has_given)
		return 0;
	plan->draft->has_given = true;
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

void plan_choose_directory(struct plan *plan, const struct layout *layout, const char *typed)
{
	enum step_kind here = layout_step_at(layout, plan->directory)->kind;
	if (plan->workspace && here != STEP_SHARE && here != STEP_PROTECT)
		plan->directory = plan->workspace;
	if (!typed)
		return;
	if (same(typed, "~") || after_prefix(typed, "~/"))
		typed = pool_printf(&plan->pool, "%s%s", plan->home, typed + 1);
	plan->directory = path_clean(&plan->pool, path_join(&plan->pool, plan->directory, typed));
}

void plan_environment(struct plan *plan)
{
	plan_choose_directory(plan, &plan->layout, plan->policy->cwd);
	for (size_t i = 0; i < plan->policy->command.count; i++)
		strings_add(&plan->pool, &plan->command, plan->policy->command.items[i]);

	plan_set_defaults(plan, &plan->root.env);
	plan_set_variable(plan, "PATH", plan_variable(plan, "PATH") ?: FALLBACK_PATH);
	if (plan->policy->user) {
		plan_set_variable(plan, "LANG", plan_variable(plan, "LANG") ?: "C.UTF-8");
		plan_set_variable(plan, "PATH",
				  pool_printf(&plan->pool, "%s/.local/bin:%s", plan->home,
					      plan_variable(plan, "PATH")));
	}
	plan_set_variable(plan, "HOME", plan_home_as_spelled(plan));
	plan_set_variable(plan, "USER", plan->user);
	plan_set_variable(plan, "LOGNAME", plan->user);
	plan_set_variable(plan, "PWD", plan->directory);
	plan_set_variable(plan, "HUTCH", PLAN_GUIDE_FOLDER "/README");

	/* A git from conda or Homebrew looks for its system config elsewhere than /etc. */
	plan_set_variable(plan, "GIT_CONFIG_SYSTEM", GIT_VIEW_SYSTEM_CONFIG);

	/* These note in the home folder when they last looked for an update, so every run would ask
	 * the registry, and report it as blocked. */
	plan_set_variable(plan, "npm_config_update_notifier", "false");
	plan_set_variable(plan, "PIP_DISABLE_PIP_VERSION_CHECK", "1");

	/* A layer is a file system of its own, and git would stop at its top. */
	if (plan->layered.count > 1)
		plan_set_variable(plan, "GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
	for (size_t i = 0; !plan->policy->user && PASSED_ALWAYS[i]; i++)
		plan_set_variable(plan, PASSED_ALWAYS[i], getenv(PASSED_ALWAYS[i]));
	for (size_t i = 0; policy_brings_tools(plan->policy) && PASSED_WITH_SYSTEM[i]; i++)
		plan_set_variable(plan, PASSED_WITH_SYSTEM[i], getenv(PASSED_WITH_SYSTEM[i]));
	if (plan->policy->sudo)
		plan_set_variable(
			plan, "PATH",
			pool_printf(&plan->pool, SUDO_FOLDER ":%s", plan_variable(plan, "PATH")));
	plan_set_given(plan, &plan->given);
}
