/* The routes that make and change one sandbox. */
#include "front/serve/api.h"

#include <stdlib.h>

#include "front/serve/ceiling.h"
#include "front/serve/expiry.h"
#include "front/serve/lifecycle.h"
#include "front/serve/spares.h"
#include "policy/name.h"

#define DEFAULT_TIMEOUT_MS 300000
#define TIMEOUT_SECONDS_MAX (INT64_C(100) * 366 * 24 * 3600)
#define METRICS_MS 10000
#define METRICS_SLACK_SECONDS 5

static bool is_unset(const json_t *value)
{
	return json_is_null(value) || (json_is_object(value) && json_object_size(value) == 0) ||
	       (json_is_array(value) && json_array_size(value) == 0);
}

int api_check_members(json_t *object, const char *const *known, struct error *err)
{
	const char *name;
	json_t *value;
	json_auto_t *members = json_copy(object);
	json_object_foreach (members, name, value) {
		if (listed(known, name))
			continue;
		if (!is_unset(value))
			return fail_saying(err, -ENOSYS, "hutch does not support '%.64s'", name);
		json_object_del(object, name);
	}
	return 0;
}

static int check_type(const json_t *object, const char *name, json_type type, const char *what,
		      struct error *err)
{
	const json_t *value = json_object_get(object, name);
	if (!value || json_is_null(value) || json_typeof(value) == type ||
	    (type == JSON_TRUE && json_is_false(value)))
		return 0;
	return refuse(err, "%s must be %s", name, what);
}

static int check_flag(const json_t *object, const char *name, struct error *err)
{
	return check_type(object, name, JSON_TRUE, "true or false", err);
}

static int check_strings(const json_t *body, const char *member, size_t most, struct error *err)
{
	const char *name;
	json_t *map = json_object_get(body, member), *value;
	if (check_type(body, member, JSON_OBJECT, "an object", err) < 0)
		return err->code;
	json_object_foreach (map, name, value)
		if (!json_is_string(value) ||
		    (same(member, "envVars") && (!name[0] || strchr(name, '='))))
			return refuse(err,
				      "%s: '%.64s' needs a usable name, and a string for its value",
				      member, name);
	if (json_dumpb(map, NULL, 0, JSON_COMPACT) > most)
		return fail_saying(err, -EFBIG, "%s may have at most %zu KiB, as JSON", member,
				   (size_t)(most / KIB));
	return 0;
}

static int check_network(const struct settings *settings, const json_t *config, struct error *err)
{
	static const char *const KNOWN[] = { "allowOut", "denyOut", "allowPublicTraffic",
					     "maskRequestHost", NULL };
	AUTO_POOL struct pool pool = { 0 };
	json_t *network = json_object_get(config, "network");
	const char *mask = json_text(network, "maskRequestHost");
	if (strlen(mask) > HOST_NAME_BYTES_MAX || mask[strspn(mask, NAME_LETTERS ".-_:[]${}")])
		return refuse(err, "maskRequestHost is not a host");
	return check_type(config, "network", JSON_OBJECT, "an object", err)
		       ?: check_flag(config, "allow_internet_access", err)
		       ?: check_flag(network, "allowPublicTraffic", err)
		       ?: check_type(network, "maskRequestHost", JSON_STRING, "a host", err)
		       ?: api_check_members(network, KNOWN, err)
		       ?: ceiling_narrow(&pool, &settings->ceiling, config, &(struct strings){ 0 }, err);
}

/* It goes into the record, so each member must have a bound. Every sandbox is `secure`. */
static int check_config(const struct settings *settings, json_t *config, struct error *err)
{
	static const char *const KNOWN[] = { "templateID", "timeout",   "metadata",
					     "envVars",    "secure",    "allow_internet_access",
					     "network",    "autoPause", "autoPauseMemory",
					     "autoResume", NULL };
	json_t *resume = json_object_get(config, "autoResume");
	return api_check_members(config, KNOWN, err)
		       ?: check_flag(config, "secure", err)
		       ?: check_strings(config, "envVars", API_VARIABLES_BYTES_MAX, err)
		       ?: check_strings(config, "metadata", API_METADATA_BYTES_MAX, err)
		       ?: check_flag(config, "autoPause", err)
		       ?: check_flag(config, "autoPauseMemory", err)
		       ?: check_type(config, "autoResume", JSON_OBJECT, "an object", err)
		       ?: api_check_members(resume, (const char *[]){ "enabled", NULL }, err)
		       ?: check_flag(resume, "enabled", err)
		       ?: check_network(settings, config, err);
}

static int check_lifetime(const struct settings *settings, int64_t lifetime_ms, struct error *err)
{
	if ((uint64_t)lifetime_ms <= settings->lifetime_ms)
		return 0;
	return refuse(err, "the timeout is too long: this server lets a sandbox run for at most %s",
		      units_format(UNIT_MILLISECONDS, settings->lifetime_ms).text);
}

int api_read_timeout(const struct settings *settings, const json_t *body, int64_t *timeout_ms,
		     struct error *err)
{
	const json_t *timeout = json_object_get(body, "timeout");
	json_int_t seconds = json_integer_value(timeout);
	if (check_type(body, "timeout", JSON_INTEGER, "a whole number of seconds", err) < 0)
		return err->code;
	if (seconds < 0 || seconds > TIMEOUT_SECONDS_MAX)
		return refuse(err, "timeout is out of range");
	*timeout_ms = json_is_integer(timeout)
			      ? seconds * 1000
			      : (int64_t)min_u64(DEFAULT_TIMEOUT_MS, settings->lifetime_ms);
	return check_lifetime(settings, *timeout_ms, err);
}

/* E2B's Sandbox. */
static json_t *describe_briefly(const struct server *server, const struct sandbox *sandbox)
{
	/* clang-format off */
	return json_pack("{ss ss ss ss ss ss ss}",
		"sandboxID", sandbox->id,
		"templateID", json_text(sandbox->config, "templateID"),
		"clientID", server->settings.node,
		"envdVersion", ENVD_VERSION,
		"domain", server->settings.domain,
		"envdAccessToken", sandbox->access_token,
		"trafficAccessToken", sandbox->traffic_token);
	/* clang-format on */
}

static int launch(struct server *server, const struct template *template,
		  const struct sandbox *source, json_t *config, json_t **answer, struct error *err)
{
	AUTO_SANDBOX struct sandbox sandbox = { 0 };
	int64_t timeout_ms = 0;
	if (api_read_timeout(&server->settings, config, &timeout_ms, err) < 0 ||
	    (template ? spares_take(server, template, &sandbox, err)
		      : lifecycle_fork(server, source, false, &sandbox, err)) < 0)
		return err->code;
	sandbox.config = json_incref(config);
	sandbox_configure(&sandbox, "timeout", json_integer((timeout_ms + 999) / 1000));
	int status = lifecycle_set_rules(server, &sandbox, err);
	sandbox.state = STATE_RUNNING;
	sandbox.started_ms = wall_clock_ms();
	sandbox.end_ms = sandbox.started_ms + timeout_ms;
	if (status < 0 || registry_save(&sandbox, err) < 0) {
		lifecycle_remove(&sandbox, &(struct error){ 0 });
		return err->code;
	}
	server->created++;
	*answer = describe_briefly(server, &sandbox);
	return 0;
}

int api_claim(struct server *server, struct error *err)
{
	if (registry_claim(&server->registry, server->settings.sandboxes_max))
		return 0;
	return fail_saying(
		err, -EDQUOT,
		"this server holds at most %llu sandboxes and snapshots. Its operator can raise --max-sandboxes",
		(unsigned long long)server->settings.sandboxes_max);
}

int api_launch(struct server *server, const struct template *template, const struct sandbox *source,
	       json_t *config, json_t **answer, struct error *err)
{
	if (api_claim(server, err) < 0)
		return err->code;
	int status = launch(server, template, source, config, answer, err);
	registry_unclaim(&server->registry);
	return status;
}

struct repeat {
	const struct server *server;
	const char *key;
	json_t *answer;
};

static bool is_repeat(const struct sandbox *sandbox, void *context)
{
	struct repeat *repeat = context;
	if (sandbox->state == STATE_RUNNING &&
	    same(json_text(sandbox->config, "idempotencyKey"), repeat->key))
		repeat->answer = describe_briefly(repeat->server, sandbox);
	return repeat->answer;
}

int api_create(struct request *request, const char *unused, json_t *config, struct error *err)
{
	(void)unused;
	struct server *server = request->server;
	struct repeat repeat = { server, request_header(request, "Idempotency-Key") ?: "" };
	if (check_config(&server->settings, config, err) < 0)
		return err->code;
	if (repeat.key[0] && registry_visit(&server->registry, is_repeat, &repeat)) {
		request_answer(request, MHD_HTTP_CREATED, repeat.answer);
		return 0;
	}
	json_object_set_new(config, "idempotencyKey", json_string(repeat.key));

	AUTO_SANDBOX struct sandbox snapshot = { 0 };
	const struct template *template =
		settings_find_template(&server->settings, json_text(config, "templateID"));
	if (!template &&
	    api_find_snapshot(request, json_text(config, "templateID"), &snapshot, err) < 0)
		return err->code;
	if (request->upstream)
		return 0;
	if (json_is_object(json_object_get(snapshot.config, "envVars"))) {
		json_t *variables = json_copy(json_object_get(snapshot.config, "envVars"));
		json_object_update(variables, json_object_get(config, "envVars"));
		json_object_set_new(config, "envVars", variables);
	}
	json_t *answer = NULL;
	if (check_strings(config, "envVars", API_VARIABLES_BYTES_MAX, err) < 0 ||
	    api_launch(server, template, &snapshot, config, &answer, err) < 0)
		return err->code;
	request_answer(request, MHD_HTTP_CREATED, answer);
	return 0;
}

static int check_found(const char *id, const struct sandbox *sandbox, struct error *err)
{
	if (sandbox->state == STATE_RUNNING || sandbox->state == STATE_PAUSED)
		return 0;
	return fail_saying(err, -ESRCH, "the sandbox %.64s was not found", id);
}

/* Requests that queue for the lock would otherwise keep expiry_check() from ever getting it. */
int api_lock(struct request *request, const char *id, struct sandbox *sandbox, struct error *err)
{
	if (registry_lock(&request->server->registry, id, sandbox) &&
	    expiry_apply(request->server, sandbox, err) < 0)
		return err->code;
	return check_found(id, sandbox, err);
}

int api_get(struct request *request, const char *id, json_t *body, struct error *err)
{
	(void)body;
	AUTO_SANDBOX struct sandbox sandbox = { 0 };
	registry_find(&request->server->registry, id, &sandbox);
	if (check_found(id, &sandbox, err) < 0)
		return err->code;
	json_t *detail = api_describe(request->server, &sandbox);
	json_object_update_new(detail, describe_briefly(request->server, &sandbox));
	request_answer(request, MHD_HTTP_OK, detail);
	return 0;
}

int api_kill(struct request *request, const char *id, json_t *body, struct error *err)
{
	(void)body;
	AUTO_SANDBOX struct sandbox sandbox = { 0 };
	return api_lock(request, id, &sandbox, err) ?: lifecycle_remove(&sandbox, err);
}

int api_connect(struct request *request, const char *id, json_t *body, struct error *err)
{
	struct server *server = request->server;
	AUTO_SANDBOX struct sandbox sandbox = { 0 };
	int64_t timeout_ms = 0;
	if (api_check_members(body, (const char *[]){ "timeout", "memory", NULL }, err) < 0 ||
	    check_flag(body, "memory", err) < 0 ||
	    api_read_timeout(&server->settings, body, &timeout_ms, err) < 0 ||
	    api_lock(request, id, &sandbox, err) < 0)
		return err->code;
	bool is_paused = sandbox.state == STATE_PAUSED;
	if (is_paused && json_is_false(json_object_get(body, "memory")) &&
	    lifecycle_pause(&sandbox, false, err) < 0)
		return err->code;
	if (lifecycle_resume(server, &sandbox, timeout_ms, err) < 0)
		return err->code;
	request_answer(request, is_paused ? MHD_HTTP_CREATED : MHD_HTTP_OK,
		       describe_briefly(server, &sandbox));
	return 0;
}

static int check_running(const struct sandbox *sandbox, struct error *err)
{
	return sandbox->state == STATE_RUNNING
		       ? 0
		       : fail_saying(err, -EALREADY, "the sandbox %s is paused", sandbox->id);
}

int api_set_timeout(struct request *request, const char *id, json_t *body, struct error *err)
{
	const struct settings *settings = &request->server->settings;
	AUTO_SANDBOX struct sandbox sandbox = { 0 };
	int64_t timeout_ms = 0;
	if (api_check_members(body, (const char *[]){ "timeout", NULL }, err) < 0 ||
	    api_read_timeout(settings, body, &timeout_ms, err) < 0 ||
	    api_lock(request, id, &sandbox, err) < 0 || check_running(&sandbox, err) < 0)
		return err->code;
	sandbox.end_ms = wall_clock_ms() + timeout_ms;
	return check_lifetime(
		       settings,
		       (int64_t)excess((uint64_t)sandbox.end_ms, (uint64_t)sandbox.started_ms), err)
		       ?: registry_save(&sandbox, err);
}

int api_pause(struct request *request, const char *id, json_t *body, struct error *err)
{
	AUTO_SANDBOX struct sandbox sandbox = { 0 };
	return api_check_members(body, (const char *[]){ "memory", NULL }, err)
		       ?: check_flag(body, "memory", err)
		       ?: api_lock(request, id, &sandbox, err)
		       ?: check_running(&sandbox, err)
		       ?: lifecycle_pause(&sandbox, !json_is_false(json_object_get(body, "memory")), err);
}

/* It replaces all that concerns connections going out. */
int api_set_network(struct request *request, const char *id, json_t *body, struct error *err)
{
	static const char *const KNOWN[] = { "allowOut", "denyOut", "allow_internet_access", NULL };
	struct server *server = request->server;
	AUTO_SANDBOX struct sandbox sandbox = { 0 };
	if (api_check_members(body, KNOWN, err) < 0 || api_lock(request, id, &sandbox, err) < 0)
		return err->code;
	const json_t *old = json_object_get(sandbox.config, "network");
	/* clang-format off */
	sandbox_configure(&sandbox, "network", json_pack("{sO* sO* sO* sO*}",
		"allowOut", json_object_get(body, "allowOut"),
		"denyOut", json_object_get(body, "denyOut"),
		"allowPublicTraffic", json_object_get(old, "allowPublicTraffic"),
		"maskRequestHost", json_object_get(old, "maskRequestHost")));
	/* clang-format on */
	sandbox_configure(&sandbox, "allow_internet_access",
			  json_incref(json_object_get(body, "allow_internet_access")));
	return check_network(&server->settings, sandbox.config, err) ?: lifecycle_set_rules(server, &sandbox, err) ?: registry_save(&sandbox, err);
}

static bool wants_present(const struct request *request)
{
	const char *start = request_parameter(request, "start"),
		   *end = request_parameter(request, "end");
	int64_t now = wall_clock_ms() / 1000;
	return (!start || strtoll(start, NULL, 10) <= now + METRICS_SLACK_SECONDS) &&
	       (!end || strtoll(end, NULL, 10) >= now - METRICS_SLACK_SECONDS);
}

/* No history is kept, so this is one sample, of the present. */
int api_metrics(struct request *request, const char *id, json_t *body, struct error *err)
{
	(void)body;
	struct server *server = request->server;
	AUTO_SANDBOX struct sandbox sandbox = { 0 };
	registry_find(&server->registry, id, &sandbox);
	if (check_found(id, &sandbox, err) < 0)
		return err->code;
	if (sandbox.state == STATE_PAUSED || !wants_present(request)) {
		request_answer(request, MHD_HTTP_OK, json_array());
		return 0;
	}
	json_auto_t *sample = NULL;
	struct upstream *envd =
		upstream_to_envd(&server->registry, &sandbox, NULL, request_socket(request), err);
	int status =
		envd ? upstream_call(envd, "GET", "/metrics", NULL, NULL, METRICS_MS, &sample, err)
		     : err->code;
	if (status != MHD_HTTP_OK)
		return status < 0 ? status
				  : fail_saying(err, -EPROTO, "the sandbox can't be measured: %s",
						json_text(sample, "message"));
	const struct policy *ceiling = &server->settings.ceiling;
	int64_t now_ms = wall_clock_ms();
	double share = json_number_value(json_object_get(sample, "cores_used")) /
		       (double)api_cpu_count(ceiling);
	/* clang-format off */
	request_answer(request, MHD_HTTP_OK, json_pack("[{so sI sI sf sI sI si sI sI}]",
		"timestamp", api_time(now_ms),
		"timestampUnix", (json_int_t)(now_ms / 1000),
		"cpuCount", api_cpu_count(ceiling),
		"cpuUsedPct", share >= 1 ? 100 : share > 0 ? share * 100 : 0,
		"memUsed", json_whole(sample, "mem_used"),
		"memTotal", (json_int_t)api_memory_bytes(ceiling),
		"memCache", 0,
		"diskUsed", json_whole(sample, "disk_used"),
		"diskTotal", json_whole(sample, "disk_total")));
	/* clang-format on */
	return 0;
}
