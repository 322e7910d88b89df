/* Lists of sandboxes and snapshots, from every node, a page at a time. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/host.h"
#include "front/serve/api.h"
#include "front/serve/parse.h"
#include "front/serve/peers.h"

#define PAGE_DEFAULT 100
#define PAGE_MAX 1000
#define POSITION_BYTES 128

json_t *api_time(int64_t ms)
{
	char text[32];
	struct tm parts;
	strftime(text, sizeof(text), "%FT%T", gmtime_r(&(time_t){ ms / 1000 }, &parts));
	return json_sprintf("%s.%03dZ", text, (int)(ms % 1000));
}

uint64_t api_memory_bytes(const struct policy *ceiling)
{
	if (ceiling->limits[LIMIT_MEMORY] == LIMIT_DEFAULT)
		return host_ram_bytes() / 100 * LIMITS_DEFAULT_MEMORY_PERCENT;
	return min_u64(ceiling->limits[LIMIT_MEMORY], host_ram_bytes());
}

json_int_t api_cpu_count(const struct policy *ceiling)
{
	return policy_limits(ceiling, LIMIT_CPUS)
		       ? (json_int_t)(ceiling->limits[LIMIT_CPUS] + 999) / 1000
		       : sysconf(_SC_NPROCESSORS_ONLN);
}

static json_t *member(const json_t *object, const char *name)
{
	json_t *value = json_object_get(object, name);
	return json_is_null(value) ? NULL : value;
}

json_t *api_describe(const struct server *server, const struct sandbox *sandbox)
{
	const struct policy *ceiling = &server->settings.ceiling;
	const json_t *config = sandbox->config;
	/* clang-format off */
	return json_pack("{ss ss ss ss ss so so sI sI sI sO* sO* sO* s{ss sb}}",
		"sandboxID", sandbox->id,
		"templateID", json_text(config, "templateID"),
		"clientID", server->settings.node,
		"envdVersion", ENVD_VERSION,
		"state", STATE_NAMES[sandbox->state],
		"startedAt", api_time(sandbox->started_ms),
		"endAt", api_time(sandbox->end_ms),
		"cpuCount", api_cpu_count(ceiling),
		"memoryMB", (json_int_t)(api_memory_bytes(ceiling) / MIB),
		"diskSizeMB", (json_int_t)(policy_limits(ceiling, LIMIT_DISK) ? ceiling->limits[LIMIT_DISK] / MIB : 0),
		"metadata", member(config, "metadata"),
		"allowInternetAccess", member(config, "allow_internet_access"),
		"network", member(config, "network"),
		"lifecycle",
			"onTimeout", json_is_true(member(config, "autoPause")) ? "pause" : "kill",
			"autoResume", json_is_true(member(member(config, "autoResume"), "enabled")));
	/* clang-format on */
}

json_t *api_describe_snapshot(const struct sandbox *snapshot)
{
	const char *name = json_text(snapshot->config, "name");
	return json_pack("{ss s[s*] so}", "snapshotID", snapshot->id, "names",
			 name[0] ? name : NULL, "startedAt", api_time(snapshot->started_ms));
}

/* E2B's names have a tag, which is "default" if none is given. */
bool api_snapshot_is_named(const struct sandbox *snapshot, const char *name)
{
	const char *own = json_text(snapshot->config, "name"),
		   *tag = own[0] ? after_prefix(name, own) : NULL;
	return snapshot->state == STATE_SNAPSHOT &&
	       (same(name, snapshot->id) || (tag && (!tag[0] || same(tag, ":default"))));
}

struct listing {
	struct request *request;
	json_t *items;
	struct strings states, pairs; /* the second: the metadata's keys and values in turn */
	int64_t after_ms;
};

/* It sorts by time, and means the same on every node. */
static const char *position(const json_t *item, char text[POSITION_BYTES])
{
	snprintf(text, POSITION_BYTES, "%s%s%s", json_text(item, "startedAt"),
		 json_text(item, "sandboxID"), json_text(item, "snapshotID"));
	return text;
}

static int compare_positions(const char *a, const char *b, bool ascends)
{
	return ascends ? strcmp(a, b) : strcmp(b, a);
}

static int compare(const void *a, const void *b, void *ascends)
{
	char first[POSITION_BYTES], second[POSITION_BYTES];
	return compare_positions(position(*(json_t *const *)a, first),
				 position(*(json_t *const *)b, second), *(bool *)ascends);
}

/* A peer gets one item more than a page, which tells whether there is another. */
static int answer_page(struct request *request, json_t *items, struct error *err)
{
	const char *typed = request_parameter(request, "limit"),
		   *after = request_parameter(request, "nextToken") ?: "";
	uint64_t limit = same(request->path, "/sandboxes") ? SIZE_MAX - 1 : PAGE_DEFAULT;
	if (typed && (units_parse(UNIT_COUNT, typed, &limit, err) < 0 || limit > PAGE_MAX))
		return refuse(err, "limit must be from 1 to %d", PAGE_MAX);
	if (peers_gather(request, items, err) < 0)
		return err->code;
	bool ascends = same(request_parameter(request, "order") ?: "", "asc");
	size_t count = 0;
	char text[POSITION_BYTES];
	json_t **sorted =
		pool_alloc(&request->pool, (json_array_size(items) + 1) * sizeof(json_t *));
	if (!sorted)
		return pool_check(&request->pool, err);
	for (size_t i = 0; i < json_array_size(items); i++)
		if (!after[0] ||
		    compare_positions(position(json_array_get(items, i), text), after, ascends) > 0)
			sorted[count++] = json_array_get(items, i);
	qsort_r(sorted, count, sizeof(json_t *), compare, &ascends);

	json_t *page = json_array();
	for (size_t i = 0;
	     i < min_u64(count, limit + (request_header(request, UPSTREAM_FORWARDED) != NULL)); i++)
		json_array_append(page, sorted[i]);
	request_answer(request, MHD_HTTP_OK, page);
	if (count > limit && request->response)
		MHD_add_response_header(request->response, "X-Next-Token",
					position(sorted[limit - 1], text));
	return 0;
}

static bool add_sandbox(const struct sandbox *sandbox, void *context)
{
	struct listing *listing = context;
	const char *template = request_parameter(listing->request, "template");
	bool is_wanted = (sandbox->state == STATE_RUNNING || sandbox->state == STATE_PAUSED) &&
			 sandbox->started_ms >= listing->after_ms &&
			 (listing->states.count == 0 ||
			  strings_have(&listing->states, STATE_NAMES[sandbox->state])) &&
			 (!template || same(template, json_text(sandbox->config, "templateID")));
	for (size_t i = 0; is_wanted && i + 1 < listing->pairs.count; i += 2) {
		const char *value = json_string_value(json_object_get(
			json_object_get(sandbox->config, "metadata"), listing->pairs.items[i]));
		is_wanted = value && same(value, listing->pairs.items[i + 1]);
	}
	if (is_wanted)
		json_array_append_new(listing->items,
				      api_describe(listing->request->server, sandbox));
	return false;
}

/* They come as one list with commas, or one at a time. */
static enum MHD_Result add_states(void *context, enum MHD_ValueKind kind, const char *name,
				  const char *value)
{
	(void)kind;
	struct listing *listing = context;
	char *rest = same(name, "state") && value && value[0]
			     ? (char *)pool_string(&listing->request->pool, value)
			     : NULL;
	for (const char *state; !listing->request->pool.failed && (state = strsep(&rest, ","));)
		strings_add(&listing->request->pool, &listing->states, state);
	return MHD_YES;
}

int api_list(struct request *request, const char *unused, json_t *body, struct error *err)
{
	(void)unused, (void)body;
	json_auto_t *items = json_array();
	struct listing listing = { request, items };
	const char *after = request_parameter(request, "startedAfter");
	if (after && parse_time(after, &listing.after_ms, err) < 0)
		return err->code;
	if (same(request->path, "/sandboxes"))
		strings_add(&request->pool, &listing.states, STATE_NAMES[STATE_RUNNING]);
	MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, add_states, &listing);
	parse_metadata(&request->pool, request_parameter(request, "metadata") ?: "",
		       &listing.pairs);
	if (pool_check(&request->pool, err) < 0)
		return err->code;
	registry_visit(&request->server->registry, add_sandbox, &listing);
	return answer_page(request, items, err);
}

static bool add_snapshot(const struct sandbox *snapshot, void *context)
{
	struct listing *listing = context;
	const char *source = request_parameter(listing->request, "sandboxID"),
		   *name = request_parameter(listing->request, "name");
	if (api_snapshot_is_named(snapshot, name ?: snapshot->id) &&
	    (!source || same(source, json_text(snapshot->config, "sandboxID"))))
		json_array_append_new(listing->items, api_describe_snapshot(snapshot));
	return false;
}

int api_list_snapshots(struct request *request, const char *unused, json_t *body, struct error *err)
{
	(void)unused, (void)body;
	json_auto_t *items = json_array();
	registry_visit(&request->server->registry, add_snapshot,
		       &(struct listing){ request, items });
	return answer_page(request, items, err);
}
