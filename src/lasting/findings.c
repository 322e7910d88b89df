/* What a lasting sandbox has done to the host's folders, and the keeper's lines in its log. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/fd.h"
#include "lasting/keeper.h"
#include "store/log.h"

#define TOLD_MAX 1000

void findings_log_line(const struct keeper *keeper, const char *event, const char *format, ...)
{
	AUTO_TEXT struct text text = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&text, format, args);
	va_end(args);
	log_append(keeper->log_fd, event,
		   json_pack("{so}", "message", json_printable(text_string(&text))));
}

/* The broker has logged its own refusals. */
void findings_log(const struct keeper *keeper, const struct result *result)
{
	for (size_t i = 0; i < result->notes.count; i++)
		findings_log_line(keeper, "notice", "%s", result->notes.items[i]);
	for (size_t i = 0; i < result->denial_count; i++)
		if (!same(result->denials[i].action, "blocked"))
			findings_log_line(keeper, "notice", "%s", result->denials[i].message);
}

static bool is_new(struct keeper *keeper, const struct denial *denial)
{
	if (!same(denial->action, "reported") && !same(denial->action, "held-back"))
		return true;
	AUTO_POOL struct pool pool = { 0 };
	struct stat st = { 0 };
	stat_exact(AT_FDCWD, denial->target, &st);
	const char *key =
		pool_printf(&pool, "%" PRId64 " %s", S_ISDIR(st.st_mode) ? 0 : clock_ns(st.st_ctim),
			    denial->message);
	if (strings_have(&keeper->told, key))
		return false;
	if (keeper->told.count < TOLD_MAX)
		strings_add(&keeper->pool, &keeper->told, pool_string(&keeper->pool, key));
	return true;
}

static void take(struct keeper *keeper, struct result *found)
{
	size_t kept = 0;
	for (size_t i = 0; i < found->denial_count; i++)
		if (is_new(keeper, &found->denials[i]))
			found->denials[kept++] = found->denials[i];
	found->denial_count = kept;
	findings_log(keeper, found);
	if (keeper->findings.notes.count < RESULT_DENIALS_MAX)
		result_add_findings(&keeper->findings, found);
	result_free(found);
}

void findings_collect(struct keeper *keeper, bool saw_sudo, enum watcher_request request,
		      const char *label)
{
	struct result found = { 0 };
	supervisor_inspect(&keeper->supervisor, saw_sudo, request, label, &found);
	watching_wait(&keeper->supervisor, &found);
	keeper->findings.changed_files = label ? found.changed_files : 0;
	take(keeper, &found);
}

void findings_hand_over(struct keeper *keeper, struct result *result)
{
	result_add_findings(result, &keeper->findings);
	result->changed_files += keeper->findings.changed_files;
	result_free(&keeper->findings);
	keeper->findings = (struct result){ 0 };
}
