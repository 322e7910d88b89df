/* The command's environment: a short allow-list of the launcher's, then --env-file, then --env. */
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "plan/git_view.h"
#include "plan/parts.h"
#include "plan/places.h"
#include "policy/envfile.h"

#define FALLBACK_PATH "/usr/local/bin:/usr/bin:/bin"

static const char *const PASSED[] = {
	"PATH",
	"SHELL",
	"TERM",
	"COLORTERM",
	"NO_COLOR",
	"TZ",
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

	"GIT_AUTHOR_NAME",
	"GIT_AUTHOR_EMAIL",
	"GIT_COMMITTER_NAME",
	"GIT_COMMITTER_EMAIL",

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

/* `setting` is NAME=VALUE, and takes the place of an earlier one. */
static void set(struct plan *plan, const char *setting)
{
	size_t size = strcspn(setting, "=") + 1;
	for (size_t i = 0; i < plan->env.count; i++) {
		if (strncmp(plan->env.items[i], setting, size) == 0) {
			plan->env.items[i] = setting;
			return;
		}
	}
	strings_add(&plan->pool, &plan->env, setting);
}

static bool set_to(struct plan *plan, const char *name, const char *value)
{
	if (value)
		set(plan, pool_printf(&plan->pool, "%s=%s", name, value));
	return value != NULL;
}

static int read_env_file(struct plan *plan, const char *typed, struct text *text, struct error *err)
{
	struct resolved file = { 0 };
	if (!places_is_stream(typed) &&
	    places_resolve(&plan->pool, plan->policy, typed, &file, err) < 0)
		return err->code;

	int status = places_is_stream(typed)
			     ? read_trusted(typed, ENVFILE_BYTES_MAX, text)
			     : read_exact(AT_FDCWD, file.path, ENVFILE_BYTES_MAX, text);
	if (status == -EINVAL)
		return refuse(err, "it is not a regular file");
	return status < 0 && status != -EFBIG ? fail(err, status, "read it") : 0;
}

static int add_env_file(struct plan *plan, const char *typed, struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	struct strings settings = { 0 };
	if (read_env_file(plan, typed, &text, err) < 0 ||
	    envfile_parse(&plan->pool, text_string(&text), text.size, &settings, err) < 0)
		return error_prefix(err, "--env-file %s", typed);
	for (size_t i = 0; i < settings.count; i++)
		set(plan, settings.items[i]);
	return 0;
}

int plan_environment(struct plan *plan, struct error *err)
{
	set_to(plan, "PATH", FALLBACK_PATH);
	set_to(plan, "HOME", plan->home);
	set_to(plan, "USER", plan->user);
	set_to(plan, "LOGNAME", plan->user);
	set_to(plan, "PWD", plan->directory);
	set_to(plan, "HUTCH", PLAN_GUIDE_FOLDER "/README");

	/* A git from conda or Homebrew looks for its system config elsewhere than /etc. */
	set_to(plan, "GIT_CONFIG_SYSTEM", GIT_VIEW_SYSTEM_CONFIG);
	for (size_t i = 0; i < COUNT_OF(PASSED); i++)
		set_to(plan, PASSED[i], getenv(PASSED[i]));

	const struct policy *policy = plan->policy;
	for (size_t i = 0; i < policy->env_files.count; i++)
		if (add_env_file(plan, policy->env_files.items[i], err) < 0)
			return err->code;
	for (size_t i = 0; i < policy->env.count; i++) {
		const char *item = policy->env.items[i];
		if (strchr(item, '='))
			set(plan, item);
		else if (!set_to(plan, item, getenv(item)))
			plan_notice(plan, "--env %s: it is not set here, so it is not set inside",
				    item);
	}
	return 0;
}
