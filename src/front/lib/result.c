/* Reads the record that hutch has written, or makes one where it has written none. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/json.h"
#include "front/lib/lib.h"
#include "result/result.h"

/* The last of the errors that hutch has written to the record's pipe, one to a line; or NULL. */
static json_t *last_error(const char *lines)
{
	size_t size = strlen(lines);
	const char *before = size > 0 ? memrchr(lines, '\n', size - 1) : NULL;
	return json_loads(before ? before + 1 : lines, 0, NULL);
}

static json_t *make_record(hutch_process *process, const json_t *error)
{
	int status = process->wait_status, code = EXIT_HUTCH_FAILED;
	const char *outcome = "error", *message = NULL;
	enum error_kind kind = ERROR_FAILED;
	if (process->is_cancelled && status != 0) {
		outcome = "cancelled";
		code = EXIT_SIGNAL_BASE + SIGKILL;
	} else if (status < 0) {
		message =
			"how hutch ended is not known: the caller ignores SIGCHLD, or reaps every child";
	} else if (WIFSIGNALED(status)) {
		message = pool_printf(&process->pool, "hutch was killed by signal %d",
				      WTERMSIG(status));
	} else if (process->has_record || WEXITSTATUS(status) == EXIT_HUTCH_FAILED) {
		kind = error_kind_parse(json_text(error, "error_code"));
		message = error ? json_text(error, "message")
				: pool_printf(&process->pool, "hutch ended with status %d",
					      WEXITSTATUS(status));
	} else {
		outcome = "exited";
		code = WEXITSTATUS(status);
	}

	/* A command may have begun, unless hutch is known to have refused. */
	return json_pack("{si sb ss si ss? so s[]}", "version", 1, "started",
			 status != W_EXITCODE(EXIT_HUTCH_FAILED, 0), "outcome", outcome,
			 "exit_code", code, "error_code", message ? error_kind_name(kind) : NULL,
			 "message", json_printable(message), "denials");
}

static const char *copy(struct pool *pool, const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));
	return text ? pool_string(pool, text) : NULL;
}

static json_t *load_record(hutch_process *process)
{
	const char *text = capture_output(&process->captures[PIPE_RECORD]).bytes;
	json_t *record = json_loads(text, 0, NULL);
	if (json_object_get(record, "outcome"))
		return record;
	json_decref(record);

	json_t *error = last_error(text);
	record = make_record(process, error);
	json_decref(error);
	return record;
}

static void read_record(hutch_process *process)
{
	struct pool *pool = &process->pool;
	struct hutch_result *result = &process->result;
	json_t *record = load_record(process);
	result->outcome = copy(pool, record, "outcome");
	result->exit_code = (int)json_whole(record, "exit_code");
	result->started = json_is_true(json_object_get(record, "started"));
	result->message = copy(pool, record, "message");
	result->error_code = copy(pool, record, "error_code");
	result->wall_ms = (uint64_t)json_whole(record, "wall_ms");
	result->cpu_ms = (uint64_t)json_whole(record, "cpu_ms");
	result->peak_memory_bytes = (uint64_t)json_whole(record, "peak_memory_bytes");

	struct strings denials = { 0 };
	const json_t *list = json_object_get(record, "denials");
	for (size_t i = 0; i < json_array_size(list); i++)
		strings_add(pool, &denials, copy(pool, json_array_get(list, i), "message"));
	result->denials = denials.items ?: result->denials;

	size_t flags = JSON_COMPACT | JSON_REAL_PRECISION(6),
	       size = json_dumpb(record, NULL, 0, flags);
	char *json = pool_alloc(pool, size + 1);
	pool->failed |= !json || !result->outcome || json_dumpb(record, json, size, flags) != size;
	result->json = json;
	json_decref(record);
}

const struct hutch_result *hutch_result(hutch_process *process)
{
	static const char *const NONE[] = { NULL };
	struct hutch_result *result = &process->result;
	result->denials = result->denials ?: NONE;
	result->out = capture_output(&process->captures[STDOUT_FILENO]);
	result->err = capture_output(&process->captures[STDERR_FILENO]);
	if (process->has_ended && !result->outcome)
		read_record(process);
	for (size_t i = 0; i < COUNT_OF(process->captures); i++)
		process->pool.failed |= process->captures[i].kept.failed;
	return process->pool.failed ? NULL : result;
}
