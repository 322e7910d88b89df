/* `hutch login` runs an agent's own login in a sandbox, whose broker keeps the tokens outside. */
#include "front/cli/cli.h"
#include "net/login/tokens.h"
#include "policy/definition/load.h"
#include "policy/definition/merge.h"
#include "policy/definition/profile.h"
#include "policy/paths.h"
#include "supervisor/run.h"

/* NULL on failure. */
static const struct agent_login *find_login(struct pool *pool, const char *profile,
					    struct error *err)
{
	struct source source = { 0 };
	if (profile_read(pool, profile, &source, err) < 0)
		return NULL;
	const struct setting *setting = merge_find(&source.settings, "login");
	const struct agent_login *login = setting ? login_find(setting->value) : NULL;
	if (!source.name)
		profile_refuse_unknown(profile, err);
	else if (!login)
		refuse_as(err, ERROR_USAGE,
			  "profile %s names no login. Give it a line such as 'login: claude'",
			  profile);
	return login;
}

/* No project and no kept folder has a say, since an earlier command could have written to those. */
static int load_policy(struct policy *policy, const struct agent_login *login,
		       const char *const *words, struct error *err)
{
	struct pool *pool = &policy->pool;
	struct command_line line = { 0 };
	if (options_split(pool, words + 1, &(struct front_switches){ 0 }, &line, err) < 0)
		return err->code;
	struct strings all = { 0 };
	strings_add(pool, &all, "--config=none");
	strings_add(pool, &all, "--no-workspace");
	strings_add(pool, &all, pool_printf(pool, "--profile=%s", words[0]));
	for (const char *const *word = words + 1; *word; word++)
		if (line.command.count > 0 || !same(*word, "--"))
			strings_add(pool, &all, *word);
	for (size_t i = 0; line.command.count == 0 && login->words[i]; i++)
		strings_add(pool, &all, login->words[i]);
	if (pool_check(pool, err) < 0 ||
	    definition_load(policy, all.items, &(struct front_switches){ 0 }, err) < 0)
		return err->code;
	if (policy->network.login != login || policy->result_path)
		return refuse_as(err, ERROR_USAGE, "--login and --result have no place here");
	policy->keeps = (struct strings){ 0 };
	policy->network.is_logging_in = true;
	return 0;
}

/* Each login has a new one. "" if there is none. */
static const char *read_id(struct pool *pool, const struct agent_login *login)
{
	AUTO_JSON json_t *stored =
		login_store_load(login_store_folder(pool, paths_store(pool), login), LOGIN_USERS,
				 &(struct error){ 0 });
	return pool_string(pool, json_text(stored, "id"));
}

static int log_in(struct policy *policy, const char *const *words, struct error *err)
{
	struct pool *pool = &policy->pool;
	if (!words[0] || words[0][0] == '-')
		return refuse_as(
			err, ERROR_USAGE,
			"usage: hutch login PROFILE [OPTIONS], such as: hutch login claude");
	const struct agent_login *login = find_login(pool, words[0], err);
	if (!login || load_policy(policy, login, words, err) < 0)
		return err->code;

	const char *old_id = read_id(pool, login);
	struct result result = { 0 };
	sandbox_run(&(struct run_request){ policy, NULL, console_say }, &result);
	if (result.outcome == OUTCOME_ERROR)
		console_report(result.error_kind, result.message);
	result_tell(&result);
	bool has_run = result.outcome != OUTCOME_ERROR;
	int status = result.exit_code;
	result_free(&result);
	if (!has_run)
		return status;
	if (same(read_id(pool, login), old_id))
		return refuse(err, "the command ended with status %d, and made no login%s", status,
			      old_id[0] ? ". The one that you had still holds" : "");
	console_say(pool_printf(pool, "%s is logged in, for all your projects", words[0]));
	return 0;
}

int cli_login(const char *const *words)
{
	struct policy policy = { 0 };
	struct error err;
	int status = log_in(&policy, words, &err);
	policy_free(&policy);
	return status < 0 ? console_refuse(&err) : status;
}

int cli_logout(const char *const *words)
{
	AUTO_POOL struct pool pool = { 0 };
	struct error err;
	if (!words[0] || words[1]) {
		refuse_as(&err, ERROR_USAGE, "usage: hutch logout PROFILE");
		return console_refuse(&err);
	}
	const struct agent_login *login = find_login(&pool, words[0], &err);
	if (!login)
		return console_refuse(&err);
	int count = login_store_clear(login_store_folder(&pool, paths_store(&pool), login), &err);
	if (count < 0)
		return console_refuse(&err);
	console_say(pool_printf(&pool, "%s %s", words[0],
				count > 0 ? "is logged out" : "was not logged in"));
	return 0;
}
