#include "front/batch/nomad_api.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "front/batch/tempfile.h"

#define DEFAULT_ADDRESS "http://127.0.0.1:4646"
#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define CONNECT_S 10
#define STALL_S 30

static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value && value[0] ? value : NULL;
}

/* libcurl checks the certificate against the URL's host, but can be told to connect elsewhere. */
static int use_server_name(struct nomad_api *api, struct error *err)
{
	struct pool *pool = &api->pool;
	const char *name = variable("NOMAD_TLS_SERVER_NAME"),
		   *rest = after_prefix(api->address, "https://");
	api->url = api->address;
	if (!name || !rest)
		return 0;
	if (name[strspn(name, HOST_LETTERS)])
		return refuse(
			err,
			"NOMAD_TLS_SERVER_NAME must be a host name, such as server.global.nomad");
	const char *host = pool_copy(pool, rest, strcspn(rest, "/"));
	bool has_port = strchr(strchr(host, ']') ?: host, ':') != NULL;
	api->url = pool_printf(pool, "https://%s%s", name, rest + strlen(host));
	api->connect_to =
		curl_slist_append(NULL, pool_printf(pool, "::%s%s", host, has_port ? "" : ":443"));
	if (!api->connect_to ||
	    !curl_slist_append(api->headers, pool_printf(pool, "Host: %s", host)))
		return fail(err, -ENOMEM, "prepare a request");
	return 0;
}

int nomad_api_open(struct nomad_api *api, int signal_fd, struct error *err)
{
	struct pool *pool = &api->pool;
	const char *address = variable("NOMAD_ADDR") ?: DEFAULT_ADDRESS;
	if (!after_prefix(address, "http://") && !after_prefix(address, "https://"))
		return refuse(err, "NOMAD_ADDR must begin with http:// or https://");
	if (strchr(address, '@'))
		return refuse(err, "NOMAD_ADDR can't hold a login. Use NOMAD_TOKEN");
	api->signal_fd = signal_fd;
	api->address = pool_copy(pool, address, strlen(address) - ends_with(address, "/"));
	api->token = variable("NOMAD_TOKEN") ?: "";
	if (strpbrk(api->token, "\r\n"))
		return refuse(err, "NOMAD_TOKEN has a line break in it");
	if (http_client_open(&api->client, err) < 0)
		return err->code;
	api->scope = pool_printf(pool, "&namespace=%s&region=%s",
				 http_escape(pool, variable("NOMAD_NAMESPACE") ?: "default"),
				 http_escape(pool, variable("NOMAD_REGION") ?: ""));
	api->headers = curl_slist_append(NULL, pool_printf(pool, "X-Nomad-Token: %s", api->token));
	if (!api->headers)
		return fail(err, -ENOMEM, "prepare a request");
	return use_server_name(api, err) ?: pool_check(pool, err);
}

void nomad_api_close(struct nomad_api *api)
{
	curl_slist_free_all(api->headers);
	curl_slist_free_all(api->connect_to);
	http_client_close(&api->client);
	pool_free(&api->pool);
}

static int is_signalled(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
	(void)a, (void)b, (void)c, (void)d;
	const struct nomad_api *api = context;
	return poll(&(struct pollfd){ api->signal_fd, POLLIN }, 1, 0) > 0;
}

static int perform(const struct nomad_api *api, CURL *curl, const char *url,
		   struct http_transfer *transfer, struct error *err)
{
	static const struct {
		const char *variable;
		CURLoption option;
	} TLS[] = { { "NOMAD_CACERT", CURLOPT_CAINFO },
		    { "NOMAD_CAPATH", CURLOPT_CAPATH },
		    { "NOMAD_CLIENT_CERT", CURLOPT_SSLCERT },
		    { "NOMAD_CLIENT_KEY", CURLOPT_SSLKEY } };
	for (size_t i = 0; i < COUNT_OF(TLS); i++)
		if (variable(TLS[i].variable))
			curl_easy_setopt(curl, TLS[i].option, variable(TLS[i].variable));
	curl_easy_setopt(curl, CURLOPT_CONNECT_TO, api->connect_to);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_S);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_S);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_signalled);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, api);
	CURLcode code = http_perform(curl, url, transfer);
	if (transfer->failure < 0 || transfer->body.failed)
		return fail(err, transfer->failure ?: -ENOMEM, "take Nomad's answer");
	if (code != CURLE_OK)
		return fail_saying(err, -EAGAIN, "cannot reach Nomad at %s: %s", api->address,
				   transfer->reason);
	return 0;
}

int nomad_api_connect(const struct nomad_api *api, CURL *curl, struct error *err)
{
	curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
	return perform(api, curl, api->url, &(struct http_transfer){ .fd = -1 }, err);
}

static int request(struct nomad_api *api, const char *method, const char *path, const json_t *body,
		   struct http_transfer *transfer, struct error *err)
{
	AUTO_TEXT struct text json = { 0 };
	CURL *curl = api->client.curl;
	const char *url = pool_printf(&transfer->pool, "%s/v1/%s%s", api->url, path, api->scope);
	curl_easy_reset(curl);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, api->headers);
	if (body) {
		record_put(&json, body, 0);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, pool_text(&transfer->pool, &json));
	}
	if (pool_check(&transfer->pool, err) < 0 || perform(api, curl, url, transfer, err) < 0)
		return err->code;
	if (transfer->status == HTTP_OK)
		return 0;

	const char *text = text_string(&transfer->body);
	refuse(err, "Nomad at %s answers %ld: %.*s", api->address, transfer->status,
	       (int)min_u64(strcspn(text, "\n"), 400), text);
	if (transfer->status == HTTP_FORBIDDEN)
		error_advise(err, "NOMAD_TOKEN needs the capabilities in docs/batch.md");
	else if (transfer->status == HTTP_NOT_FOUND)
		err->code = -ENOENT;
	else if (transfer->status >= HTTP_TOO_MANY_REQUESTS)
		err->code = -EAGAIN;
	return err->code;
}

int nomad_api_call(struct nomad_api *api, const char *method, const char *path, const json_t *body,
		   json_t **answer, struct error *err)
{
	AUTO_HTTP_TRANSFER struct http_transfer reply = { .fd = -1,
							  .bytes_max = NOMAD_ANSWER_BYTES_MAX };
	int status = request(api, method, path, body, &reply, err);
	if (status < 0 || !answer)
		return status;
	*answer = json_loadb(text_string(&reply.body), reply.body.size,
			     JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
	return *answer ? 0 : refuse(err, "what answers at %s is not Nomad", api->address);
}

/* Where it can't read a file, Nomad sends the reason as the content. The size tells them apart. */
int nomad_api_fetch(struct nomad_api *api, const char *allocation, const char *file,
		    uint64_t bytes_max, const char *folder, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_JSON json_t *about = NULL;
	const char *query = pool_printf(&pool, "%s?path=%s", http_escape(&pool, allocation), file);
	const char *stat_path = pool_printf(&pool, "client/fs/stat/%s", query);
	const char *cat_path = pool_printf(&pool, "client/fs/cat/%s", query);
	if (pool_check(&pool, err) < 0 ||
	    nomad_api_call(api, "GET", stat_path, NULL, &about, err) < 0)
		return err->code;
	double size = json_number_value(json_object_get(about, "Size"));
	if (size > (double)bytes_max)
		return fail_saying(err, -ENOENT, "the node's %s is too large", file);
	AUTO_CLOSE int fd = tempfile_open(folder, err);
	if (fd < 0 || size <= 0)
		return take_fd(&fd);

	AUTO_HTTP_TRANSFER struct http_transfer reply = {
		.fd = fd, .bytes_max = bytes_max + HTTP_ERROR_BYTES_MAX
	};
	if (request(api, "GET", cat_path, NULL, &reply, err) < 0)
		return err->code;
	if (reply.bytes != (uint64_t)size)
		return fail_saying(err, -EAGAIN, "the node sent only a part of %s", file);
	return lseek(fd, 0, SEEK_SET) < 0 ? fail(err, -errno, "read %s", file) : take_fd(&fd);
}
