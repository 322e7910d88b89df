/* What a lasting sandbox has done to the host's folders, and the server's lines in its log. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/fd.h"
#include "lasting/server.h"
#include "store/log.h"

#define TOLD_MAX 1000

void findings_log_line(const struct server *server, const char *event, const char *format, ...)
{
	AUTO_TEXT struct text text = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&text, format, args);
	va_end(args);
	log_append(server->log_fd, event,
		   json_pack("{so}", "message", json_printable(text_string(&text))));
}

/* The broker has logged its own refusals. */
void findings_log(const struct server *server, const struct result *result)
{
	for (size_t i = 0; i < result->notes.count; i++)
		findings_log_line(server, "notice", "%s", result->notes.items[i]);
	for (size_t i = 0; i < result->denial_count; i++)
		if (result->denials[i].action != ACTION_BLOCKED)
			findings_log_line(server, "notice", "%s", result->denials[i].message);
}

static bool is_new(struct server *server, const struct denial *denial)
{
	if (denial->action != ACTION_REPORTED && denial->action != ACTION_HELD_BACK)
		return true;
	AUTO_POOL struct pool pool = { 0 };
	struct stat st = { 0 };
	stat_exact(AT_FDCWD, denial->target, &st);
	const char *key =
		pool_printf(&pool, "%" PRId64 " %s", S_ISDIR(st.st_mode) ? 0 : clock_ns(st.st_ctim),
			    denial->message);
	if (strings_have(&server->told, key))
		return false;
	if (server->told.count < TOLD_MAX)
		strings_add(&server->pool, &server->told, pool_string(&server->pool, key));
	return true;
}

static void take(struct server *server, struct result *found)
{
	size_t kept = 0;
	for (size_t i = 0; i < found->denial_count; i++)
		if (is_new(server, &found->denials[i]))
			found->denials[kept++] = found->denials[i];
	found->denial_count = kept;
	findings_log(server, found);
	if (server->findings.notes.count < RESULT_DENIALS_MAX)
		result_add_findings(&server->findings, found);
	result_free(found);
}

void findings_collect(struct server *server, bool saw_sudo, enum watcher_request request,
		      const char *label)
{
	struct result found = { 0 };
	supervisor_inspect(&server->supervisor, saw_sudo, request, label, &found);
	watcher_client_wait(&server->supervisor.watcher, &found);
	server->findings.changed_files = label ? found.changed_files : 0;
	take(server, &found);
}

void findings_move(struct server *server, struct result *result)
{
	result_add_findings(result, &server->findings);
	result->changed_files += server->findings.changed_files;
	result_free(&server->findings);
	server->findings = (struct result){ 0 };
}
