/* Snapshots and forks, which have a sandbox's files but not its processes. A snapshot outlives its
 * sandbox, so it is a fork that stays stopped. */
#include "base/percent.h"
#include "front/serve/api.h"
#include "front/serve/lifecycle.h"
#include "front/serve/peers.h"
#include "front/serve/proxy.h"
#include "policy/name.h"

#define FORKS_MAX 100
#define SNAPSHOT_NAME_BYTES_MAX 128

struct search {
	const char *name;
	char id[ID_BYTES_MAX + 1];
	int64_t made_ms;
};

static bool note_newest(const struct sandbox *sandbox, void *context)
{
	struct search *search = context;
	if (api_snapshot_is_named(sandbox, search->name) &&
	    sandbox->started_ms >= search->made_ms) {
		memcpy(search->id, sandbox->id, sizeof(search->id));
		search->made_ms = sandbox->started_ms;
	}
	return false;
}

int api_find_snapshot(struct request *request, const char *name, struct sandbox *snapshot,
		      struct error *err)
{
	struct search search = { name };
	registry_visit(&request->server->registry, note_newest, &search);
	if (registry_lock(&request->server->registry, search.id, snapshot) &&
	    snapshot->state == STATE_SNAPSHOT)
		return 0;

	AUTO_TEXT struct text target = { 0 };
	text_put(&target, "/snapshots?name=");
	percent_encode(name, strlen(name), &target);
	const struct peer *peer = request_peer_for(request, name);
	if (name[0] && !id_node(name) && peers_find(request, text_string(&target), &peer, err) < 0)
		return err->code;
	if (peer)
		return proxy_to_peer(request, peer, err);
	return fail_saying(
		err, -ESRCH,
		"the template '%.128s' was not found. The server's operator can add one with --template",
		name);
}

static int check_request(const struct settings *settings, json_t *body, struct error *err)
{
	const char *name = json_text(body, "name");
	if (json_is_true(json_object_get(body, "memory")))
		return fail_saying(err, -ENOSYS,
				   "hutch's snapshots have a sandbox's files, but not its memory");
	if (strlen(name) > SNAPSHOT_NAME_BYTES_MAX || name[strspn(name, NAME_LETTERS "._-:")] ||
	    id_node(name))
		return refuse(err, "a snapshot's name is up to %d letters, digits and any of ._-:",
			      SNAPSHOT_NAME_BYTES_MAX);
	if (settings_find_template(settings, name))
		return fail_saying(err, -EALREADY,
				   "'%s' is the name of one of the server's templates", name);
	return api_check_members(body, (const char *[]){ "name", "memory", NULL }, err);
}

static int take_snapshot(struct request *request, const struct sandbox *source, const char *name,
			 struct error *err)
{
	AUTO_SANDBOX struct sandbox snapshot = { 0 };
	if (lifecycle_fork(request->server, source, true, &snapshot, err) < 0)
		return err->code;
	snapshot.state = STATE_SNAPSHOT;
	snapshot.started_ms = wall_clock_ms();
	snapshot.config = json_pack("{ss ss sO*}", "name", name, "sandboxID", source->id, "envVars",
				    json_object_get(source->config, "envVars"));
	if (registry_save(&snapshot, err) < 0) {
		lifecycle_remove(&snapshot, &(struct error){ 0 });
		return err->code;
	}
	request_answer(request, MHD_HTTP_CREATED, api_describe_snapshot(&snapshot));
	return 0;
}

int api_snapshot(struct request *request, const char *id, json_t *body, struct error *err)
{
	struct server *server = request->server;
	AUTO_SANDBOX struct sandbox source = { 0 };
	if (check_request(&server->settings, body, err) < 0 ||
	    api_lock(request, id, &source, err) < 0 || api_claim(server, err) < 0)
		return err->code;
	int status = take_snapshot(request, &source, json_text(body, "name"), err);
	registry_unclaim(&server->registry);
	return status;
}

/* All of them start from one moment's files. */
int api_fork(struct request *request, const char *id, json_t *body, struct error *err)
{
	struct server *server = request->server;
	AUTO_SANDBOX struct sandbox source = { 0 }, moment = { 0 };
	const json_t *typed = json_object_get(body, "count");
	json_int_t count = !typed || json_is_null(typed) ? 1 : json_integer_value(typed);
	if (count < 1 || count > FORKS_MAX)
		return refuse(err, "count must be from 1 to %d", FORKS_MAX);
	if (api_check_members(body, (const char *[]){ "timeout", "count", NULL }, err) < 0 ||
	    api_read_timeout(&server->settings, body, &(int64_t){ 0 }, err) < 0 ||
	    api_lock(request, id, &source, err) < 0 ||
	    (count > 1 && lifecycle_fork(server, &source, true, &moment, err) < 0))
		return err->code;
	sandbox_configure(&source, "timeout", json_incref(json_object_get(body, "timeout")));
	sandbox_configure(&source, "idempotencyKey", NULL);
	json_t *results = json_array();
	for (json_int_t i = 0; i < count; i++) {
		json_t *answer = NULL;
		bool is_made = api_launch(server, NULL, count > 1 ? &moment : &source,
					  source.config, &answer, err) == 0;
		json_array_append_new(results, json_pack("{so}", is_made ? "sandbox" : "error",
							 is_made ? answer : error_as_json(err)));
	}
	if (count > 1)
		lifecycle_remove(&moment, err);
	request_answer(request, MHD_HTTP_CREATED, results);
	return 0;
}

int api_remove_snapshot(struct request *request, const char *name, json_t *body, struct error *err)
{
	(void)body;
	AUTO_SANDBOX struct sandbox snapshot = { 0 };
	if (settings_find_template(&request->server->settings, name))
		return fail_saying(err, -EACCES, "'%s' is one of the server's own templates", name);
	if (api_find_snapshot(request, name, &snapshot, err) < 0)
		return err->code;
	return request->upstream ? 0 : lifecycle_remove(&snapshot, err);
}
