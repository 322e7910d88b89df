#include "front/batch/job.h"

#include <inttypes.h>

#include "base/suggest.h"

static const char *const OWN_KEYS[] = { "id", "command", "stdin", NULL };

void job_free(struct job *job)
{
	json_decref(job->id);
	text_free(&job->input);
	pool_free(&job->pool);
	*job = (struct job){ 0 };
}

const char *job_word(struct pool *pool, const struct setting *setting)
{
	const char *value = setting->is_off ? "false" : setting->value;
	return pool_printf(pool, "--%s%s%s", setting->option->name, value[0] ? "=" : "", value);
}

int job_check_setting(const struct setting *setting, struct error *err)
{
	if (setting_has_name(setting, "result"))
		return refuse(err, "a batch takes no --result: results go to standard output");
	if (setting->is_off || setting_names_a_source(setting))
		return 0;
	struct policy trial = { 0 };
	int status = options_apply(&trial, setting, err);
	policy_free(&trial);
	return status;
}

static int read_word(struct job *job, const char *key, const json_t *value, const char **word,
		     struct error *err)
{
	*word = "";
	if (job->command.count + job->settings.count >= JOB_WORDS_MAX)
		return refuse(err, "a job may have %d words and values", JOB_WORDS_MAX);
	if (json_is_string(value) && strlen(json_string_value(value)) < json_string_length(value))
		return refuse(err, "%s: a value can't hold \\u0000", key);

	if (json_is_string(value))
		*word = pool_string(&job->pool, json_string_value(value));
	else if (json_is_integer(value))
		*word = pool_printf(&job->pool, "%lld", json_integer_value(value));
	else if (json_is_real(value))
		*word = pool_printf(&job->pool, "%.15g", json_real_value(value));
	else if (json_is_boolean(value))
		*word = json_is_true(value) ? "true" : "false";
	else
		return refuse(err, "%s: expected a string or a number", key);
	return pool_check(&job->pool, err);
}

static int read_id(struct job *job, json_t *id, struct error *err)
{
	if (!id || json_is_null(id))
		job->id = json_sprintf("line-%" PRIu64, job->line);
	else if (json_is_integer(id) ||
		 (json_is_string(id) && json_string_length(id) <= JOB_ID_BYTES_MAX &&
		  json_string_length(id) == strlen(json_string_value(id))))
		job->id = json_incref(id);
	else
		return refuse(err, "id: expected a whole number, or a string of at most %d bytes",
			      JOB_ID_BYTES_MAX);
	return job->id ? 0 : fail(err, -ENOMEM, "read the id");
}

static int read_command(struct job *job, const json_t *command, struct error *err)
{
	bool is_line = json_string_length(command) > 0;
	if (!is_line && json_array_size(command) == 0)
		return refuse(err, "a job needs a \"command\": a shell line, or a list of words");
	if (is_line) {
		strings_add(&job->pool, &job->command, "/bin/sh");
		strings_add(&job->pool, &job->command, "-c");
	}
	for (size_t i = 0; i < (is_line ? 1 : json_array_size(command)); i++) {
		const char *word;
		if (read_word(job, "command", is_line ? command : json_array_get(command, i), &word,
			      err) < 0)
			return err->code;
		strings_add(&job->pool, &job->command, word);
	}
	return 0;
}

static int read_input(struct job *job, const json_t *input, struct error *err)
{
	if (!input || json_is_null(input))
		return 0;
	if (!json_is_string(input))
		return refuse(err, "stdin: expected a string");
	text_add(&job->input, json_string_value(input), json_string_length(input));
	return job->input.failed ? fail(err, -ENOMEM, "read stdin") : 0;
}

static int add_setting(struct job *job, struct setting setting, struct error *err)
{
	if (setting.option->argument && !setting.value[0])
		return refuse(err, "%s: the value is empty", setting.option->name);
	setting_list_add(&job->pool, &job->settings, setting);
	return job_check_setting(&setting, err);
}

static int add_value(struct job *job, const struct option_spec *option, const json_t *value,
		     struct error *err)
{
	const char *word;
	if (json_is_boolean(value))
		return refuse(err, "%s: it is no switch, and takes %s", option->name,
			      option->argument);
	return read_word(job, option->name, value, &word, err)
		       ?: add_setting(job, (struct setting){ option, word }, err);
}

/* As in hutch.yaml, a variable with no value is passed in. */
static int add_pair(struct job *job, const struct option_spec *option, const char *name,
		    const json_t *value, struct error *err)
{
	const char *word = NULL;
	if (strchr(name, '='))
		return refuse(err, "%s: the name '%.64s' has an = in it", option->name, name);
	if (!json_is_null(value) && read_word(job, option->name, value, &word, err) < 0)
		return err->code;
	if (job->settings.count >= JOB_WORDS_MAX)
		return refuse(err, "a job may have %d words and values", JOB_WORDS_MAX);
	const char *pair = pool_printf(&job->pool, "%s%s%s", name, word ? "=" : "", word ?: "");
	return add_setting(job, (struct setting){ option, pair }, err);
}

static int refuse_unknown(const char *key, struct error *err)
{
	struct suggestion suggestion = { .typed = key };
	for (const char *const *own = OWN_KEYS; *own; own++)
		suggestion_offer(&suggestion, *own);
	suggestion_offer(&suggestion, option_suggest(key + strspn(key, "-"), "command") ?: "id");
	refuse(err, "unknown key \"%.64s\"", key);
	return suggestion.best ? error_advise(err, "Did you mean \"%s\"?", suggestion.best)
			       : error_advise(err, "A job has id, command, stdin, and the options "
						   "of 'hutch run' without their dashes");
}

static int read_option(struct job *job, const char *key, json_t *value, struct error *err)
{
	const struct option_spec *option = option_find(key);
	if (!option)
		return refuse_unknown(key, err);
	if (json_is_null(value))
		return 0;
	if (!option->argument && !json_is_boolean(value))
		return refuse(err, "%s: expected true or false", key);
	if (!option->argument)
		return add_setting(job, (struct setting){ option, "", NULL, json_is_false(value) },
				   err);

	int status = 0;
	if (json_is_array(value) && option->is_list) {
		for (size_t i = 0; status == 0 && i < json_array_size(value); i++)
			status = add_value(job, option, json_array_get(value, i), err);
	} else if (json_is_object(value) && option->value == VALUE_PAIR) {
		for (void *at = json_object_iter(value); status == 0 && at;
		     at = json_object_iter_next(value, at))
			status = add_pair(job, option, json_object_iter_key(at),
					  json_object_iter_value(at), err);
	} else {
		status = add_value(job, option, value, err);
	}
	return status;
}

static int read_job(struct job *job, json_t *object, struct error *err)
{
	if (!json_is_object(object))
		return refuse(err,
			      "expected one JSON object on each line, with no list around them");
	int status = read_id(job, json_object_get(object, "id"), err);
	for (void *at = json_object_iter(object); status == 0 && at;
	     at = json_object_iter_next(object, at))
		if (!listed(OWN_KEYS, json_object_iter_key(at)))
			status = read_option(job, json_object_iter_key(at),
					     json_object_iter_value(at), err);
	if (status < 0 || read_command(job, json_object_get(object, "command"), err) < 0 ||
	    read_input(job, json_object_get(object, "stdin"), err) < 0)
		return err->code;
	return pool_check(&job->pool, err);
}

int job_parse(struct job *job, const char *bytes, size_t size, struct error *err)
{
	if (size > JOB_LINE_BYTES_MAX)
		return refuse(err, "it is longer than %" PRIu64 " MiB", JOB_LINE_BYTES_MAX / MIB);
	json_error_t problem;
	json_t *object = json_loadb(
		bytes, size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
	if (!object) {
		/* Jansson goes on to quote the line, which may hold a secret. */
		const char *quote = strstr(problem.text, " near '");
		return refuse(err, "it is not JSON at column %d: %.*s", problem.column,
			      quote ? (int)(quote - problem.text) : JSON_ERROR_TEXT_LENGTH,
			      problem.text);
	}
	int status = read_job(job, object, err);
	json_decref(object);
	return status;
}
