#include "net/login/endpoint.h"

#include <curl/curl.h>

#include "net/rules/proxy.h"

#define CONNECT_S 10
#define WHOLE_S 60 /* to give up on a refresh that has been sent may lose the login */

static size_t receive(char *bytes, size_t size, size_t count, void *context)
{
	struct text *body = context;
	text_add(body, bytes, size * count);
	return body->failed || body->size > TOKENS_RESPONSE_BYTES_MAX ? 0 : size * count;
}

static const char *write_body(struct pool *pool, CURL *curl, const struct agent_login *login,
			      const char *const *values)
{
	AUTO_TEXT struct text form = { 0 };
	AUTO_JSON json_t *object = json_object();
	for (size_t i = 0; i < OAUTH_PARAMETER_COUNT; i++) {
		if (!values[i] || !values[i][0])
			continue;
		char *escaped = curl_easy_escape(curl, values[i], 0);
		text_printf(&form, "%s%s=%s", form.size > 0 ? "&" : "", OAUTH_PARAMETERS[i],
			    escaped ?: "");
		pool->failed |= !escaped;
		curl_free(escaped);
		records_set(pool, object, OAUTH_PARAMETERS[i], values[i]);
	}
	char *json = json_dumps(object, JSON_COMPACT);
	const char *body =
		login->takes_json ? pool_string(pool, json ?: "") : pool_text(pool, &form);
	pool->failed |= !json;
	free(json);
	return body;
}

/* Returns the list of pins, which must outlast the transfer. */
static struct curl_slist *set_route(struct pool *pool, CURL *curl, const struct agent_login *login,
				    const struct strings *job)
{
	const char *url = strings_first(&job[LOGIN_JOB_PROXY]);
	struct proxy proxy = { 0 };

	/* The launch has checked the URL, so only memory can fail here. */
	pool->failed |= url && proxy_parse(pool, url, &proxy, &(struct error){ 0 }) < 0;
	curl_easy_setopt(curl, CURLOPT_PROXY, url ? proxy_url(pool, &proxy) : "");
	curl_easy_setopt(curl, CURLOPT_PROXYUSERNAME, proxy.user);
	curl_easy_setopt(curl, CURLOPT_PROXYPASSWORD, proxy.password);

	const char *pem = strings_first(&job[LOGIN_JOB_TRUST]) ?: "";
	struct curl_blob trust = { (void *)pem, strlen(pem), CURL_BLOB_COPY };
	pool->failed |= curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &trust) != CURLE_OK;
	curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO_BLOB, &trust);
	curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, NULL);

	const struct strings *addresses = &job[LOGIN_JOB_ADDRESS];
	if (addresses->count == 0)
		return NULL;
	const char *pin = pool_printf(pool, "%s:%d", login->token_host, PORT_HTTPS);
	for (size_t i = 0; i < addresses->count; i++)
		pin = pool_printf(pool, "%s%c%s", pin, i > 0 ? ',' : ':', addresses->items[i]);
	struct curl_slist *pins = curl_slist_append(NULL, pin);
	pool->failed |= !pins;
	curl_easy_setopt(curl, CURLOPT_RESOLVE, pins);
	return pins;
}

/* Nothing that the endpoint wrote is repeated but its code, since it may quote a token. */
static int read_response(const struct agent_login *login, long status, const struct text *body,
			 json_t **response, struct error *err)
{
	*response = json_loadb(text_string(body), body->size, 0, NULL);
	if (status == 200)
		return 0;
	const char *code = tokens_error_code(*response);
	return fail_saying(err, status == 400 || status == 401 ? -EACCES : -EIO,
			   "%s answered %ld%s%s", login->token_host, status, code[0] ? " " : "",
			   code);
}

int endpoint_post(const struct agent_login *login, const struct strings *job,
		  const char *const *values, const char *user_agent, json_t **response,
		  struct error *err)
{
	AUTO_POOL struct pool pool = { 0 };
	AUTO_TEXT struct text body = { 0 };
	CURL *curl = curl_easy_init();
	if (!curl)
		return fail(err, -ENOMEM, "reach %s", login->token_host);
	struct curl_slist *pins = set_route(&pool, curl, login, job);
	struct curl_slist *headers =
		login->takes_json ? curl_slist_append(NULL, "Content-Type: application/json")
				  : NULL;
	curl_easy_setopt(curl, CURLOPT_URL,
			 pool_printf(&pool, "https://%s%s", login->token_host, login->token_path));
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, write_body(&pool, curl, login, values));
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_USERAGENT,
			 user_agent[0] ? user_agent : "hutch/" HUTCH_VERSION);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_S);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)WHOLE_S);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &body);

	long status = 0;
	CURLcode outcome = pool.failed ? CURLE_OUT_OF_MEMORY : curl_easy_perform(curl);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	curl_easy_cleanup(curl);
	curl_slist_free_all(pins);
	curl_slist_free_all(headers);
	if (outcome != CURLE_OK)
		return fail_saying(err, -EIO, "%s gave no answer: %s", login->token_host,
				   outcome == CURLE_WRITE_ERROR ? "its response is too long"
								: curl_easy_strerror(outcome));
	return read_response(login, status, &body, response, err);
}
