/* Reads the record that hutch has written, or makes one where it has written none. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/json.h"
#include "front/lib/lib.h"
#include "result/result.h"

static const char *last_words(hutch_process *process)
{
	const char *text = process->result.err.bytes, *line = text;
	for (const char *at = text; (at = strstr(at, "hutch: ")); at++)
		line = at == text || at[-1] == '\n' ? at + strlen("hutch: ") : line;
	return pool_copy(&process->pool, line, strcspn(line, "\n"));
}

static json_t *make_record(hutch_process *process)
{
	int status = process->wait_status, code = EXIT_HUTCH_FAILED;
	const char *outcome = "error", *message = NULL;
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
		message = last_words(process);
	} else {
		outcome = "exited";
		code = WEXITSTATUS(status);
	}

	/* A command may have begun, unless hutch is known to have refused. */
	return json_pack("{si sb ss si so s[]}", "version", 1, "started",
			 status != W_EXITCODE(EXIT_HUTCH_FAILED, 0), "outcome", outcome,
			 "exit_code", code, "message", json_printable(message), "denials");
}

static const char *copy(struct pool *pool, const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));
	return text ? pool_string(pool, text) : NULL;
}

static void read_record(hutch_process *process)
{
	struct pool *pool = &process->pool;
	struct hutch_result *result = &process->result;
	json_t *record = json_loads(capture_output(&process->captures[PIPE_RECORD]).bytes, 0, NULL)
				 ?: make_record(process);
	result->outcome = copy(pool, record, "outcome");
	result->exit_code = (int)json_whole(record, "exit_code");
	result->started = json_is_true(json_object_get(record, "started"));
	result->message = copy(pool, record, "message");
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
