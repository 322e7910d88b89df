/* A policy is a command line, each word of which the command line's own parser has passed. */
#include <stdlib.h>

#include "front/lib/lib.h"
#include "policy/name.h"
#include "policy/options.h"

const char *hutch_version(void)
{
	return HUTCH_VERSION;
}

hutch_policy *hutch_policy_new(void)
{
	return calloc(1, sizeof(hutch_policy));
}

static int add_option(hutch_policy *policy, const char *name, const char *value, struct error *err)
{
	struct pool *pool = &policy->pool;
	if (!name || !name[0] || strchr(name, '=') || same(name, "help"))
		return refuse(err, "'%.64s' is not an option's name", name ?: "");
	if (same(name, "result"))
		return refuse(err, "result is no part of a policy: the caller gets the result");
	const char *word = pool_printf(pool, "--%s%s%s", name, value ? "=" : "", value ?: "");
	struct policy trial = { 0 };
	struct command_line line = { 0 };
	int status = pool_check(pool, err)
			     ?: options_split(&trial.pool, (const char *[]){ word, NULL },
					      &(struct front_switches){ 0 }, &line, err);
	if (status == 0 && line.settings.count > 0 && !line.settings.items[0].is_off)
		status = options_apply(&trial, &line.settings.items[0], err);
	policy_free(&trial);
	if (status == 0)
		strings_add(pool, &policy->words, word);
	return status ?: pool_check(pool, err);
}

int hutch_policy_set(hutch_policy *policy, const char *option, const char *value)
{
	if (!policy)
		return -EINVAL;
	return policy->error.code ?: add_option(policy, option, value, &policy->error);
}

const char *hutch_policy_error(const hutch_policy *policy)
{
	return policy && policy->error.code ? policy->error.text : NULL;
}

void hutch_policy_free(hutch_policy *policy)
{
	if (policy)
		pool_free(&policy->pool);
	free(policy);
}

/* `argv` is the command, if there is to be one. */
static int start(const char *const *first, const hutch_policy *policy, const char *const *argv,
		 hutch_process **process)
{
	AUTO_POOL struct pool pool = { 0 };
	struct strings words = { 0 };
	strings_add(&pool, &words, "hutch");
	for (; *first; first++)
		strings_add(&pool, &words, *first);
	if (argv)
		strings_add(&pool, &words, PIPE_RECORD_OPTION);
	for (size_t i = 0; policy && i < policy->words.count; i++)
		strings_add(&pool, &words, policy->words.items[i]);
	if (argv)
		strings_add(&pool, &words, "--");
	for (size_t i = 0; argv && argv[i]; i++)
		strings_add(&pool, &words, argv[i]);
	if (hutch_policy_error(policy))
		return policy->error.code;
	return pool.failed ? -ENOMEM : lib_start_by(lib_spawn, NULL, &words, argv, process);
}

static bool is_name(const char *name)
{
	return name && name_check(name, &(struct error){ 0 }) == 0;
}

int hutch_run(const hutch_policy *policy, const char *const argv[], hutch_process **process)
{
	*process = NULL;
	return argv ? start((const char *[]){ "run", NULL }, policy, argv, process) : -EINVAL;
}

int hutch_create(const char *name, const hutch_policy *policy, hutch_process **process)
{
	*process = NULL;
	return is_name(name)
		       ? start((const char *[]){ "create", name, NULL }, policy, NULL, process)
		       : -EINVAL;
}

int hutch_exec(const char *name, const hutch_policy *policy, const char *const argv[],
	       hutch_process **process)
{
	*process = NULL;
	return is_name(name) && argv
		       ? start((const char *[]){ "exec", name, NULL }, policy, argv, process)
		       : -EINVAL;
}

int hutch_manage(const char *const words[], hutch_process **process)
{
	*process = NULL;
	return words ? start(words, NULL, NULL, process) : -EINVAL;
}
