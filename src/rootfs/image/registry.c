#include "rootfs/image/registry.h"

#include "base/base64.h"
#include "base/clock.h"
#include "base/console.h"
#include "rootfs/image/challenge.h"
#include "rootfs/image/document.h"
#include "rootfs/image/keyring.h"

#define MANIFEST_TYPES                                                                             \
	"application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "    \
	"application/vnd.docker.distribution.manifest.list.v2+json, "                              \
	"application/vnd.docker.distribution.manifest.v2+json"

#define RETRY_MS 250
#define TOKEN_ANSWER_BYTES_MAX MIB

int registry_open(struct registry *registry, const char *name, const struct strings *suspects,
		  struct error *err)
{
	*registry = (struct registry){ .suspects = suspects, .scheme = "https" };
	if (image_name_parse(&registry->pool, name, &registry->name, err) < 0 ||
	    http_client_open(&registry->client, err) < 0)
		return err->code;
	registry->host = same(registry->name.registry, IMAGE_DEFAULT_REGISTRY)
				 ? "registry-1.docker.io"
				 : registry->name.registry;
	registry->client.allows_plain =
		http_is_local(pool_printf(&registry->pool, "https://%s/", registry->host));
	return 0;
}

void registry_close(struct registry *registry)
{
	http_client_close(&registry->client);
	pool_free(&registry->pool);
}

static int run_with_retries(struct registry *registry, const char *url,
			    struct http_transfer *transfer, struct error *err)
{
	for (unsigned tries = 1;; tries++) {
		int status = http_fetch(&registry->client, url, transfer, err);
		bool is_busy = status == 0 && (transfer->status == HTTP_TOO_MANY_REQUESTS ||
					       transfer->status >= HTTP_SERVER_ERROR);
		uint64_t wait_s = is_busy ? transfer->retry_after_s : 0;
		if (tries == REGISTRY_TRIES_MAX || wait_s > REGISTRY_WAIT_S_MAX ||
		    !(status == -EAGAIN || is_busy))
			return status;
		if (wait_s > 0)
			console_say(pool_printf(&registry->pool, "%s asks for a wait of %u s",
						transfer->origin, (unsigned)wait_s));
		clock_sleep_ms(wait_s > 0 ? (unsigned)wait_s * 1000 : RETRY_MS * tries);
	}
}

static int refuse_answer(const struct registry *registry, const char *who,
			 const struct http_transfer *transfer, struct error *err)
{
	AUTO_JSON json_t *body = json_loads(text_string(&transfer->body), 0, NULL);
	const char *message =
		json_text(json_array_get(json_object_get(body, "errors"), 0), "message");
	refuse(err, "%s answered %ld%s%.200s",
	       transfer->is_cross_origin ? "the registry's storage" : who, transfer->status,
	       message[0] ? ": " : "", message);
	if (transfer->status == HTTP_TOO_MANY_REQUESTS)
		return error_advise(err,
				    "That is its rate limit. Wait, or log in with 'docker login'");
	if (transfer->is_cross_origin)
		return err->code;
	if (transfer->status == HTTP_NOT_FOUND)
		return error_advise(err, "Check the name and the tag");
	if (transfer->status != HTTP_UNAUTHORIZED && transfer->status != HTTP_FORBIDDEN)
		return err->code;
	return error_advise(
		err, "%s. To log in: docker login %s",
		registry->login.pair || registry->login.refresh_token
			? "The name is wrong, or your stored login does not open it"
			: "The name is wrong, or it needs a login and you have none stored",
		registry->name.registry);
}

static const char *basic(struct registry *registry)
{
	if (!registry->login.pair)
		return NULL;
	AUTO_TEXT struct text header = { 0 };
	text_put(&header, "Basic ");
	base64_encode(registry->login.pair, strlen(registry->login.pair), &header);
	return pool_text(&registry->pool, &header);
}

static void add_field(struct registry *registry, struct text *fields, const char *key,
		      const char *value)
{
	if (value)
		text_printf(fields, "%s%s=%s", fields->size > 0 ? "&" : "", key,
			    http_escape(&registry->pool, value));
}

static int take_token(struct registry *registry, const struct http_transfer *answer,
		      const char **authorization, struct error *err)
{
	if (answer->status != HTTP_OK)
		return refuse_answer(registry, "the registry's token server", answer, err);
	AUTO_JSON json_t *body = json_loads(text_string(&answer->body), 0, NULL);
	const char *token = json_text(body, "token")[0] ? json_text(body, "token")
							: json_text(body, "access_token");
	if (!challenge_is_token(token))
		return refuse(err, "the registry's token server gave no usable token");
	*authorization = pool_printf(&registry->pool, "Bearer %s", token);
	return 0;
}

/* With the user's login, we ask only to pull this repository, whatever scope is suggested. */
static int fetch_token(struct registry *registry, const struct challenge *challenge,
		       bool is_anonymous, const char **authorization, struct error *err)
{
	struct pool *pool = &registry->pool;
	AUTO_TEXT struct text fields = { 0 };
	add_field(registry, &fields, "service", challenge->service);
	add_field(registry, &fields, "scope",
		  is_anonymous && challenge->scope
			  ? challenge->scope
			  : pool_printf(pool, "repository:%s:pull", registry->name.repository));
	AUTO_HTTP_TRANSFER struct http_transfer transfer = { .fd = -1,
							     .bytes_max = TOKEN_ANSWER_BYTES_MAX };
	const char *url = challenge->realm;
	if (!is_anonymous && registry->login.refresh_token) {
		add_field(registry, &fields, "grant_type", "refresh_token");
		add_field(registry, &fields, "client_id", "hutch");
		add_field(registry, &fields, "refresh_token", registry->login.refresh_token);
		transfer.form = pool_text(pool, &fields);
	} else {
		url = pool_printf(pool, "%s%c%s", url, strchr(url, '?') ? '&' : '?',
				  pool_text(pool, &fields));
		transfer.authorization = is_anonymous ? NULL : basic(registry);
	}
	if (pool_check(pool, err) < 0 || run_with_retries(registry, url, &transfer, err) < 0)
		return err->code;
	return take_token(registry, &transfer, authorization, err);
}

static int authorize(struct registry *registry, const struct http_transfer *refusal,
		     struct error *err)
{
	struct challenge challenge;
	if (!challenge_parse(&registry->pool, refusal->challenge, &challenge))
		return refuse(err, "%s wants a login, but by neither Basic nor Bearer: '%.200s'",
			      registry->host, refusal->challenge);
	if (!registry->has_looked_for_login &&
	    keyring_find(&registry->pool, registry->name.registry, registry->suspects,
			 &registry->login, err) < 0)
		return err->code;
	registry->has_looked_for_login = true;
	if (challenge.is_bearer)
		return fetch_token(registry, &challenge, false, &registry->authorization, err);
	registry->authorization = basic(registry);
	return 0;
}

/* As with Docker, a registry on this machine may do without TLS. */
static int request(struct registry *registry, const char *path, struct http_transfer *transfer,
		   struct error *err)
{
	transfer->authorization = registry->authorization;
	int status = run_with_retries(
		registry,
		pool_printf(&registry->pool, "%s://%s%s", registry->scheme, registry->host, path),
		transfer, err);
	bool is_first = !registry->has_answered;
	registry->has_answered = true;
	if (status != -EPROTO || !is_first)
		return status;
	if (!registry->client.allows_plain)
		return error_advise(err, "Only a registry on localhost may do without TLS");
	registry->scheme = "http";
	return request(registry, path, transfer, err);
}

/* A registry may redirect to another. The user's login is not for that one, so it gets none. */
static int request_anonymously(struct registry *registry, const char *path,
			       struct http_transfer *transfer, struct error *err)
{
	struct challenge challenge;
	if (!challenge_parse(&registry->pool, transfer->challenge, &challenge) ||
	    !challenge.is_bearer)
		return 0;
	if (fetch_token(registry, &challenge, true, &transfer->other_authorization, err) < 0)
		return err->code;
	transfer->other_origin = transfer->origin;
	return request(registry, path, transfer, err);
}

int registry_get(struct registry *registry, bool is_manifest, const char *version,
		 struct http_transfer *transfer, struct error *err)
{
	const char *path = pool_printf(&registry->pool, "/v2/%s/%s/%s", registry->name.repository,
				       is_manifest ? "manifests" : "blobs", version);
	transfer->accept = is_manifest ? MANIFEST_TYPES : NULL;
	if (request(registry, path, transfer, err) < 0)
		return err->code;

	/* A token may run out between two layers. */
	bool needs_login = transfer->status == HTTP_UNAUTHORIZED && !transfer->is_cross_origin;
	if (needs_login &&
	    (authorize(registry, transfer, err) < 0 || request(registry, path, transfer, err) < 0))
		return err->code;
	if (transfer->status == HTTP_UNAUTHORIZED && transfer->is_cross_origin &&
	    request_anonymously(registry, path, transfer, err) < 0)
		return err->code;
	if (transfer->status != HTTP_OK)
		return refuse_answer(registry, registry->host, transfer, err);
	return 0;
}
