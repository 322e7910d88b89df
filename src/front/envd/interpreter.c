/* E2B's code interpreter. Each context has a process, which these ask. */
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/random.h"
#include "front/envd/daemon.h"
#include "front/envd/interpreter_context.h"
#include "front/envd/routes.h"

#define READ_BYTES (64 * KIB)
#define START_TRIES 100

/* -ENOENT, since the JavaScript SDK shows the message of no other status than 404. */
static int find_language(const struct request *request, const char *name,
			 const struct language **language, struct error *err)
{
	if (!(*language = language_find(name)))
		return fail_saying(
			err, -ENOENT,
			"hutch can't run '%.64s': it runs python, javascript, typescript and bash",
			name);
	if (!language_is_installed(*language, request->env))
		return fail_saying(err, -ENOENT,
				   "the sandbox has no %s in its PATH, to run %s with",
				   (*language)->words[0], (*language)->name);
	return 0;
}

/* E2B's is the home folder. With ?here=1 it is where commands start. */
static const char *default_folder(struct request *request)
{
	const char *here = request_parameter(request, "here") ? getcwd(NULL, 0) : NULL;
	return here ?: request->user.home;
}

/* A language's default context has its name for an id, and is made when first asked for. */
static int connect_to(struct request *request, const char *id)
{
	const char *name = pool_printf(&request->pool, CONTEXT_PREFIX "%s", id);
	const struct language *language = language_find(id);
	bool is_default = language && same(id, language->name);
	int fd = daemon_connect(name);
	for (unsigned tries = 0; fd == -ESRCH && is_default && tries < START_TRIES; tries++) {
		int status = context_start(id, language, default_folder(request));
		if (status < 0 && status != -EADDRINUSE)
			return status;
		clock_sleep_ms(tries);
		fd = daemon_connect(name);
	}
	return fd;
}

static int explain(int status, const char *id, struct error *err)
{
	return status == -ESRCH ? fail_saying(err, status, "there is no context '%.64s'", id)
				: fail(err, status, "reach the context");
}

/* Returns its description, or NULL. */
static json_t *ask(struct request *request, const char *id, enum context_request what,
		   struct error *err)
{
	AUTO_CLOSE int fd = connect_to(request, id);
	AUTO_TEXT struct text unread = { 0 };
	json_t *description = NULL;
	int status = fd < 0 ? fd : daemon_send(fd, json_pack("{si}", "ask", what));
	status = status ?: daemon_receive(NULL, fd, &unread, 0, &description);
	if (status < 0)
		explain(status, id, err);
	return description;
}

static int read_body(struct request *request, json_t **body, struct error *err)
{
	static const char *const STRINGS[] = { "code", "context_id", "language", "cwd" };
	if (request_read_json(request, body, err) < 0)
		return err->code;
	for (size_t i = 0; i < COUNT_OF(STRINGS); i++) {
		const json_t *value = json_object_get(*body, STRINGS[i]);
		if (value && !json_is_null(value) && !json_is_string(value))
			return refuse(err, "'%s' must be a string", STRINGS[i]);
	}
	if (!request->user.is_default)
		return refuse(err, "code runs only as the sandbox's default user");
	return 0;
}

static int check_variables(json_t *variables, struct error *err)
{
	const char *name;
	json_t *value;
	if (variables && !json_is_null(variables) && !json_is_object(variables))
		return refuse(err, "'env_vars' must be an object");
	json_object_foreach (variables, name, value)
		if (!json_is_string(value) || !name[0] || strchr(name, '='))
			return refuse(err, "'%.64s' can't be set as a variable", name);
	return 0;
}

/* Passes whole lines on, up to the empty one. */
static int follow(struct request *request, int fd)
{
	AUTO_TEXT struct text unread = { 0 };
	for (;;) {
		int status = request_wait(request, fd, 0);
		if (status < 0)
			return status;
		if (status == 0)
			continue;
		char *fresh = text_reserve(&unread, READ_BYTES) ? unread.data + unread.size : NULL;
		ssize_t size = fresh ? read(fd, fresh, READ_BYTES) : 0;
		if (size <= 0)
			return -ESRCH;
		unread.size += (size_t)size;
		const char *end = memrchr(fresh, '\n', (size_t)size);
		if (!end)
			continue;
		size_t whole = (size_t)(end - unread.data) + 1;
		bool is_last = whole == 1 || end[-1] == '\n';
		reply_chunk(unread.data, whole - is_last);
		if (is_last)
			return 0;
		memmove(unread.data, unread.data + whole, unread.size -= whole);
	}
}

int interpreter_execute(struct request *request, json_t *message, struct error *err)
{
	if (read_body(request, &message, err) < 0)
		return err->code;
	json_t *code = json_object_get(message, "code"),
	       *variables = json_object_get(message, "env_vars");
	const char *id = json_text(message, "context_id"), *name = json_text(message, "language");
	const struct language *language = NULL;
	if (!json_is_string(code))
		return refuse(err, "'code' must be a string");
	if (id[0] && name[0])
		return refuse(err, "give 'context_id' or 'language', not both");
	if (check_variables(variables, err) < 0 || check_variables(request->env, err) < 0 ||
	    (!id[0] && find_language(request, name, &language, err) < 0))
		return err->code;

	id = language ? language->name : id;
	AUTO_CLOSE int fd = connect_to(request, id);
	int status = fd < 0 ? fd
			    : daemon_send(fd, json_pack("{si sO sO* sO*}", "ask", CONTEXT_EXECUTE,
							"code", code, "env", request->env,
							"env_vars", variables));
	if (status < 0)
		return explain(status, id, err);
	reply_begin(request, "application/x-ndjson");
	if (follow(request, fd) == -ESRCH) {
		AUTO_TEXT struct text line = { 0 };
		context_put_error(&line, "DeadKernelError", "the context was removed or killed");
		reply_chunk(line.data, line.size);
	}
	return 0;
}

int interpreter_create_context(struct request *request, json_t *message, struct error *err)
{
	struct pool *pool = &request->pool;
	const struct language *language;
	if (read_body(request, &message, err) < 0 ||
	    find_language(request, json_text(message, "language"), &language, err) < 0)
		return err->code;
	const char *folder = user_path(pool, &request->user, json_text(message, "cwd"));
	if (access(pool_printf(pool, "%s/.", folder), X_OK) < 0)
		return fail(err, -errno, "enter %.256s", folder);

	/* Ids sort by age. */
	const char *id =
		pool_printf(pool, "%016llx%s", (long long)clock_real_ns(), random_hex(pool, 8));
	int status = pool_check(pool, err) ?: context_start(id, language, folder);
	if (status < 0)
		return fail(err, status, "start a context");
	request->answer = context_describe(id, language, folder);
	return 0;
}

int interpreter_list_contexts(struct request *request, json_t *message, struct error *err)
{
	(void)message;
	request->answer = json_array();
	for (const struct language *language = LANGUAGES; language->name; language++)
		if (language_is_installed(language, request->env))
			json_array_append_new(
				request->answer,
				context_describe(language->name, language, request->user.home));
	struct strings ids = daemon_list(&request->pool, CONTEXT_PREFIX);
	strings_sort(&ids);
	for (size_t i = 0; i < ids.count; i++)
		if (!language_find(ids.items[i]))
			json_array_append_new(request->answer,
					      ask(request, ids.items[i], CONTEXT_DESCRIBE, err));
	return 0;
}

static int ask_by_path(struct request *request, const char *suffix, enum context_request what,
		       struct error *err)
{
	const char *rest = after_prefix(request->path, "/contexts/");
	size_t size = strcspn(rest, "/");
	if (!same(rest + size, suffix))
		return fail_saying(err, -ENOSYS, "hutch does not support %s %.128s",
				   request->head.method, request->path);
	request->answer = ask(request, pool_copy(&request->pool, rest, size), what, err);
	return request->answer ? 0 : err->code;
}

int interpreter_restart_context(struct request *request, json_t *message, struct error *err)
{
	(void)message;
	return ask_by_path(request, "/restart", CONTEXT_RESTART, err);
}

int interpreter_remove_context(struct request *request, json_t *message, struct error *err)
{
	(void)message;
	return ask_by_path(request, "", CONTEXT_REMOVE, err);
}
