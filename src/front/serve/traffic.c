#include "front/serve/traffic.h"

#include <openssl/sha.h>
#include <stdlib.h>

#include "base/base64.h"
#include "base/percent.h"
#include "front/serve/lifecycle.h"
#include "front/serve/parse.h"
#include "front/serve/peers.h"
#include "front/serve/proxy.h"

#define ENVD_PORT 49983
#define INTERPRETER_PORT 49999
#define SIGNED_BYTES_MAX (8 * KIB) /* anybody can have it hashed once for each sandbox */
#define AWAKE_MS_MIN 300000        /* as on E2B, or it could pause under the request that woke it */
#define TRAFFIC_TOKEN "e2b-traffic-access-token"

/* An address of /files that a client has signed with a sandbox's access token. */
struct signed_address {
	const char *signature, *path, *user, *expiration, *operation;
	char id[ID_BYTES_MAX + 1]; /* of the sandbox that it fits */
};

static struct signed_address read_signed(const struct request *request, const char *method)
{
	return (struct signed_address){ request_parameter(request, "signature"),
					request_parameter(request, "path") ?: "",
					request_parameter(request, "username") ?: "",
					request_parameter(request, "signature_expiration"),
					same(method, "POST") ? "write" : "read" };
}

static bool has_signed(const struct sandbox *sandbox, void *context)
{
	struct signed_address *address = context;
	unsigned char digest[SHA256_DIGEST_LENGTH];
	AUTO_TEXT struct text text = { 0 }, signature = { 0 };
	text_printf(&text, "%s:%s:%s:%s", address->path, address->operation, address->user,
		    sandbox->access_token);
	if (address->expiration)
		text_printf(&text, ":%s", address->expiration);
	text_put(&signature, "v1_");
	if (text.failed || !SHA256((const unsigned char *)text.data, text.size, digest))
		return false;
	base64_encode(digest, sizeof(digest), &signature);
	if (signature.failed)
		return false;
	*strchrnul(signature.data, '=') = '\0';
	memcpy(address->id, sandbox->id, sizeof(address->id));
	return secret_matches(address->signature, signature.data);
}

bool traffic_knows_signature(struct request *request)
{
	struct signed_address address =
		read_signed(request, request_parameter(request, "method") ?: "");
	return registry_visit(&request->server->registry, has_signed, &address);
}

/* Only what was checked goes on, so that no other reading of the query can count. */
static const char *signed_query(struct request *request, const struct signed_address *address)
{
	const char *const pairs[][2] = { { "path", address->path },
					 { "username", address->user },
					 { "signature", address->signature },
					 { "signature_expiration", address->expiration } };
	AUTO_TEXT struct text query = { 0 };
	for (size_t i = 0; i < COUNT_OF(pairs); i++) {
		if (!pairs[i][1])
			continue;
		text_printf(&query, "%s%s=", i > 0 ? "&" : "", pairs[i][0]);
		percent_encode(pairs[i][1], strlen(pairs[i][1]), &query);
	}
	return pool_text(&request->pool, &query);
}

static int check_signature(struct request *request, const struct sandbox *sandbox,
			   struct error *err)
{
	struct signed_address address = read_signed(request, request->method);
	if (!has_signed(sandbox, &address))
		return fail_saying(err, -EKEYREJECTED, "invalid signature");
	if (address.expiration && strtoll(address.expiration, NULL, 10) < wall_clock_ms() / 1000)
		return fail_saying(err, -EKEYREJECTED, "signature is already expired");
	request->target = pool_printf(&request->pool, "/files?%s", signed_query(request, &address));
	return 0;
}

static bool is_signed(const struct request *request)
{
	return same(request->path, "/files") && request_parameter(request, "signature");
}

static bool is_service(uint16_t port)
{
	return port == ENVD_PORT || port == INTERPRETER_PORT;
}

static bool is_host_port(const struct network_policy *network, uint16_t port)
{
	for (size_t i = 0; i < network->host_port_count; i++)
		if (network->host_ports[i] == port)
			return !is_service(port);
	return false;
}

/* The interpreter's SDK sends only the traffic token to some routes. */
static int authorize(struct request *request, const struct sandbox *sandbox, uint16_t port,
		     struct error *err)
{
	bool has_access =
		secret_matches(request_header(request, "X-Access-Token"), sandbox->access_token);
	bool has_traffic =
		secret_matches(request_header(request, TRAFFIC_TOKEN), sandbox->traffic_token);
	bool is_private = json_is_false(
		json_object_get(json_object_get(sandbox->config, "network"), "allowPublicTraffic"));
	if (is_host_port(&request->server->settings.ceiling.network, port))
		return fail_saying(err, -EACCES,
				   "port %u is a --host-port, and not the sandbox's own", port);
	if (!is_service(port))
		return has_traffic || !is_private
			       ? 0
			       : fail_saying(err, -EACCES,
					     "this sandbox's ports need the header " TRAFFIC_TOKEN);
	if (request_header(request, "Origin"))
		return fail_saying(err, -EACCES, "web pages can't call this server");
	request->has_token = has_access;
	if (has_access)
		return 0;
	if (port == ENVD_PORT && is_signed(request))
		return check_signature(request, sandbox, err);
	bool is_of_interpreter =
		same(request->path, "/execute") || after_prefix(request->path, "/contexts");
	if (port == INTERPRETER_PORT && has_traffic && is_of_interpreter)
		return 0;
	return fail_saying(err, -EKEYREJECTED, "the sandbox's X-Access-Token is missing or wrong");
}

static int wake(struct server *server, struct sandbox *found, struct error *err)
{
	AUTO_SANDBOX struct sandbox sandbox = { 0 };
	if (!registry_lock(&server->registry, found->id, &sandbox))
		return 0;
	uint64_t awake_ms =
		max_u64((uint64_t)json_whole(sandbox.config, "timeout") * 1000, AWAKE_MS_MIN);
	if (sandbox.state == STATE_PAUSED &&
	    lifecycle_resume(server, &sandbox, (int64_t)awake_ms, err) < 0)
		return err->code;
	found->state = sandbox.state;
	return 0;
}

static const char *encode_variables(struct request *request, const struct sandbox *sandbox)
{
	json_auto_t *variables =
		json_pack("{ss ss ss}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID", sandbox->id,
			  "E2B_TEMPLATE_ID", json_text(sandbox->config, "templateID"));
	json_object_update(variables, json_object_get(sandbox->config, "envVars"));
	AUTO_TEXT struct text encoded = { 0 };
	char *text = json_dumps(variables, JSON_COMPACT);
	base64_encode(text, strlen(text ?: ""), &encoded);
	free(text);
	return pool_text(&request->pool, &encoded);
}

/* As on E2B, files are reached with root's rights, and then given to the user. */
static int connect_inside(struct request *request, const struct sandbox *sandbox, uint16_t port,
			  struct error *err)
{
	struct pool *pool = &request->pool;
	const char *argument = pool_printf(pool, "%u", port);
	const char *mask =
		json_text(json_object_get(sandbox->config, "network"), "maskRequestHost");
	struct fields own = { 0 };
	fields_add(pool, &own, TRAFFIC_TOKEN, NULL);
	fields_add(pool, &own, "hutch-*", NULL);
	const char *key = request->server->settings.key;
	if (secret_matches(request_header(request, "X-API-Key"), key))
		fields_add(pool, &own, "x-api-key", NULL);
	if (secret_matches(request_bearer(request), key))
		fields_add(pool, &own, "authorization", NULL);
	if (is_service(port)) {
		argument = after_prefix(request->path, "/files") ? "--root" : NULL;
		fields_add(pool, &own, "x-access-token", NULL);
		fields_add(pool, &own, "hutch-env", encode_variables(request, sandbox));
	} else if (mask[0]) {
		AUTO_TEXT struct text host = { 0 };
		text_put_replacing(&host, mask, "${PORT}", argument, SIZE_MAX);
		fields_add(pool, &own, "x-forwarded-host", request_header(request, "Host"));
		fields_add(pool, &own, "host", NULL);
		fields_add(pool, &own, "Host", pool_text(pool, &host));
	}
	if (pool_check(pool, err) < 0)
		return err->code;
	struct upstream *upstream = upstream_to_envd(&request->server->registry, sandbox, argument,
						     request_socket(request), err);
	if (!upstream)
		return err->code;
	proxy_begin(request, upstream, &own);
	return 0;
}

/* The SDKs know a sandbox that has ended by these words. */
static int answer_gone(struct request *request, const char *id)
{
	request_answer(request, MHD_HTTP_BAD_GATEWAY,
		       json_pack("{si ss so}", "code", MHD_HTTP_BAD_GATEWAY, "message",
				 "The sandbox was not found", "sandboxId", json_printable(id)));
	return 0;
}

static int pass_to(struct request *request, const char *id, uint16_t port, struct error *err)
{
	const struct peer *peer = request_peer_for(request, id);
	if (peer)
		return proxy_to_peer(request, peer, err);
	AUTO_SANDBOX struct sandbox sandbox = { 0 };
	if (!registry_find(&request->server->registry, id, &sandbox) ||
	    (sandbox.state != STATE_RUNNING && sandbox.state != STATE_PAUSED))
		return answer_gone(request, id);
	if (authorize(request, &sandbox, port, err) < 0)
		return err->code;
	bool wakes = json_is_true(
		json_object_get(json_object_get(sandbox.config, "autoResume"), "enabled"));
	if (wakes && wake(request->server, &sandbox, err) < 0)
		return err->code;
	return sandbox.state == STATE_RUNNING ? connect_inside(request, &sandbox, port, err)
					      : answer_gone(request, id);
}

/* Such an address names no sandbox, so each one's token is tried. */
static int pass_signed(struct request *request, struct error *err)
{
	struct signed_address address = read_signed(request, request->method);
	if (strlen(request->target) > SIGNED_BYTES_MAX)
		return refuse(err, "a signed address may have at most %d KiB",
			      (int)(SIGNED_BYTES_MAX / KIB));
	if (registry_visit(&request->server->registry, has_signed, &address))
		return pass_to(request, address.id, ENVD_PORT, err);
	const struct peer *peer = NULL;
	const char *target = pool_printf(&request->pool, PEERS_SIGNATURE_PATH "?%s&method=%s",
					 signed_query(request, &address),
					 same(request->method, "POST") ? "POST" : "GET");
	if (peers_find(request, target, &peer, err) < 0)
		return err->code;
	return peer ? proxy_to_peer(request, peer, err)
		    : fail_saying(err, -EKEYREJECTED, "invalid signature");
}

int traffic_route(struct request *request, struct error *err)
{
	uint16_t port = ENVD_PORT;
	const char *id = parse_host(&request->pool, request_header(request, "Host") ?: "", &port);
	request->is_of_own_origin = id && !is_service(port);
	if (id)
		return pass_to(request, id, port, err) ?: 1;

	const char *typed_port = request_header(request, "E2b-Sandbox-Port");
	port = ENVD_PORT;
	if (typed_port && !port_parse(typed_port, strlen(typed_port), &port))
		return refuse(err, "E2b-Sandbox-Port is not a port");
	if ((id = request_header(request, "E2b-Sandbox-Id")))
		return pass_to(request, id, port, err) ?: 1;
	return is_signed(request) ? pass_signed(request, err) ?: 1 : 0;
}
