#include "result/result.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/lists.h"

#define SHORT_RUN_MS 30000 /* after a longer one, what was told may have scrolled away */

static const struct {
	const char *name;
	int exit_code;
} OUTCOMES[] = {
	[OUTCOME_EXITED] = { "exited", 0 },
	[OUTCOME_SIGNALED] = { "signaled", EXIT_SIGNAL_BASE },
	[OUTCOME_TIMEOUT] = { "timeout", EXIT_TIME_LIMIT },
	[OUTCOME_CPU_TIME] = { "cpu-time", EXIT_TIME_LIMIT },
	[OUTCOME_OUT_OF_MEMORY] = { "out-of-memory", EXIT_SPACE_LIMIT },
	[OUTCOME_DISK_FULL] = { "disk-full", EXIT_SPACE_LIMIT },
	[OUTCOME_CANCELLED] = { "cancelled", EXIT_SIGNAL_BASE },
	[OUTCOME_ERROR] = { "error", EXIT_HUTCH_FAILED },
};

static const char *const ACTIONS[] = {
	[ACTION_REPORTED] = "reported",   [ACTION_DISARMED] = "disarmed",
	[ACTION_HELD_BACK] = "held-back", [ACTION_COVERED_AGAIN] = "covered-again",
	[ACTION_REFUSED] = "refused",     [ACTION_BLOCKED] = "blocked",
};

const char *action_name(enum action action)
{
	return ACTIONS[action];
}

enum action action_parse(const char *name)
{
	for (enum action action = 0; action < COUNT_OF(ACTIONS); action++)
		if (same(ACTIONS[action], name))
			return action;
	return ACTION_REPORTED;
}

const char *outcome_name(enum outcome outcome)
{
	return OUTCOMES[outcome].name;
}

const char *enforcement_name(enum enforcement enforcement)
{
	return enforcement == ENFORCED_BY_KERNEL ? "kernel" : "supervised";
}

void result_end(struct result *result, enum outcome outcome, const char *format, ...)
{
	result->outcome = outcome;
	result->exit_code = OUTCOMES[outcome].exit_code;
	result->error_kind = ERROR_FAILED;
	va_list args;
	va_start(args, format);
	result->message = pool_vprintf(&result->pool, format, args);
	va_end(args);
}

void result_fail(struct result *result, const struct error *err)
{
	result_end(result, OUTCOME_ERROR, "%s", err->text);
	result->error_kind = err->kind;
}

void result_deny(struct result *result, enum action action, const char *target, const char *format,
		 ...)
{
	if (result->denial_count > RESULT_DENIALS_MAX)
		return;
	struct denial denial = {
		.action = ACTION_REPORTED,
		.target = "",
		.message = "there is more to report than fits here: look over the whole workspace "
			   "before you run git or an editor in it",
	};
	if (result->denial_count < RESULT_DENIALS_MAX) {
		va_list args;
		va_start(args, format);
		denial = (struct denial){ action, pool_string(&result->pool, target),
					  pool_vprintf(&result->pool, format, args) };
		va_end(args);
	}

	struct denial *denials =
		pool_grow(&result->pool, result->denials, result->denial_count, sizeof(denial));
	if (!denials)
		return;
	denials[result->denial_count++] = denial;
	result->denials = denials;
}

void result_note(struct result *result, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	strings_add(&result->pool, &result->notes, pool_vprintf(&result->pool, format, args));
	va_end(args);
}

void result_add_findings(struct result *result, const struct result *other)
{
	for (size_t i = 0; i < other->notes.count; i++)
		result_note(result, "%s", other->notes.items[i]);
	for (const struct denial *one = other->denials; one < other->denials + other->denial_count;
	     one++)
		result_deny(result, one->action, one->target, "%s", one->message);
}

int result_write(const struct result *result)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text numbers = { 0 };
	struct strings parts[RESULT_PART_COUNT] = {
		[RESULT_LAYERS] = result->layers, [RESULT_NOTES] = result->notes
	};
	text_printf(&numbers, "%d %u %d %" PRIu64 " %" PRIu64 " %" PRIu64 " %d", result->started,
		    result->outcome, result->exit_code, result->wall_ms, result->cpu_ms,
		    result->peak_memory_bytes, result->bounds_temp);
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		text_printf(&numbers, " %u", result->limits[limit]);
	text_printf(&numbers, " %zu %u", result->changed_files, result->error_kind);
	strings_add(&pool, &parts[RESULT_NUMBERS], text_string(&numbers));
	if (result->message)
		strings_add(&pool, &parts[RESULT_MESSAGE], result->message);
	if (result->sandbox)
		strings_add(&pool, &parts[RESULT_SANDBOX], result->sandbox);
	for (const struct denial *one = result->denials;
	     one < result->denials + result->denial_count; one++) {
		strings_add(&pool, &parts[RESULT_DENIALS], action_name(one->action));
		strings_add(&pool, &parts[RESULT_DENIALS], one->target);
		strings_add(&pool, &parts[RESULT_DENIALS], one->message);
	}
	return pool.failed ? -ENOMEM : lists_write(parts, RESULT_PART_COUNT);
}

bool result_unpack(struct result *result, const struct strings parts[RESULT_PART_COUNT])
{
	char *at = (char *)strings_first(&parts[RESULT_NUMBERS]);
	if (!at)
		return false;
	result->started = strtoull(at, &at, 10);
	result->outcome = (enum outcome)min_u64(strtoull(at, &at, 10), OUTCOME_ERROR);
	result->exit_code = (uint8_t)strtoull(at, &at, 10);
	result->wall_ms = strtoull(at, &at, 10);
	result->cpu_ms = strtoull(at, &at, 10);
	result->peak_memory_bytes = strtoull(at, &at, 10);
	result->bounds_temp = strtoull(at, &at, 10);
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		result->limits[limit] =
			(enum enforcement)min_u64(strtoull(at, &at, 10), ENFORCED_BY_SUPERVISION);
	result->changed_files = strtoull(at, &at, 10);
	result->error_kind = (enum error_kind)strtoul(at, &at, 10);
	result->message = strings_first(&parts[RESULT_MESSAGE]);
	result->sandbox = strings_first(&parts[RESULT_SANDBOX]);
	result->layers = parts[RESULT_LAYERS];
	result->notes = parts[RESULT_NOTES];
	const struct strings *denials = &parts[RESULT_DENIALS];
	for (size_t i = 0; i + 2 < denials->count; i += 3)
		result_deny(result, action_parse(denials->items[i]), denials->items[i + 1], "%s",
			    denials->items[i + 2]);
	return true;
}

int result_read(struct result *result, int fd)
{
	struct strings parts[RESULT_PART_COUNT] = { 0 };
	int status = lists_read(&result->pool, fd, parts, RESULT_PART_COUNT);
	if (status < 0)
		return status;
	return result_unpack(result, parts) ? 0 : -EPROTO;
}

void result_mark_told(struct result *result, const char *text)
{
	strings_add(&result->pool, &result->told, pool_string(&result->pool, text));
}

/* Of "blocked HOST (3 times): REASON", only the count is news to one who has just seen it. */
static void tell_news(const struct result *result, const char *text)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *reason = strstr(text, " times): "),
		   *count = reason ? memrchr(text, ' ', (size_t)(reason - text)) : NULL;
	reason = count ? reason + strlen(" times)") : NULL;
	const char *once =
		count ? pool_printf(&pool, "%.*s%s", (int)(count - text), text, reason) : text;
	if (result->wall_ms >= SHORT_RUN_MS || !strings_have(&result->told, once))
		console_say(text);
	else if (count)
		console_say(pool_copy(&pool, text, (size_t)(reason - text)));
}

void result_tell(const struct result *result)
{
	for (size_t i = 0; i < result->notes.count; i++)
		tell_news(result, result->notes.items[i]);
	for (size_t i = 0; i < result->denial_count; i++)
		tell_news(result, result->denials[i].message);
	if (result->message)
		console_say(result->message);
}
