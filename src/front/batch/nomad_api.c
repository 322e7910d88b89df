#include "front/batch/nomad_api.h"

#include <poll.h>
#include <stdlib.h>

#include "base/fd.h"

#define DEFAULT_ADDRESS "http://127.0.0.1:4646"
#define CONNECT_S 10
#define STALL_S 30

enum {
	HTTP_OK = 200,
	HTTP_FORBIDDEN = 403,
	HTTP_NOT_FOUND = 404,
	HTTP_TOO_MANY = 429
};

struct reply {
	CURL *curl;
	int fd; /* takes the body of a success; with -1, `body` does */
	uint64_t bytes_max, bytes;
	struct text body;
	int failure;
};

static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value && value[0] ? value : NULL;
}

const char *nomad_api_escape(struct pool *pool, const char *text)
{
	char *escaped = curl_easy_escape(NULL, text, 0);
	pool->failed |= !escaped;
	const char *copy = pool_string(pool, escaped ?: "");
	curl_free(escaped);
	return copy;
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
	if (client_open(&api->client, err) < 0)
		return err->code;
	api->scope = pool_printf(pool, "&namespace=%s&region=%s",
				 nomad_api_escape(pool, variable("NOMAD_NAMESPACE") ?: "default"),
				 nomad_api_escape(pool, variable("NOMAD_REGION") ?: ""));
	api->headers = curl_slist_append(NULL, pool_printf(pool, "X-Nomad-Token: %s", api->token));
	return api->headers ? pool_check(pool, err) : fail(err, -ENOMEM, "prepare a request");
}

void nomad_api_close(struct nomad_api *api)
{
	curl_slist_free_all(api->headers);
	client_close(&api->client);
	pool_free(&api->pool);
}

bool nomad_api_is_exposed(const struct nomad_api *api)
{
	return after_prefix(api->address, "http://") && !transfer_is_local(api->address);
}

static int is_signalled(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
	(void)a, (void)b, (void)c, (void)d;
	const struct nomad_api *api = context;
	return poll(&(struct pollfd){ api->signal_fd, POLLIN }, 1, 0) > 0;
}

static int perform(const struct nomad_api *api, CURL *curl, const char *url, struct error *err)
{
	static const struct {
		const char *variable;
		CURLoption option;
	} TLS[] = { { "NOMAD_CACERT", CURLOPT_CAINFO },
		    { "NOMAD_CAPATH", CURLOPT_CAPATH },
		    { "NOMAD_CLIENT_CERT", CURLOPT_SSLCERT },
		    { "NOMAD_CLIENT_KEY", CURLOPT_SSLKEY } };
	char reason[CURL_ERROR_SIZE] = "";
	for (size_t i = 0; i < COUNT_OF(TLS); i++)
		if (variable(TLS[i].variable))
			curl_easy_setopt(curl, TLS[i].option, variable(TLS[i].variable));
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_S);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_S);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_signalled);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, api);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason);
	CURLcode code = curl_easy_perform(curl);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
	if (code == CURLE_OK)
		return 0;
	return fail_saying(err, -EAGAIN, "cannot reach Nomad at %s: %s", api->address,
			   reason[0] ? reason : curl_easy_strerror(code));
}

CURL *nomad_api_connect(const struct nomad_api *api, struct error *err)
{
	CURL *curl = curl_easy_init();
	curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
	if (perform(api, curl, api->address, err) == 0)
		return curl;
	curl_easy_cleanup(curl);
	return NULL;
}

static long status_of(CURL *curl)
{
	long status = 0;
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static size_t receive(char *bytes, size_t one, size_t size, void *context)
{
	struct reply *reply = context;
	bool is_content = status_of(reply->curl) == HTTP_OK;
	if ((reply->bytes += one * size) >
	    (is_content ? reply->bytes_max : TRANSFER_ERROR_BYTES_MAX))
		reply->failure = -EMSGSIZE;
	else if (is_content && reply->fd >= 0)
		reply->failure = write_all(reply->fd, bytes, size);
	else
		text_add(&reply->body, bytes, size);
	return reply->failure < 0 ? 0 : size;
}

static int judge(const struct nomad_api *api, const struct reply *reply, struct error *err)
{
	long status = status_of(reply->curl);
	if (status == HTTP_OK)
		return 0;
	const char *text = text_string(&reply->body);
	refuse(err, "Nomad at %s answers %ld: %.*s", api->address, status,
	       (int)min_u64(strcspn(text, "\n"), 400), text);
	if (status == HTTP_FORBIDDEN)
		return error_advise(err, "NOMAD_TOKEN needs the capabilities in docs/batch.md");
	if (status == HTTP_NOT_FOUND)
		return err->code = -ENOENT;
	return status >= HTTP_TOO_MANY ? (err->code = -EAGAIN) : err->code;
}

static int request(struct nomad_api *api, const char *method, const char *path,
		   const struct text *body, struct reply *reply, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	CURL *curl = reply->curl = api->client.curl;
	const char *url = pool_printf(&pool, "%s/v1/%s%s", api->address, path, api->scope);
	curl_easy_reset(curl);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, api->headers);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
	if (body->data)
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body->data);
	int status = pool_check(&pool, err) ?: perform(api, curl, url, err);
	if (reply->failure < 0 || reply->body.failed)
		return fail(err, reply->failure ?: -ENOMEM, "take Nomad's answer");
	return status ?: judge(api, reply, err);
}

int nomad_api_call(struct nomad_api *api, const char *method, const char *path, const json_t *body,
		   json_t **answer, struct error *err)
{
	AUTO_TEXT struct text text = { 0 };
	struct reply reply = { .fd = -1, .bytes_max = NOMAD_ANSWER_BYTES_MAX };
	if (body)
		record_put(&text, body, 0);
	int status = text.failed ? fail(err, -ENOMEM, "prepare a request")
				 : request(api, method, path, &text, &reply, err);
	if (status == 0 && answer &&
	    !(*answer = json_loadb(text_string(&reply.body), reply.body.size,
				   JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL)))
		status = refuse(err, "what answers at %s is not Nomad", api->address);
	text_free(&reply.body);
	return status;
}

/* Where it can't read a file, Nomad sends the reason as the content. The size tells them apart. */
int nomad_api_fetch(struct nomad_api *api, const char *allocation, const char *file, int fd,
		    uint64_t bytes_max, struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_JSON json_t *about = NULL;
	const char *place =
		pool_printf(&pool, "%s?path=%s", nomad_api_escape(&pool, allocation), file);
	const char *stat_path = pool_printf(&pool, "client/fs/stat/%s", place);
	const char *cat_path = pool_printf(&pool, "client/fs/cat/%s", place);
	if (pool_check(&pool, err) < 0 ||
	    nomad_api_call(api, "GET", stat_path, NULL, &about, err) < 0)
		return err->code;
	double size = json_number_value(json_object_get(about, "Size"));
	if (size <= 0)
		return 0;
	if (size > (double)bytes_max)
		return fail_saying(err, -ENOENT, "the node's %s is too large", file);

	struct reply reply = { .fd = fd, .bytes_max = bytes_max + TRANSFER_ERROR_BYTES_MAX };
	int status = request(api, "GET", cat_path, &(struct text){ 0 }, &reply, err);
	text_free(&reply.body);
	if (status == 0 && reply.bytes != (uint64_t)size)
		return fail_saying(err, -EAGAIN, "the node sent only a part of %s", file);
	return status;
}
