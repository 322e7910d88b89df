#include "net/wire/lfs.h"

#include <stdlib.h>
#include <strings.h>

#include "base/json.h"

static bool leads_to(const char *url, const struct target *server)
{
	const char *authority = after_prefix(url, "https://");
	struct target target;
	return authority && target_parse(authority, strcspn(authority, "/?#"), &target) &&
	       same(target.host.name, server->host.name) &&
	       (target.port ?: PORT_HTTPS) == server->port;
}

static bool replace_in_action(json_t *action, const struct target *server,
			      const char *authorization)
{
	if (!leads_to(json_string_value(json_object_get(action, "href")) ?: "", server))
		return false;
	bool has_one = false;
	const char *name;
	json_t *value, *headers = json_object_get(action, "header");
	json_object_foreach (headers, name, value)
		if (strcasecmp(name, "authorization") == 0)
			has_one |= json_string_set(value, authorization) == 0;
	return has_one;
}

bool lfs_replace_authorization(struct cursor reply, const struct target *server,
			       const char *authorization, struct text *out)
{
	json_t *batch = reply.left <= LFS_BATCH_BYTES_MAX
				? json_loadb((const char *)reply.at, reply.left, 0, NULL)
				: NULL;
	const json_t *objects = json_object_get(batch, "objects");
	bool has_one = false;
	for (size_t i = 0; i < json_array_size(objects); i++) {
		const char *name;
		json_t *action, *actions = json_object_get(json_array_get(objects, i), "actions");
		json_object_foreach (actions, name, action)
			has_one |= replace_in_action(action, server, authorization);
	}

	char *text = has_one ? json_dumps(batch, JSON_COMPACT) : NULL;
	text_put(out, text ?: "");
	out->failed |= has_one && !text;
	free(text);
	json_decref(batch);
	return has_one;
}
