#include "net/broker/audit.h"

#include <search.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/json.h"
#include "net/broker_messages.h"
#include "plan/core/broker_config.h"
#include "store/log.h"

struct kind {
	const char *key;
	struct counters *counters; /* of a refusal */
};

static int compare_kinds(const void *a, const void *b)
{
	return strcmp(((const struct kind *)a)->key, ((const struct kind *)b)->key);
}

/* Returns NULL if it is new, and there is no room for more. */
static struct kind *find_kind(struct audit *audit, const char *key, size_t count, bool *is_new)
{
	struct kind **found = tfind(&(struct kind){ key }, &audit->kinds, compare_kinds);
	*is_new = false;
	if (found || count == AUDIT_KINDS_MAX)
		return found ? *found : NULL;
	struct kind *kind = pool_alloc(&audit->pool, sizeof(*kind));
	if (!kind)
		return NULL;
	kind->key = pool_string(&audit->pool, key);
	*is_new = tsearch(kind, &audit->kinds, compare_kinds) != NULL;
	return *is_new ? kind : NULL;
}

static bool has_room(struct audit *audit, bool is_new)
{
	bool fits = is_new || audit->log_bytes < AUDIT_BYTES_FOR_REPEATS;
	audit->unlogged += !fits;
	return fits;
}

static void append(struct audit *audit, const char *event, json_t *details)
{
	int size = log_append(audit->log_fd, event, details);
	if (size < 0)
		audit->write_error = size;
	else
		audit->log_bytes += (uint64_t)size;
}

static json_t *path_json(const char *path)
{
	char shortened[REFUSAL_PATH_BYTES_MAX + 1];
	snprintf(shortened, sizeof(shortened), "%s", path ? path : "");
	return shortened[0] ? json_printable(shortened) : NULL;
}

void audit_allow(struct audit *audit, const struct audit_entry *entry)
{
	const struct target *target = entry->target;
	char key[sizeof(struct target_text) + 64];
	snprintf(key, sizeof(key), "+ %s %s %zu", target_format(target).text,
		 entry->method ? entry->method : "", entry->secrets.count);
	bool is_new;
	find_kind(audit, key, audit->allowed_kinds, &is_new);
	audit->allowed_kinds += is_new;
	audit->allowed++;
	if (!has_room(audit, is_new))
		return;

	json_t *secrets = entry->secrets.count > 0 ? json_printable_list(&entry->secrets) : NULL;
	append(audit, "allowed",
	       json_pack("{ss si ss* ss* so* so so*}", "host", target->host.name, "port",
			 target->port, "address", entry->address, "method", entry->method, "path",
			 path_json(entry->path), "rule", json_printable(entry->rule), "secrets",
			 secrets));
}

static void start_counters(struct audit *audit, struct kind *kind, const struct target *target,
			   const struct refusal *refusal)
{
	kind->counters = pool_alloc(&audit->pool, sizeof(*kind->counters));
	if (!kind->counters)
		return;
	*kind->counters = (struct counters){ *refusal, *target };
	audit->counters[audit->refused_kinds++] = kind->counters;
	if (audit->refusals_fd < 0 || audit->refused_kinds > AUDIT_SHOWN_INSIDE_MAX)
		return;

	/* The sandbox may have filled the space that this file lies in. That is its own loss. */
	AUTO_TEXT struct text line = { 0 };
	refusal_describe(refusal, target, 1, &line);
	text_put(&line, "\n");
	write_all(audit->refusals_fd, text_string(&line), line.size);
}

static void tell(struct audit *audit, const char *text)
{
	if (audit->told_kinds++ >= AUDIT_NEWS_MAX)
		return;
	struct broker_message message = { FROM_BROKER_NOTICE, .notice = { "" } };
	snprintf(message.notice.text, sizeof(message.notice.text), "%s", text);
	broker_send(BROKER_CHANNEL_FD, message);
}

void audit_refuse(struct audit *audit, const struct target *target, const struct refusal *refusal)
{
	AUTO_TEXT struct text key = { 0 };
	refusal_describe(refusal, target, 1, &key);
	bool is_new;
	struct kind *kind = find_kind(audit, text_string(&key), audit->refused_kinds, &is_new);
	if (is_new)
		start_counters(audit, kind, target, refusal);
	if (kind && kind->counters && kind->counters->times++ == 0)
		tell(audit, kind->key);
	audit->refused++;
	audit->warned += reason_is_warning(refusal->reason);
	if (!has_room(audit, is_new))
		return;

	const char *event = reason_is_failure(refusal->reason) ? "failed" : "blocked";
	append(audit, reason_is_warning(refusal->reason) ? "warning" : event,
	       json_pack("{ss si ss* so* ss so}", "host", target->host.name, "port", target->port,
			 "method", refusal->method[0] ? refusal->method : NULL, "path",
			 path_json(refusal->path), "reason", reason_name(refusal->reason),
			 "message", json_printable(refusal->text)));
}

static void send_counters(const struct counters *counters, int channel_fd)
{
	AUTO_TEXT struct text line = { 0 };
	refusal_describe(&counters->refusal, &counters->target, counters->times, &line);
	struct broker_refused_message refused = { reason_is_failure(counters->refusal.reason) };
	snprintf(refused.target, sizeof(refused.target), "%s",
		 target_format(&counters->target).text);
	snprintf(refused.text, sizeof(refused.text), "%s", text_string(&line));
	broker_send(channel_fd, (struct broker_message){ FROM_BROKER_REFUSED, .refused = refused });
}

void audit_report(struct audit *audit, int channel_fd)
{
	uint64_t rest = audit->refused - audit->reported;
	size_t sent = 0;
	for (size_t i = 0; i < audit->refused_kinds; i++) {
		struct counters *counters = audit->counters[i];
		if (counters->times > 0 && sent++ < AUDIT_SUMMED_UP_MAX) {
			send_counters(counters, channel_fd);
			rest -= counters->times;
		}
		counters->times = 0;
	}
	audit->reported = audit->refused;
	audit->told_kinds = 0;
	broker_send(channel_fd, (struct broker_message){ FROM_BROKER_SUMMARY,
							 .summary = { (int)min_u64(rest, INT32_MAX),
								      audit->write_error } });
}

void audit_finish(struct audit *audit, int channel_fd)
{
	if (audit->log_fd >= 0)
		append(audit, "end",
		       json_pack("{sI sI sI}", "allowed", (json_int_t)audit->allowed, "refused",
				 (json_int_t)(audit->refused - audit->warned), "unlogged",
				 (json_int_t)audit->unlogged));

	audit_report(audit, channel_fd);
}
