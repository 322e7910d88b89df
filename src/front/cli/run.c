#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "front/cli/cli.h"
#include "front/cli/result_file.h"
#include "lasting/caller.h"
#include "lasting/control_run.h"
#include "policy/definition/load.h"
#include "policy/definition/profile.h"
#include "policy/paths.h"
#include "store/recipe.h"

#define NUMBER_DIGITS_MAX 9

/* A shell abandons its loop or script on Ctrl-C only if its command dies of the signal. */
static void pass_on_interruption(enum interruption interruption)
{
	bool has_shell = getsid(0) != getpid();
	if (interruption != INTERRUPTED_NOT && has_shell)
		kill(interruption == INTERRUPTED_ALONE ? 0 : getpid(), SIGINT);
}

/*
 * `refusal` is what was wrong with the command line, or NULL. Even that goes in the result. With no
 * command, it attaches to the one that has that `number`.
 */
static int run_and_record(struct policy *policy, struct layer *lasting, int number,
			  const struct error *refusal, struct run_request request)
{
	struct result result = { 0 };
	struct result_file file;
	struct error err;
	if (result_file_open(&file, policy, &err) < 0 && !refusal)
		refusal = &err;
	for (size_t i = 0; !refusal && i < policy->notices.count; i++)
		if (!strings_have(&request.told, policy->notices.items[i]))
			console_say(policy->notices.items[i]);
	request.policy = policy;
	request.result_path = file.path;
	request.notice = console_say;
	if (refusal)
		result_fail(&result, refusal);
	else if (lasting && policy->command.count == 0)
		lasting_attach(lasting, number, console_say, &result);
	else if (lasting)
		lasting_exec(lasting, policy, console_say, &result);
	else
		run_serve(policy, request, &result);

	/* A result has the error in it, and may go to the same descriptor. */
	if (result.outcome == OUTCOME_ERROR && file.fd < 0)
		console_report(result.error_kind, result.message);
	int status = result_file_write(&file, &result, &err);
	result_tell(&result);
	if (result.changed_files > 0 && isatty(STDERR_FILENO))
		console_say(pool_printf(
			&result.pool,
			"%zu %s changed. To review: hutch diff. To take it back: hutch undo",
			result.changed_files, result.changed_files == 1 ? "file" : "files"));
	status = status < 0 ? console_refuse(&err) : result.exit_code;
	result_free(&result);
	pass_on_interruption(result.interruption);
	return status;
}

int cli_run_as(const char *const *words, struct run_request request)
{
	struct policy policy = { 0 };
	struct error err;
	int status = definition_load(&policy, words, &(struct front_switches){ 0 }, &err);
	if (status == 0 && policy.command.count == 0)
		status = refuse_as(&err, ERROR_USAGE,
				   "there is no command to run. Usage: hutch run [OPTIONS] [--] "
				   "COMMAND [ARG...]");

	status = run_and_record(&policy, NULL, 0, status < 0 ? &err : NULL, request);
	policy_free(&policy);
	return status;
}

int cli_run(const char *const *words)
{
	return cli_run_as(words, (struct run_request){ 0 });
}

static int read_exec(const char *const *words, struct policy *policy, struct error *err)
{
	if (cli_check_name(words, err) < 0 ||
	    options_parse(policy, words + 1, &(struct front_switches){ 0 }, err) < 0)
		return err->code;
	for (size_t i = 0; i < policy->settings.count; i++) {
		const char *option = policy->settings.items[i].option->name;
		if (!listed((const char *const[]){ "timeout", "env", "cwd", "result", NULL },
			    option))
			return refuse_as(
				err, ERROR_USAGE,
				"--%s belongs to the whole sandbox: give it to 'hutch create' or 'hutch update'. A command can have --timeout, --env, --cwd and --result",
				option);
	}
	if (policy->command.count == 0)
		return refuse_as(err, ERROR_USAGE,
				 "there is no command to run. For a shell: hutch exec %s -- bash",
				 words[0]);
	return 0;
}

static void mention_profile(struct policy *policy, struct layer *layer)
{
	struct pool *pool = &policy->pool;
	struct recipe recipe = { 0 };
	const char *name = profile_for_program(pool, policy->command.items[0]);
	if (name && recipe_load(layer, &recipe, &(struct error){ 0 }) == 0 &&
	    profile_is_lacking(pool, name, &recipe.words))
		strings_add(
			pool, &policy->notices,
			pool_printf(
				pool,
				"profile %s is not applied, since %s was created without it. For a sandbox that has it: hutch create NAME --profile %s",
				name, layer->name, name));
}

int cli_exec(const char *const *words)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct policy policy = { 0 };
	struct error err;
	int status = read_exec(words, &policy, &err);
	if (status == 0)
		status = layer_find(&layer, paths_store(&policy.pool), words[0], false, &err);
	if (status == 0)
		mention_profile(&policy, &layer);
	status = run_and_record(&policy, &layer, 0, status < 0 ? &err : NULL,
				(struct run_request){ 0 });
	policy_free(&policy);
	return status;
}

static int read_attach(const char *const *words, int *number, struct error *err)
{
	if (cli_check_name(words, err) < 0)
		return err->code;
	if (!words[1])
		return 0;
	size_t digits = strspn(words[1], "0123456789");
	if (digits <= NUMBER_DIGITS_MAX && !words[1][digits] && !words[2])
		*number = (int)strtol(words[1], NULL, 10);
	return *number > 0 ? 0 : refuse_as(err, ERROR_USAGE, "usage: hutch attach NAME [NUMBER]");
}

int cli_attach(const char *const *words)
{
	AUTO_LAYER struct layer layer = LAYER_CLOSED;
	struct policy policy = { 0 };
	struct error err;
	int number = 0, status = read_attach(words, &number, &err)
					 ?: layer_find(&layer, paths_store(&policy.pool), words[0],
						       false, &err);
	status = run_and_record(&policy, &layer, number, status < 0 ? &err : NULL,
				(struct run_request){ 0 });
	policy_free(&policy);
	return status;
}
