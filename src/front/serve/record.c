#include "front/serve/record.h"

#include <stdio.h>

#define RECORD_VERSION 1
#define TIME_MS_MAX ((UINT64_C(1) << 47) - 1) /* its year has four digits */

const char *const STATE_NAMES[] = { "unclaimed", "running", "paused", "snapshot", NULL };

const char *id_node(const char *id)
{
	size_t size = strlen(id);
	bool is_id = size > ID_NODE_AT && size <= ID_BYTES_MAX &&
		     strspn(id, "0123456789abcdef") >= ID_NODE_AT &&
		     strspn(id, "0123456789abcdefghijklmnopqrstuvwxyz") == size;
	return is_id ? id + ID_NODE_AT : NULL;
}

void sandbox_identify(struct sandbox *sandbox, const char *id, const char *access,
		      const char *traffic)
{
	snprintf(sandbox->id, sizeof(sandbox->id), "%s", id);
	snprintf(sandbox->name, sizeof(sandbox->name), SANDBOX_NAME_PREFIX "%.*s", ID_PUBLIC_BYTES,
		 id);
	snprintf(sandbox->access_token, sizeof(sandbox->access_token), "%s", access);
	snprintf(sandbox->traffic_token, sizeof(sandbox->traffic_token), "%s", traffic);
}

int record_parse(const char *text, size_t size, struct sandbox *sandbox, struct error *err)
{
	json_auto_t *record = json_loadb(text, size, 0, NULL);
	if (json_whole(record, "version") > RECORD_VERSION)
		return refuse(err, "a later version of hutch wrote it");
	*sandbox = (struct sandbox){ .started_ms = json_whole(record, "started_ms"),
				     .end_ms = json_whole(record, "end_ms"),
				     .template_bytes =
					     (uint64_t)json_whole(record, "template_bytes") };
	sandbox_identify(sandbox, json_text(record, "id"), json_text(record, "access_token"),
			 json_text(record, "traffic_token"));
	while (sandbox->state < STATE_COUNT &&
	       !same(STATE_NAMES[sandbox->state], json_text(record, "state")))
		sandbox->state++;
	if (sandbox->state == STATE_COUNT || !id_node(sandbox->id) ||
	    (uint64_t)(sandbox->started_ms | sandbox->end_ms) > TIME_MS_MAX ||
	    strspn(sandbox->access_token, "0123456789abcdef") < TOKEN_BYTES ||
	    strspn(sandbox->traffic_token, "0123456789abcdef") < TOKEN_BYTES)
		return refuse(err, "it is damaged. Remove it, and the sandbox of that name");
	sandbox->config = json_incref(json_object_get(record, "config"));
	return 0;
}

char *record_format(const struct sandbox *sandbox)
{
	/* clang-format off */
	json_auto_t *record = json_pack("{si ss ss ss ss sI sI sI sO*}",
		"version", RECORD_VERSION,
		"id", sandbox->id,
		"state", STATE_NAMES[sandbox->state],
		"access_token", sandbox->access_token,
		"traffic_token", sandbox->traffic_token,
		"started_ms", (json_int_t)sandbox->started_ms,
		"end_ms", (json_int_t)sandbox->end_ms,
		"template_bytes", (json_int_t)sandbox->template_bytes,
		"config", sandbox->config);
	/* clang-format on */
	return json_dumps(record, JSON_COMPACT);
}
