#include "rootfs/image/http.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/fd.h"
#include "net/rules/proxy.h"

/* One request, of those that a transfer's redirects make. */
struct hop {
	CURL *curl;
	struct http_transfer *transfer;
	const char *url, *origin;
	bool is_local;
	size_t header_bytes;
};

int http_client_open(struct http_client *client, struct error *err)
{
	client->curl = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_easy_init() : NULL;
	return client->curl ? 0 : refuse(err, "libcurl would not start");
}

void http_client_close(struct http_client *client)
{
	curl_easy_cleanup(client->curl);
	client->curl = NULL;
}

void http_transfer_free(struct http_transfer *transfer)
{
	text_free(&transfer->body);
	pool_free(&transfer->pool);
}

static const char *part_of(struct pool *pool, const char *url, CURLUPart which)
{
	CURLU *parsed = curl_url();
	char *part = NULL;
	if (parsed && curl_url_set(parsed, CURLUPART_URL, url, CURLU_DISALLOW_USER) == CURLUE_OK)
		curl_url_get(parsed, which, &part, CURLU_DEFAULT_PORT);
	const char *copy = pool_string(pool, part ?: "");
	curl_free(part);
	curl_url_cleanup(parsed);
	return copy;
}

bool http_is_local(const char *url)
{
	AUTO_POOL struct pool pool = { 0 };
	const char *host = part_of(&pool, url, CURLUPART_HOST);
	uint8_t address[4];
	return strcasecmp(host, "localhost") == 0 || same(host, "[::1]") ||
	       (inet_pton(AF_INET, host, address) == 1 && address[0] == IN_LOOPBACKNET);
}

const char *http_escape(struct pool *pool, const char *text)
{
	char *escaped = curl_easy_escape(NULL, text, 0);
	pool->failed |= !escaped;
	const char *copy = pool_string(pool, escaped ?: "");
	curl_free(escaped);
	return copy;
}

/* Messages name only the origin, since the rest of a URL may be a signature. */
static int check_url(const struct http_client *client, struct hop *hop, struct error *err)
{
	struct pool *pool = &hop->transfer->pool;
	const char *scheme = part_of(pool, hop->url, CURLUPART_SCHEME);
	hop->origin =
		pool_printf(pool, "%s://%s:%s", scheme, part_of(pool, hop->url, CURLUPART_HOST),
			    part_of(pool, hop->url, CURLUPART_PORT));
	hop->is_local = http_is_local(hop->url);
	if (!same(scheme, "https") && !same(scheme, "http"))
		return refuse(err, "the registry points to something other than an HTTPS address");
	if (same(scheme, "http") && !(client->allows_plain && hop->is_local))
		return refuse(err, "the registry points to %s, which has no TLS", hop->origin);
	return pool_check(pool, err);
}

static size_t receive(char *bytes, size_t one, size_t size, void *context)
{
	struct http_transfer *transfer = context;
	curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
	bool is_content = transfer->status == HTTP_OK;
	transfer->bytes += one * size;
	if (transfer->bytes > (is_content ? transfer->bytes_max : HTTP_ERROR_BYTES_MAX))
		transfer->failure = -EMSGSIZE;
	else if (is_content && transfer->fd >= 0)
		transfer->failure = write_all(transfer->fd, bytes, size);
	else
		text_add(&transfer->body, bytes, size);
	if (is_content && transfer->progress)
		progress_add(transfer->progress, size);
	return transfer->failure < 0 ? 0 : size;
}

/* Several with one name are one list. */
static void keep_header(struct pool *pool, const char *line, const char *name, const char **list)
{
	if (strncasecmp(line, name, strlen(name)) != 0)
		return;
	const char *value = line + strlen(name);
	value += strspn(value, " \t");
	size_t size = strlen(value);
	while (size > 0 && strchr(" \t\r\n", value[size - 1]))
		size--;
	*list = pool_printf(pool, "%s%s%.*s", *list, (*list)[0] ? ", " : "", (int)size, value);
}

static size_t receive_header(char *bytes, size_t one, size_t size, void *context)
{
	struct hop *hop = context;
	struct http_transfer *transfer = hop->transfer;
	struct pool *pool = &transfer->pool;
	if ((hop->header_bytes += one * size) > HTTP_HEADER_BYTES_MAX)
		return 0;
	const char *line = pool_copy(pool, bytes, size);
	keep_header(pool, line, "WWW-Authenticate:", &transfer->challenge);
	keep_header(pool, line, "Docker-Content-Digest:", &transfer->digest);
	keep_header(pool, line, "Content-Type:", &transfer->type);
	return size;
}

CURLcode http_perform(CURL *curl, const char *url, struct http_transfer *transfer)
{
	text_free(&transfer->body);
	transfer->curl = curl;
	transfer->bytes = 0;
	transfer->failure = 0;
	transfer->reason[0] = '\0';
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->reason);
	CURLcode code = curl_easy_perform(curl);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer->status);
	if (!transfer->reason[0])
		snprintf(transfer->reason, sizeof(transfer->reason), "%s",
			 curl_easy_strerror(code));
	return code;
}

static void set_options(const struct hop *hop)
{
	CURL *curl = hop->curl;
	curl_easy_reset(curl);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "hutch/" HUTCH_VERSION);
	curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)HTTP_CONNECT_S);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)HTTP_STALL_S);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, (long)HTTP_STALL_BYTES);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
	if (hop->is_local)
		curl_easy_setopt(curl, CURLOPT_PROXY, "");
	const char *file = getenv("SSL_CERT_FILE"), *folders = getenv("SSL_CERT_DIR");
	if (file && file[0]) {
		curl_easy_setopt(curl, CURLOPT_CAINFO, file);
		curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, file);
	}
	if (folders && folders[0]) {
		curl_easy_setopt(curl, CURLOPT_CAPATH, folders);
		curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, folders);
	}
}

/* libcurl would repeat a URL that it can't read, password and all. It does read NO_PROXY. */
static int set_proxy(const struct hop *hop, struct error *err)
{
	const char *variable = proxy_variable(PROXY_FOR_HTTPS);
	struct pool *pool = &hop->transfer->pool;
	struct proxy proxy;
	if (hop->is_local || !variable)
		return 0;
	if (proxy_parse(pool, getenv(variable), &proxy, err) < 0)
		return error_prefix(err, "$%s", variable);
	curl_easy_setopt(hop->curl, CURLOPT_PROXY, proxy_url(pool, &proxy));
	curl_easy_setopt(hop->curl, CURLOPT_PROXYUSERNAME, proxy.user);
	curl_easy_setopt(hop->curl, CURLOPT_PROXYPASSWORD, proxy.password);
	return pool_check(pool, err);
}

static int explain(const struct hop *hop, CURLcode code, struct error *err)
{
	const struct http_transfer *transfer = hop->transfer;
	if (transfer->failure == -EMSGSIZE)
		return refuse(err, "%s sent more than the %llu bytes that it may", hop->origin,
			      (unsigned long long)transfer->bytes_max);
	if (transfer->failure < 0)
		return fail(err, transfer->failure, "save the download");
	if (hop->header_bytes > HTTP_HEADER_BYTES_MAX)
		return refuse(err, "%s sent headers that are too long", hop->origin);
	refuse(err, "cannot fetch from %s: %s", hop->origin, transfer->reason);
	if (code == CURLE_PEER_FAILED_VERIFICATION)
		error_advise(err, "To trust its authority, name that in SSL_CERT_FILE");
	if (code == CURLE_SSL_CONNECT_ERROR)
		err->code = -EPROTO;
	if (code == CURLE_PARTIAL_FILE || code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR ||
	    code == CURLE_GOT_NOTHING || code == CURLE_HTTP2_STREAM)
		err->code = -EAGAIN;
	return err->code;
}

static struct curl_slist *add_header(struct pool *pool, struct curl_slist *list, const char *name,
				     const char *value)
{
	struct curl_slist *longer =
		value ? curl_slist_append(list, pool_printf(pool, "%s: %s", name, value)) : list;
	pool->failed |= value && !longer;
	return longer ?: list;
}

static int perform(struct hop *hop, struct error *err)
{
	struct http_transfer *transfer = hop->transfer;
	set_options(hop);
	if (set_proxy(hop, err) < 0)
		return err->code;
	struct curl_slist *headers = add_header(&transfer->pool, NULL, "Accept", transfer->accept);
	if (!transfer->is_cross_origin)
		headers = add_header(&transfer->pool, headers, "Authorization",
				     transfer->authorization);
	else if (transfer->other_origin && same(hop->origin, transfer->other_origin))
		headers = add_header(&transfer->pool, headers, "Authorization",
				     transfer->other_authorization);
	if (!transfer->is_cross_origin && transfer->form)
		curl_easy_setopt(hop->curl, CURLOPT_POSTFIELDS, transfer->form);
	curl_easy_setopt(hop->curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(hop->curl, CURLOPT_HEADERFUNCTION, receive_header);
	curl_easy_setopt(hop->curl, CURLOPT_HEADERDATA, hop);
	transfer->challenge = transfer->digest = transfer->type = "";
	CURLcode code = http_perform(hop->curl, hop->url, transfer);
	curl_slist_free_all(headers);

	/* The start of a long error page will do. */
	if (code != CURLE_OK && (transfer->failure != -EMSGSIZE || transfer->status == HTTP_OK))
		return explain(hop, code, err);
	return transfer->body.failed ? fail(err, -ENOMEM, "read the answer") : 0;
}

int http_fetch(struct http_client *client, const char *url, struct http_transfer *transfer,
	       struct error *err)
{
	struct pool *pool = &transfer->pool;
	if (transfer->fd >= 0 &&
	    (ftruncate(transfer->fd, 0) < 0 || lseek(transfer->fd, 0, SEEK_SET) < 0))
		return fail(err, -errno, "save the download");
	if (transfer->progress)
		transfer->progress->done_bytes = 0;
	transfer->is_cross_origin = false;
	const char *first_origin = NULL;
	for (int redirects = 0; redirects <= HTTP_REDIRECTS_MAX; redirects++) {
		struct hop hop = { client->curl, transfer, url };
		if (check_url(client, &hop, err) < 0)
			return err->code;
		first_origin = first_origin ?: hop.origin;
		transfer->is_cross_origin |= !same(hop.origin, first_origin);
		if (perform(&hop, err) < 0)
			return err->code;

		const char *next = NULL;
		curl_easy_getinfo(client->curl, CURLINFO_REDIRECT_URL, &next);
		if (!next) {
			curl_off_t wait_s = 0;
			curl_easy_getinfo(client->curl, CURLINFO_RETRY_AFTER, &wait_s);
			transfer->retry_after_s = wait_s > 0 ? (uint64_t)wait_s : 0;
			transfer->origin = hop.origin;
			return pool_check(pool, err);
		}
		url = pool_string(pool, next);
	}
	return refuse(err, "%s redirects more than %d times", first_origin, HTTP_REDIRECTS_MAX);
}
